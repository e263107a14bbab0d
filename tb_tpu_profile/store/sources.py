"""Giving readers plain, seekable bytes, wherever a file is and however it is packed."""

import contextlib
import functools
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import IO

from tb_tpu_profile.model.errors import NotFoundError
from tb_tpu_profile.store import filesystems, unpacking
from tb_tpu_profile.store.cache import Cache
from tb_tpu_profile.store.filesystems import StorageError
from tb_tpu_profile.store.progress import Progress
from tb_tpu_profile.store.run_files import ProfileFile

_PIECE_BYTES = 1 << 20


class FileSource:
    """Holds its file open, so it stays readable if the cache evicts it."""

    def __init__(self, path: str, file: IO[bytes], size: int) -> None:
        self.path = path
        self.size = size
        self.cut_short: str | None = None  # why unpacking stopped early
        self.on_progress: Callable[[int], None] = lambda amount: None
        self._file = file
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, file.close)

    def read(self, offset: int, length: int) -> bytes:
        length = max(min(length, self.size - offset), 0)
        with self._lock:
            self._file.seek(offset)
            return self._file.read(length)

    def read_into(self, offset: int, buffer: memoryview) -> int:
        buffer = buffer[: max(self.size - offset, 0)]
        if hasattr(os, "preadv") and len(buffer) < 1 << 30:  # lets threads read side by side
            return os.preadv(self._file.fileno(), [buffer], offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.readinto(buffer)  # type: ignore[attr-defined]

    def report_progress(self, more_bytes: int) -> None:
        self.on_progress(more_bytes)


def has_changed(file: ProfileFile) -> bool:
    try:
        identity = filesystems.identify(file.path)
    except NotFoundError:
        return True
    return identity is None or identity[:2] != (file.size, file.version)


def open_source(file: ProfileFile, cache: Cache, progress: Progress) -> FileSource:
    """A plain local file is read in place. Any other is copied into the cache once."""
    with filesystems.translated_errors(file.path):
        if not filesystems.is_remote(file.path):
            with contextlib.ExitStack() as stack:
                opened = stack.enter_context(open(file.path, "rb"))
                if not unpacking.is_packed(opened.read(64)):
                    stack.pop_all()
                    return FileSource(file.path, opened, file.size)
        key = cache.key("bytes", file[:3])
        if kept := cache.open_bytes(key):
            return FileSource(file.path, *kept)
        try:
            with cache.new_file() as (copy, temporary):
                source = _copy(file, copy, progress)
                if not source.cut_short and not has_changed(file):
                    cache.keep_bytes(key, copy, temporary)
                return source
        except OSError:  # the cache is full or read-only
            return _temporary_copy(file, progress)


def _temporary_copy(file: ProfileFile, progress: Progress) -> FileSource:
    try:
        with tempfile.TemporaryFile() as copy:
            return _copy(file, copy, progress)
    except OSError as error:
        raise StorageError(
            f"{file.path} needs a plain local copy, which neither the cache nor the temporary "
            f"folder can take ({error.strerror}). Make room, or set TB_TPU_PROFILE_CACHE."
        ) from error


def _copy(file: ProfileFile, copy: IO[bytes], progress: Progress) -> FileSource:
    verb = "Downloading" if filesystems.is_remote(file.path) else "Unpacking"
    cut_short = None
    with progress.task(f"{verb} {file.name}", file.size) as advance:
        try:
            copy.writelines(unpacking.unpack(_pieces(file, advance), file.size))
        except unpacking.CutShortError as error:
            if not copy.tell():
                raise
            cut_short = str(error)
    copy.flush()
    source = FileSource(file.path, os.fdopen(os.dup(copy.fileno()), "rb"), copy.tell())
    source.cut_short = cut_short
    return source


def _pieces(file: ProfileFile, advance: Callable[[int], None]) -> Iterator[bytes]:
    if not file.size:
        return
    with filesystems.translated_errors(file.path), filesystems.open_file(file.path) as opened:
        for piece in iter(functools.partial(opened.read, _PIECE_BYTES), b""):
            advance(len(piece))
            yield piece


def reopen_source(file: ProfileFile, cache: Cache, progress: Progress) -> FileSource:
    """For offsets that were noted earlier, which hold only in the same bytes."""
    if not filesystems.is_remote(file.path) and has_changed(file):
        raise StorageError(f"{file.path} was changed or removed after it was read. Reload.")
    return open_source(file, cache, progress)
