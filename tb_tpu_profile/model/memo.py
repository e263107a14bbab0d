"""Results kept in memory."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from tb_tpu_profile.model import stopping

T = TypeVar("T")


class Memo:
    """Results by key. Threads that ask for one key at once share one computation."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._turns: dict[Hashable, tuple[threading.Lock, stopping.Askers]] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key in self._values:
            return self._values[key]
        lock, askers = self._turns.setdefault(key, (threading.Lock(), []))
        with stopping.among(askers), lock:
            if key not in self._values:
                stopping.check()  # what is finished stays, for whoever asks next
                self._values[key] = compute()
            return self._values[key]

    def only(self, kept: Callable[[Hashable], bool]) -> "Memo":
        """A new one with some of the results. Work under way stays with this one."""
        memo = Memo()
        memo._values = {key: value for key, value in self._values.copy().items() if kept(key)}
        return memo
