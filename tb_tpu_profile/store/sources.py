"""Giving readers plain, seekable bytes."""

import contextlib
from collections.abc import Iterator

from tb_tpu_profile.model.errors import NotFoundError, StorageError
from tb_tpu_profile.model.text import encodable
from tb_tpu_profile.readers.formats import HEAD_BYTES
from tb_tpu_profile.store import archives, filesystems, unpacking
from tb_tpu_profile.store.cache import Cache
from tb_tpu_profile.store.copies import FileSource, open_plain
from tb_tpu_profile.store.head_start import HeadStart
from tb_tpu_profile.store.progress import Progress
from tb_tpu_profile.store.run_files import ProfileFile

_MOST_UNPACKED_BYTES = 1 << 20


def has_changed(file: ProfileFile) -> bool:
    """A remote file is read from a copy, which cannot change."""
    try:
        return not filesystems.is_remote(file.path) and archives.original(*file[:3]).has_changed()
    except NotFoundError:
        return True


class Sources:
    """One host's. It holds on to its latest copy, which the cache may not have taken."""

    def __init__(self, cache: Cache, progress: Progress) -> None:
        self.progress = progress
        self.head_start = HeadStart()
        self._cache = cache
        self._copied: dict[tuple[object, ...], FileSource] = {}

    def forget(self) -> None:
        self._copied = {}

    def open(self, file: ProfileFile) -> FileSource:
        if (source := self._copied.get(file[:3])) is None:
            source = open_plain(archives.original(*file[:3]), self._cache, self.progress)
            if source.is_copy:
                self._copied = {file[:3]: source}
        return source.part(*file.span) if file.span else source

    @contextlib.contextmanager
    def reopen(self, *files: ProfileFile) -> Iterator[list[FileSource]]:
        """For offsets that were noted earlier, which hold only in the same bytes.

        The files are checked afterwards, since they may change in the middle of the read.
        """
        try:
            yield [self.open(each) for each in files]
        finally:
            if changed := next(filter(has_changed, files), None):
                message = f"{changed.path} was changed or removed after it was read. Reload."
                raise StorageError(message)


class Glance:
    """A source for reading a little of a file. One that is packed seems to end after its start."""

    descriptor = None

    def __init__(self, file: ProfileFile) -> None:
        self.path, self.size, self._path = encodable(file.path), file.size, file.path
        if member := archives.original(*file[:3]).open:
            with filesystems.translated_errors(file.path), member() as stream:
                self._stored = stream.read(16 * HEAD_BYTES)
        else:
            self._stored = filesystems.read_range(file.path, 0, HEAD_BYTES)
        self._is_packed = unpacking.is_packed(self._stored)
        self._has_ranges = not member and not filesystems.is_encoded(file.version)

    def read(self, offset: int, length: int) -> bytes:
        end = offset + length
        if self._is_packed:
            end = min(end, _MOST_UNPACKED_BYTES)
            if offset < end and self._has_ranges and len(self._stored) < min(end, self.size):
                self._stored = filesystems.read_range(self._path, 0, end)
            return unpacking.unpack_head(self._stored, end)[offset:] if offset < end else b""
        if self._has_ranges and max(offset, len(self._stored)) < min(end, self.size):
            return filesystems.read_range(self._path, offset, length)
        return self._stored[offset:end]

    def read_into(self, offset: int, buffer: memoryview) -> int:
        piece = self.read(offset, len(buffer))
        buffer[: len(piece)] = piece
        return len(piece)

    def report_progress(self, more_bytes: int) -> None:
        pass
