"""Keeping the hosts whose events are in memory within one budget for the whole process."""

import contextlib
import os
import threading
import weakref
from typing import Protocol

from tb_tpu_profile.store.sizes import size_from

_MOST_HOSTS = 32
# Nesting, links and timeline indexes grow beside a host's own tables.
_GROWTH = 2


class Unloadable(Protocol):
    def unload(self) -> None: ...


def budget_bytes() -> int:
    if (chosen := size_from("TB_TPU_PROFILE_MEMORY_GIB")) is not None:
        return chosen
    with contextlib.suppress(AttributeError, ValueError, OSError):
        return min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4, 8 << 30)
    return 4 << 30


class _Residents:
    def __init__(self) -> None:
        self._sizes: weakref.WeakKeyDictionary[Unloadable, int] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    def used(self, host: Unloadable, table_bytes: int, summary_bytes: int = 0) -> None:
        """Unloads the hosts used longest ago. The one in use stays, whatever its size."""
        with self._lock:
            before = self._sizes.pop(host, -1)
            size = self._sizes[host] = table_bytes * _GROWTH + summary_bytes
            for oldest in list(self._sizes)[:-1] if size > before else ():
                if len(self._sizes) <= _MOST_HOSTS and sum(self._sizes.values()) <= budget_bytes():
                    break
                del self._sizes[oldest]
                oldest.unload()


RESIDENTS = _Residents()
