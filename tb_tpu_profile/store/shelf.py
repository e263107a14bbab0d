"""What is kept of one host: named pieces, each a `Contents`, in packs.

A pack is an Arrow stream for each table, and then an index. It holds one piece that was worked out
on demand; or the small pieces of a run's first command; or all that whole-run views need, so that a
pod costs one write for each host.
"""

import functools
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO

import msgspec
import pyarrow as pa

from tb_tpu_profile.model.contents import Contents, Facts, Notice
from tb_tpu_profile.store.cache import Cache
from tb_tpu_profile.store.residency import RESIDENTS

Pieces = Mapping[str, Contents | None]  # None stands for a summary without rows, as most are
_Read = Callable[[int, int], bytes | memoryview]

_WORD = 8
_SUMMARY, _GATHERED = "", "(gathered)"  # in place of a piece's name
_SAVED_AT_ONCE_BYTES = 1 << 20
_PAUSES, _PAUSE_SECONDS = 60, 0.05
_ALWAYS_SAVED_BYTES = 2 << 20
_SAVED_BYTES_PER_SECOND = 64 << 20  # a fraction of the real rate, since most are never read


class _Piece(msgspec.Struct, array_like=True):
    start: int
    ends: dict[str, int]  # of each table's stream, from `start`
    about: msgspec.Raw  # facts and notices


def _write(pieces: Pieces, file: IO[bytes] | pa.NativeFile) -> None:
    index: dict[str, _Piece | None] = dict.fromkeys(pieces)
    for name, contents in pieces.items():
        if contents is not None:
            about = msgspec.Raw(msgspec.json.encode((contents.facts, contents.notices)))
            piece = index[name] = _Piece(file.tell(), {}, about)
            for table_name, table in contents.tables.items():
                with pa.ipc.new_stream(file, table.schema) as writer:
                    writer.write_table(table)
                piece.ends[table_name] = file.tell() - piece.start
    text = msgspec.json.encode(index)
    file.write(text + len(text).to_bytes(_WORD))


def pack(pieces: Pieces) -> bytes:
    _write(pieces, sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


class _Pack:
    def __init__(self, read: _Read, size: int) -> None:
        length = int.from_bytes(read(size - _WORD, _WORD))
        text = read(size - _WORD - length, length)
        self.index = msgspec.json.decode(text, type=dict[str, _Piece | None])
        self._read = read

    def get(self, name: str) -> Contents | None:
        if (piece := self.index.get(name)) is None:
            return None
        bounds = [0, *piece.ends.values()]
        data = pa.py_buffer(self._read(piece.start, bounds[-1]))
        tables = {
            name: pa.ipc.open_stream(data[start:end]).read_all()
            for start, (name, end) in zip(bounds, piece.ends.items(), strict=False)
        }
        return Contents(tables, *msgspec.json.decode(piece.about, type=tuple[Facts, list[Notice]]))


def size_of(contents: Contents) -> int:
    return sum(table.get_total_buffer_size() for table in contents.tables.values())


class Shelf:
    def __init__(self, cache: Cache, identity: object) -> None:
        self._cache = cache
        self._key = functools.partial(cache.key, cache.key(identity))
        self._summarised: dict[str, bool] = {}  # whether each piece of the summary has rows
        self._unsaved: _Pack | None = None
        self._gathered: dict[str, Contents] | None = None
        self._hurry = threading.Event()
        self._savers = deque[threading.Thread](maxlen=64)

    def gather(self) -> None:
        """For a host that is new to the cache. Until `hurry`, nothing is looked for there, and
        small pieces wait to be saved in one write."""
        self._gathered = {}

    @property
    def summarised(self) -> dict[str, bool]:
        if not self._summarised and (found := self._open(_SUMMARY)):
            self._summarised = {name: piece is not None for name, piece in found.index.items()}
        return self._summarised

    def get(self, name: str) -> Contents | None:
        """None if it was never kept, or has since been evicted or damaged."""
        with suppress(OSError):
            own = self._open(_SUMMARY if name in self.summarised else name)
            if found := own or self._open(_GATHERED):
                return found.get(name)
        return None

    def is_worth_keeping(self, contents: Contents, seconds_to_make: float) -> bool:
        """A command would wait for the saving, which may take longer than making it again."""
        size = size_of(contents) if self._cache.is_waited_for else 0
        return size < max(seconds_to_make * _SAVED_BYTES_PER_SECOND, _ALWAYS_SAVED_BYTES)

    def put(self, name: str, contents: Contents) -> None:
        """A large piece is saved on another thread, which the process waits for.

        A server first answers the requests under way, which have a use for every core.
        """
        if size_of(contents) <= _SAVED_AT_ONCE_BYTES:
            if (gathered := self._gathered) is None:
                self._cache.put(self._key(name), pack({name: contents}))
            else:
                gathered[name] = contents
            return

        def save(hurry: threading.Event) -> None:
            for _ in range(0 if self._cache.is_waited_for else _PAUSES):
                if not RESIDENTS.in_use or hurry.wait(_PAUSE_SECONDS):
                    break
            self._cache.put(self._key(name), functools.partial(_write, {name: contents}))

        with suppress(RuntimeError):  # already exiting
            saver = threading.Thread(target=save, args=(self._hurry,), daemon=False)
            saver.start()
            self._savers.append(saver)

    def hurry(self) -> None:
        """What is waiting to be saved stays in memory until it is."""
        self._hurry.set()
        self._hurry = threading.Event()
        gathered, self._gathered = self._gathered, None
        if gathered:
            self._cache.put(self._key(_GATHERED), pack(gathered.copy()))

    def finish_saving(self) -> None:
        self.hurry()
        with suppress(IndexError):
            while True:
                self._savers.pop().join()

    def put_summary(self, data: bytes, save: bool, hold: bool = False) -> None:
        """It stays in memory if `hold`, or if the cache does not have it."""
        if not (save and self._cache.put(self._key(_SUMMARY), data) and self.summarised) or hold:
            self._unsaved = _Pack(lambda start, length: data[start : start + length], len(data))

    def _open(self, name: str) -> _Pack | None:
        if name == _SUMMARY and self._unsaved:
            return self._unsaved
        if self._gathered is not None:
            return None
        with suppress(OSError):
            if entry := self._cache.open(self._key(name)):
                return _Pack(entry.view, entry.size)
        return None
