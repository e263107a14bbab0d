"""Plain local bytes of a file, wherever it is and however it is packed."""

import contextlib
import copy
import functools
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from tb_tpu_profile.model.errors import StorageError
from tb_tpu_profile.model.text import encodable
from tb_tpu_profile.store import filesystems, unpacking
from tb_tpu_profile.store.cache import Cache, CorruptError, Entry
from tb_tpu_profile.store.open_file import OpenFile
from tb_tpu_profile.store.progress import Progress


class Original(NamedTuple):
    path: str
    size: int
    version: str
    packed_size: int  # what bounds its unpacked size
    # For a file that its path does not open.
    open: Callable[[], contextlib.AbstractContextManager[IO[bytes]]] | None
    has_changed: Callable[[], bool]

    def stream(self) -> contextlib.AbstractContextManager[IO[bytes]]:
        return self.open() if self.open else filesystems.open_file(*self[:3])


class _Copy(OpenFile):
    cut_short: str | None = None  # why unpacking stopped early


class FileSource:
    """Implements `model.source.Source`. `remake` replaces a cached copy that proves corrupt."""

    def __init__(
        self, path: str, file: OpenFile, remake: Callable[[], OpenFile] | None = None
    ) -> None:
        self.path = encodable(path)
        self.size = file.size
        self.is_copy = remake is not None
        self.cut_short = file.cut_short if isinstance(file, _Copy) else None
        self.on_progress: Callable[[int], None] = lambda amount: None
        self._file = file
        self._start = 0
        self._remade = functools.cache(remake or (lambda: file))

    @property
    def descriptor(self) -> tuple[int, int] | None:
        """None for a cached copy, whose blocks have to be checked."""
        is_plain = hasattr(os, "preadv") and not isinstance(self._file, Entry)
        return (self._file.fileno(), self._start) if is_plain else None

    def part(self, start: int, size: int) -> "FileSource":
        part = copy.copy(self)
        part._start, part.size = self._start + start, min(size, self.size - start)
        return part

    def read(self, offset: int, length: int) -> bytes:
        place = self._start + offset, min(length, self.size - offset)
        try:
            return self._file.read(*place)
        except CorruptError:
            return self._remade().read(*place)

    def read_into(self, offset: int, buffer: memoryview) -> int:
        place = self._start + offset, buffer[: max(self.size - offset, 0)]
        try:
            return self._file.read_into(*place)
        except CorruptError:
            return self._remade().read_into(*place)

    def report_progress(self, more_bytes: int) -> None:
        self.on_progress(more_bytes)


def open_in_place(file: Original) -> FileSource | None:
    """None unless it is local and plain."""
    if file.open is not None or filesystems.is_remote(file.path):
        return None
    opened = OpenFile(open(file.path, "rb"), file.size)  # noqa: SIM115
    return None if unpacking.is_packed(opened.read(0, 64)) else FileSource(file.path, opened)


def open_plain(file: Original, cache: Cache, progress: Progress) -> FileSource:
    """What cannot be read in place is copied once, into the cache if it can."""
    with filesystems.translated_errors(file.path):
        if source := open_in_place(file):
            return source
        key = cache.key("bytes", file[:3])
        make = functools.partial(_kept_copy, file, cache, key, progress)
        return FileSource(file.path, cache.open(key) or make(), make)


def _kept_copy(file: Original, cache: Cache, key: str, progress: Progress) -> _Copy:
    with contextlib.suppress(OSError), cache.new_file() as target:
        made = _copy(file, target, progress)
        if not made.cut_short and not file.has_changed():
            cache.keep(key, target)
        return made
    try:
        with tempfile.TemporaryFile() as target:
            return _copy(file, target, progress)
    except OSError as error:
        raise StorageError(
            f"{file.path} needs a plain local copy, which neither the cache nor the temporary "
            f"folder can take ({error.strerror}). Make room, or set TB_TPU_PROFILE_CACHE."
        ) from error


def _copy(file: Original, target: IO[bytes], progress: Progress) -> _Copy:
    verb = "Downloading" if filesystems.is_remote(file.path) else "Unpacking"
    cut_short = None
    with progress.task(f"{verb} {filesystems.split(file.path)[1]}", file.size) as advance:
        try:
            target.writelines(_pieces(file, advance) if file.size else ())
        except unpacking.CutShortError as error:
            if not target.tell():
                raise
            cut_short = str(error)
    target.flush()
    made = _Copy(os.fdopen(os.dup(target.fileno()), "rb"), target.tell())
    made.cut_short = cut_short
    return made


def _pieces(file: Original, advance: Callable[[int], None]) -> Iterator[bytes]:
    with filesystems.translated_errors(file.path), file.stream() as opened:
        done = 0
        for piece in unpacking.unpack(opened, file.packed_size):
            advance(opened.tell() - done)
            done = opened.tell()
            yield piece
