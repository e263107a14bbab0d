"""The index cache: a folder of disposable entries, each written atomically and checked by block.

A cache that is full, read-only or corrupt only makes things slower.
"""

import contextlib
import functools
import mmap
import os
import time
from collections.abc import Callable, Iterator
from typing import IO

import xxhash

from tb_tpu_profile.model.patterns import regex
from tb_tpu_profile.store import budgets
from tb_tpu_profile.store.open_file import OpenFile

_WORD = 8  # an entry is its bytes, then a hash for each block, then the number of its bytes
_ENTRY_NAME = regex(r"[0-9a-f]{32,40}|unfinished-\w+")
_ABANDONED_SECONDS = 3600
_MAPPED_FROM_BYTES = 4 << 20
_unswept_bytes: dict[tuple[str, int], int] = {}  # not per run: a sweep looks at every entry


def digest(identity: object) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(identity).encode())


@functools.cache
def code_version() -> str:
    """Changes with any edit or upgrade, so an index never outlives the code that wrote it."""
    found, folders = [], [os.path.dirname(os.path.dirname(__file__))]
    while folders:
        for entry in os.scandir(folders.pop()):
            if entry.name.endswith((".py", ".so", ".pyd")):
                with contextlib.suppress(OSError):
                    found.append((entry.name, entry.stat().st_size, entry.stat().st_mtime_ns))
            elif entry.name not in ("__pycache__", "_built") and entry.is_dir():
                folders.append(entry.path)
    return digest(sorted(found))


class CorruptError(OSError):
    """An entry is not as it was written."""


def _blocks(size: int) -> range:
    return range(0, size, min(max(size >> 8, 16 << 10), 1 << 20))


def _hash(file: OpenFile, start: int, buffer: memoryview) -> bytes:
    return xxhash.xxh3_64_digest(buffer[: OpenFile.read_into(file, start, buffer)], seed=start)


def _hashes_of(data: bytes) -> list[bytes]:
    blocks, whole = _blocks(len(data)), memoryview(data)
    return [xxhash.xxh3_64_digest(whole[at : at + blocks.step], seed=at) for at in blocks]


def _create(path: str) -> IO[bytes]:
    return open(path, "x+b", opener=functools.partial(os.open, mode=0o600))


class Entry(OpenFile):
    """Each block is checked when it is first used, so a small read of a large entry is cheap."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, whole := file.seek(0, os.SEEK_END))
        size = int.from_bytes(super().read(max(whole - _WORD, 0), _WORD))
        if size > whole or whole != size + _WORD * (len(_blocks(size)) + 1):
            raise CorruptError("A cache entry has the wrong length.")
        self._hashes = super().read(size, whole)
        self._sound: set[int] = set()
        self.size = size

    def _check(self, offset: int, length: int) -> None:
        step, end = _blocks(self.size).step, min(offset + length, self.size)
        if unchecked := sorted(set(range(offset // step, -(-end // step))) - self._sound):
            buffer = memoryview(bytearray(step))
            for block in unchecked:
                if not self._hashes.startswith(_hash(self, block * step, buffer), block * _WORD):
                    raise CorruptError("A cache entry is corrupt.")
            self._sound.update(unchecked)

    def read(self, offset: int, length: int) -> bytes:
        self._check(offset, length)
        return super().read(offset, length)

    def read_into(self, offset: int, buffer: memoryview) -> int:
        self._check(offset, len(buffer))
        return super().read_into(offset, buffer)

    def view(self, offset: int, length: int) -> bytes | memoryview:
        """A large part is memory-mapped, so it costs only the pages that are used."""
        if length < _MAPPED_FROM_BYTES:
            return self.read(offset, length)
        self._check(offset, length)
        mapped = mmap.mmap(self._file.fileno(), self.size, access=mmap.ACCESS_READ)
        return memoryview(mapped)[offset : offset + length]


class Cache:
    def __init__(self, name: str = "index", limit_bytes: int | None = None) -> None:
        if not (home := os.environ.get("TB_TPU_PROFILE_CACHE")):
            import platformdirs

            home = platformdirs.user_cache_dir("tb-tpu-profile", appauthor=False)
        self.folder = os.path.abspath(os.path.join(os.path.expanduser(home), name))
        self.limit_bytes = limit_bytes or budgets.cache_bytes()
        self.is_waited_for = False  # by a process that ends after one answer

    def key(self, *identity: object) -> str:
        return digest((code_version(), identity))

    def open(self, key: str) -> Entry | None:
        try:
            entry = Entry(open(path := os.path.join(self.folder, key), "rb"))  # noqa: SIM115
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # eviction goes by this
        return entry

    def get(self, key: str) -> bytes | None:
        with contextlib.suppress(OSError):
            if entry := self.open(key):
                return entry.read(0, entry.size)
        return None

    def put(self, key: str, data: bytes | Callable[[IO[bytes]], None]) -> bool:
        """`data` may be a function that writes it."""
        try:
            with self.new_file() as file:
                if isinstance(data, bytes):
                    file.write(data)
                    self._publish(key, file, len(data), _hashes_of(data))
                else:
                    data(file)
                    self.keep(key, file)
        except OSError:
            return False
        return True

    @contextlib.contextmanager
    def new_file(self) -> Iterator[IO[bytes]]:
        """A file that vanishes unless it is passed to `keep`."""
        path = os.path.join(self.folder, f"unfinished-{os.urandom(8).hex()}")
        try:
            file = _create(path)
        except FileNotFoundError:
            os.makedirs(self.folder, 0o700, exist_ok=True)
            file = _create(path)
        try:
            with file:
                yield file
        finally:
            with contextlib.suppress(OSError):
                os.unlink(file.name)

    def keep(self, key: str, file: IO[bytes]) -> None:
        size = file.seek(0, os.SEEK_END)
        file.flush()
        written, buffer = OpenFile(file, size), memoryview(bytearray(_blocks(size).step))
        hashes = [_hash(written, start, buffer) for start in _blocks(size)]
        file.seek(size)
        written.close.detach()
        self._publish(key, file, size, hashes)

    def _publish(self, key: str, file: IO[bytes], size: int, hashes: list[bytes]) -> None:
        file.write(b"".join(hashes) + size.to_bytes(_WORD))
        file.close()
        with contextlib.suppress(PermissionError):  # Windows cannot replace a file in use
            os.replace(file.name, os.path.join(self.folder, key))
        which = self.folder, self.limit_bytes  # a process's first write to it sweeps
        _unswept_bytes[which] = _unswept_bytes.get(which, self.limit_bytes) + size
        if _unswept_bytes[which] >= self.limit_bytes // 20:
            _unswept_bytes[which] = 0
            self._sweep()

    def _sweep(self) -> None:
        """Removes the entries used longest ago until the rest fit. Never touches other files."""
        entries = []
        for entry in os.scandir(self.folder):
            with contextlib.suppress(OSError):
                if _ENTRY_NAME.fullmatch(entry.name):
                    entries.append((entry.stat().st_mtime, entry.stat().st_size, entry))
        kept = 0
        for used, size, entry in sorted(entries, key=lambda item: item[0], reverse=True):
            unfinished = entry.name.startswith("unfinished")
            kept += 0 if unfinished else size
            if time.time() - used > _ABANDONED_SECONDS if unfinished else kept > self.limit_bytes:
                with contextlib.suppress(OSError):
                    os.unlink(entry.path)


class NoCache(Cache):
    """For what is read once: it is empty, and takes nothing."""

    def key(self, *identity: object) -> str:
        return ""

    def open(self, key: str) -> None:
        return None

    def put(self, key: str, data: object) -> bool:
        return False

    def new_file(self) -> contextlib.AbstractContextManager[IO[bytes]]:  # type: ignore[override]
        raise OSError("There is no cache.")
