"""The index cache: a folder of disposable files, each written atomically.

A cache that is full, read-only or corrupt only makes things slower.
"""

import contextlib
import functools
import hashlib
import mmap
import os
import re
import struct
import tempfile
import threading
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import msgspec
import platformdirs
import pyarrow as pa

from tb_tpu_profile.model.contents import Contents, Facts, Notice

DEFAULT_SIZE_GIB = 20
_FOOTER = struct.Struct("<QI")  # the length of what precedes it, and that part's checksum
_LENGTH = struct.Struct("<Q")
_ENTRY_NAME = re.compile(r"[0-9a-f]{40}|unfinished-\w+")
_ABANDONED_SECONDS = 3600
_MAPPED_FROM_BYTES = 4 << 20
_SAMPLE_BYTES, _SAMPLE_COUNT = 4096, 32


class _Index(msgspec.Struct):
    facts: Facts
    notices: list[Notice]
    tables: dict[str, tuple[int, int]]  # where each Arrow stream starts and ends


@functools.cache
def code_version() -> str:
    """Changes with any edit or upgrade, so an index never outlives the code that wrote it."""
    found = []
    for layer in ("model", "native", "readers", "analyses", "findings", "store", "api"):
        for folder, subfolders, names in os.walk(Path(__file__).parents[1] / layer):
            subfolders[:] = [name for name in subfolders if name != "__pycache__"]
            for name in names:
                with contextlib.suppress(OSError):
                    status = os.stat(os.path.join(folder, name))
                    found.append((name, status.st_size, status.st_mtime_ns))
    return hashlib.sha256(repr(sorted(found)).encode()).hexdigest()


def _users_folder() -> Path:
    chosen = os.environ.get("TB_TPU_PROFILE_CACHE")
    home = chosen or platformdirs.user_cache_dir("tb-tpu-profile", appauthor=False)
    return Path(os.path.expanduser(home), "index").absolute()


class Cache:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or _users_folder()
        self.limit_bytes = DEFAULT_SIZE_GIB << 30
        with contextlib.suppress(KeyError, ValueError, OverflowError):
            self.limit_bytes = int(float(os.environ["TB_TPU_PROFILE_CACHE_GIB"]) * 2**30)
        self._unswept_bytes = self.limit_bytes  # so that the first write sweeps

    def key(self, *identity: object) -> str:
        return hashlib.sha256(ascii((code_version(), identity)).encode()).hexdigest()[:40]

    def has(self, key: str) -> bool:
        return os.path.exists(os.path.join(self.folder, key))

    def get(self, key: str) -> Contents | None:
        """Large entries are memory-mapped, so they cost only the pages that are used."""
        opened = self.open_bytes(key)
        if opened is None:
            return None
        file, size = opened
        try:
            with file:
                file.seek(0)
                mapped = size >= _MAPPED_FROM_BYTES
                data = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) if mapped else None
                return _decode(pa.py_buffer(data or file.read(size)))
        except (OSError, ValueError, struct.error, pa.ArrowException):
            return None

    def put(self, key: str, contents: Contents) -> bool:
        try:
            with self.new_file() as (file, temporary):
                _encode(contents, file)
                self.keep_bytes(key, file, temporary)
        except OSError:
            return False
        return True

    def put_later(self, key: str, contents: Contents) -> None:
        """Saves while the first answer is worked out. The process waits for it before it exits."""
        writer = threading.Thread(target=self.put, args=(key, contents), name="cache", daemon=False)
        with contextlib.suppress(RuntimeError):  # already exiting
            writer.start()

    def open_bytes(self, key: str) -> tuple[IO[bytes], int] | None:
        """The entry and its length, if it is there and intact."""
        with contextlib.suppress(OSError, struct.error), contextlib.ExitStack() as stack:
            file = stack.enter_context(open(path := os.path.join(self.folder, key), "rb"))
            size = file.seek(-_FOOTER.size, os.SEEK_END)
            if _FOOTER.unpack(file.read()) == (size, _checksum(file, size)):
                stack.pop_all()
                with contextlib.suppress(OSError):
                    os.utime(path)  # eviction goes by this
                return file, size
        return None

    @contextlib.contextmanager
    def new_file(self) -> Iterator[tuple[IO[bytes], str]]:
        """A file that vanishes unless it is passed to `keep_bytes`."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(prefix="unfinished-", dir=self.folder)
        try:
            with os.fdopen(descriptor, "w+b") as file:
                yield file, temporary
        finally:
            with contextlib.suppress(OSError):
                os.unlink(temporary)

    def keep_bytes(self, key: str, file: IO[bytes], temporary: str) -> None:
        size = file.seek(0, os.SEEK_END)
        footer = _FOOTER.pack(size, _checksum(file, size))
        file.seek(size)
        file.write(footer)
        file.close()
        with contextlib.suppress(PermissionError):  # Windows cannot replace a file in use
            os.replace(temporary, os.path.join(self.folder, key))
        self._unswept_bytes += size
        if self._unswept_bytes >= self.limit_bytes // 20:
            self._unswept_bytes = 0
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


def _checksum(file: IO[bytes], size: int) -> int:
    """Of all of a small entry. Reading all of a large one would undo the point of mapping it."""
    spans = [(0, size)]
    if size >= _MAPPED_FROM_BYTES:
        stride = (size - _SAMPLE_BYTES) / (_SAMPLE_COUNT - 1)
        spans = [(round(i * stride), _SAMPLE_BYTES) for i in range(_SAMPLE_COUNT)]
    checksum = 0
    for start, length in spans:
        file.seek(start)
        checksum = zlib.crc32(file.read(length), checksum)
    return checksum


def _encode(contents: Contents, file: IO[bytes]) -> None:
    places = {}
    for name, table in contents.tables.items():
        start = file.tell()
        with pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
        places[name] = (start, file.tell())
    index = msgspec.json.encode(_Index(contents.facts, contents.notices, places))
    file.write(index + _LENGTH.pack(len(index)))


def _decode(data: Any) -> Contents:
    (length,) = _LENGTH.unpack(data[-_LENGTH.size :])
    index = msgspec.json.decode(data[-_LENGTH.size - length : -_LENGTH.size], type=_Index)
    tables = {
        name: pa.ipc.open_stream(data[start:end]).read_all()
        for name, (start, end) in index.tables.items()
    }
    return Contents(tables, index.facts, index.notices)
