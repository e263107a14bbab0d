"""Keeping what runs hold in memory within one budget for the whole process."""

import contextlib
import gc
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Literal, Protocol

from tb_tpu_profile.native._process import return_freed_memory
from tb_tpu_profile.store import budgets

# What a host holds. Each sort is counted apart, so that a pass over a pod's tables does not push
# out the events that a timeline is showing.
Holding = Literal["events", "files", "tables"]
Kept = Callable[[Hashable], bool]
_MOST_HOSTS: dict[Holding, int] = {"events": 32, "files": 32, "tables": 8}
_WORTH_COLLECTING_BYTES = 16 << 20


class Run(Protocol):
    @property
    def likely_bytes(self) -> int: ...

    def unload(self, kept: Kept | None = None) -> None:
        """Drops its hosts' tables and all that was worked out from them."""


class Resident(Protocol):
    @property
    def run(self) -> Run | None: ...

    def unload(self) -> None: ...


def give_back_memory() -> None:
    gc.collect()  # a module and what is known of it refer to each other
    return_freed_memory()


class Residents:
    """It goes by what hosts say they hold. A process of our own also measures; see `web/memory`."""

    def __init__(self) -> None:
        self._held = weakref.WeakKeyDictionary[Resident, tuple[Holding, int]]()
        self.in_use: list[Run] = []
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def using(self, run: Run) -> Iterator[None]:
        """Others do not push it out meanwhile."""
        self.in_use.append(run)
        try:
            yield
        finally:
            self.in_use.remove(run)

    def held_bytes(self, run: Run | None = None) -> int:
        with self._lock:
            return sum(size for host, (_, size) in self._held.items() if run in (None, host.run))

    def used(self, host: Resident, holding: Holding, size: int) -> None:
        """Makes room. Idle runs go first, whole, and then single hosts, the longest unused first.

        The latest host of each sort stays, whatever its size.
        """
        with self._lock:
            before = self._held.pop(host, None)
            self._held[host] = holding, size
            if before == (holding, size):
                return
            latest_first = dict.fromkeys(each.run for each in reversed(list(self._held)))
        for run in reversed(latest_first):
            is_idle = run is not host.run and run not in self.in_use
            if run and is_idle and self.held_bytes() > budgets.memory_bytes():
                self.release(run)
        with self._lock:
            held = list(self._held.items())
            sorts = [sort for _, (sort, _) in held]
            excess = sum(size for _, (_, size) in held) - budgets.memory_bytes()
            for oldest, (sort, size) in held:
                if sorts.count(sort) > (1 if excess > 0 else _MOST_HOSTS[sort]):
                    del self._held[oldest]
                    oldest.unload()
                    sorts.remove(sort)
                    excess -= size

    def release(self, run: Run, kept: Kept | None = None) -> None:
        with self._lock:
            freed = sum(self._held.pop(host)[1] for host in list(self._held) if host.run is run)
        run.unload(kept)
        if freed >= _WORTH_COLLECTING_BYTES:
            give_back_memory()


RESIDENTS = Residents()
