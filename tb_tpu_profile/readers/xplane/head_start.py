"""Scanning a file on the idle cores, while a command still imports its libraries.

Whatever goes wrong here is left for the usual read to find, and to report.
"""

import contextlib
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, TypeVar

from tb_tpu_profile.model import stopping
from tb_tpu_profile.model.contents import Contents
from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.native import _hlo
from tb_tpu_profile.readers.window import window_on
from tb_tpu_profile.readers.xplane.largest_module import largest_module

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tb_tpu_profile.model.hlo.module import HloModule

T = TypeVar("T")
_HEAD_BYTES = 64


class _Begun(Generic[T]):
    """On a thread that the process does not wait for. A future would first import `logging`."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._result: T | None = None

        def run() -> None:
            with contextlib.suppress(Exception, stopping.Abandoned):
                self._result = work()

        self._thread = threading.Thread(target=run, name="head start", daemon=True)
        self._thread.start()

    def result(self) -> T | None:
        self._thread.join()
        return self._result


class HeadStart:
    def __init__(self, source: Source, with_hlo: bool) -> None:
        self._pool: Executor | None = None
        self._largest = _Begun(lambda: largest_module(source) if with_hlo else None)
        self._hlo = [_Begun(lambda: self._scan_hlo(source))]  # a list, to be let go once taken
        # Two threads that import a package with circles, as NumPy has, may see half of it.
        from tb_tpu_profile.readers.xplane import scanning

        def scan() -> scanning.ScannedSpace:
            with scanning.threads_for(source.size) as self._pool:
                return scanning.scan_space(source, self._pool)

        is_xplane = scanning.looks_like(source.read(0, _HEAD_BYTES))
        self._space = [_Begun(scan)] if is_xplane else []

    def _scan_hlo(self, source: Source) -> _hlo.Builder | None:
        if (largest := self._largest.result()) is None:
            return None
        return _hlo.scan_proto(window_on(source), *largest[1])

    def has_hlo(self) -> bool:
        return self._largest.result() is not None

    def contents(self, source: Source) -> Contents | None:
        """Of the file, once."""
        from tb_tpu_profile.readers.xplane import reader

        scanned = self._space.pop().result() if self._space else None
        with contextlib.suppress(DamagedError):
            return reader.contents_of(source, scanned) if scanned else None
        return None

    def module(self, offset: int, source: Source, name: str) -> "HloModule | None":
        """The module at this offset of the file, which `source` holds, if it is the largest."""
        from tb_tpu_profile.readers.hlo import proto

        if (largest := self._largest.result()) is None or largest[0] != offset:
            return None
        return proto.module_in(source, name, self._hlo.pop().result() if self._hlo else None)

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
