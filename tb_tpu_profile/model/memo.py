"""Results kept in memory."""

import math
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from tb_tpu_profile.model import stopping

T = TypeVar("T")
_ABSENT = object()


class Memo:
    """Results by key. Threads that ask for one key at once share one computation."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._used_at: dict[Hashable, float] = {}
        self._turns: dict[Hashable, tuple[threading.Lock, stopping.Askers]] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        value: Any = self._values.get(key, _ABSENT)
        if value is _ABSENT:
            lock, askers = self._turns.setdefault(key, (threading.Lock(), []))
            with stopping.among(askers), lock:
                if (value := self._values.get(key, _ABSENT)) is _ABSENT:
                    stopping.check()  # what is finished stays, for whoever asks next
                    value = self._values[key] = compute()
        self._used_at[key] = time.monotonic()
        return value

    def forget(self, kept: Callable[[Hashable], bool], unused_since: float = math.inf) -> bool:
        """Returns whether it forgot any."""
        unused = [key for key, at in self._used_at.copy().items() if at < unused_since]
        gone = [self._values.pop(key, _ABSENT) for key in unused if not kept(key)]
        return any(value is not _ABSENT for value in gone)
