"""Zip and tar files as folders. A member's path is the archive's, and then its own."""

import contextlib
import functools
import io
import itertools
import posixpath
import re
import time
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from tb_tpu_profile.model import limits
from tb_tpu_profile.model.errors import DamagedError, NotFoundError, ProfileError
from tb_tpu_profile.model.patterns import regex
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.store import filesystems
from tb_tpu_profile.store.cache import Cache
from tb_tpu_profile.store.copies import Original, open_plain
from tb_tpu_profile.store.filesystems import Identity
from tb_tpu_profile.store.progress import Progress

SUFFIX = regex(r"\.(?:zip|tar|tgz|txz|tar\.gz|tar\.xz)(?=[/\\]|$)", re.IGNORECASE)
_REMOTE_CHECK_SECONDS = 2


class Member(NamedTuple):
    identity: Identity
    packed_size: int
    open: Callable[[], contextlib.AbstractContextManager[IO[bytes]]]


class _Stream(io.RawIOBase):
    """Part of a source, with a position of its own."""

    def __init__(self, source: Source, start: int, size: int) -> None:
        self._source, self._start, self._size, self._at = source, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(offset + (0, self._at, self._size)[whence], 0)
        return self._at

    def readinto(self, buffer: Any) -> int:
        room = memoryview(buffer)[: max(self._size - self._at, 0)]
        self._at += (count := self._source.read_into(self._start + self._at, room))
        return count


def _stream(source: Source, start: int, size: int) -> IO[bytes]:
    return io.BufferedReader(_Stream(source, start, size))


def _tidy(name: str) -> str:
    return posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/")


class Archive:
    def __init__(self, path: str, identity: Identity) -> None:
        self.path = path
        self.members: dict[str, Member] = {}
        self.broken_links: list[str] = []
        self.cut_short = False
        self._identity = identity

    def add_zip(self, source: Source) -> None:
        import lzma
        import zlib
        from zipfile import BadZipFile, ZipFile, ZipInfo

        # Damage, encryption, and methods that zipfile lacks.
        faults = (BadZipFile, RuntimeError, ValueError, EOFError, zlib.error, lzma.LZMAError)
        try:
            archive = ZipFile(_stream(source, 0, source.size))
        except faults as error:
            raise DamagedError("it is cut short or damaged, and lacks its list of files") from error
        files = [info for info in archive.infolist() if not info.filename.endswith(("/", "\\"))]
        limits.check_unpacked_size(sum(info.file_size for info in files), self._identity.size)

        @contextlib.contextmanager
        def open_member(info: ZipInfo) -> Iterator[IO[bytes]]:
            try:
                with archive.open(info) as stream:
                    yield stream
            except faults as error:
                why = "it is encrypted" if info.flag_bits & 1 else str(error) or "it is cut short"
                raise DamagedError(f"it cannot be unzipped ({why})") from error

        for info in files:
            when = time.mktime((*info.date_time, 0, 0, -1))
            opener = functools.partial(open_member, info)
            self._add(info.filename, info.file_size, when, info.compress_size, opener)

    def add_tar(self, source: Source) -> None:
        import tarfile

        links = {}
        try:
            with tarfile.TarFile(fileobj=_stream(source, 0, source.size)) as archive:
                for info in archive:
                    if info.issym() or info.islnk():
                        base = posixpath.dirname(info.name) if info.issym() else ""
                        links[_tidy(info.name)] = _tidy(posixpath.join(base, info.linkname))
                    elif info.isreg() and not info.issparse():
                        size = min(info.size, source.size - info.offset_data)
                        opener = functools.partial(_stream, source, info.offset_data, size)
                        self._add(info.name, size, info.mtime, self._identity.size, opener)
                self.cut_short |= archive.offset >= source.size
        except tarfile.TarError:
            self.cut_short = True
        for name, target in links.items():
            if target in self.members:
                self.members[name] = self.members[target]
            else:
                self.broken_links.append(name)

    def _add(self, name: str, size: int, modified: float, packed_size: int, open: Any) -> None:
        if len(self.members) >= limits.ARCHIVE_MEMBERS:
            raise DamagedError(f"it holds over {limits.ARCHIVE_MEMBERS:,} files")
        identity = Identity(size, f"{self._identity.size}:{self._identity.version}", modified)
        self.members[_tidy(name)] = Member(identity, min(packed_size, size), open)


@functools.lru_cache(maxsize=8)
def _opened(path: str, identity: Identity) -> Archive | None:
    """None if only its name is an archive's."""
    archive = Archive(path, identity)
    try:
        source = open_plain(stored(path, *identity[:2]), Cache(), Progress())
        archive.cut_short = bool(source.cut_short)
        with filesystems.translated_errors(path):
            if (head := source.read(0, 512)).startswith(b"PK"):
                archive.add_zip(source)
            elif head[257:262] == b"ustar":
                archive.add_tar(source)
            else:
                return None
    except DamagedError as error:
        raise ProfileError(f"{path} cannot be opened: {error}.") from error
    return archive


@functools.lru_cache(maxsize=8)
def _remote_identity(path: str, period: float) -> Identity | None:
    return filesystems.identify(path)


def locate(path: str) -> tuple[Archive, str] | None:
    """The archive that this path is, or lies in, and the rest of the path."""
    for match in SUFFIX.finditer(path):
        outer = path[: match.end()]
        if filesystems.is_remote(outer):
            identity = _remote_identity(outer, time.monotonic() // _REMOTE_CHECK_SECONDS)
        else:
            identity = filesystems.identify(outer)
        if identity is not None:
            archive = _opened(outer, identity)
            return (archive, _tidy(path[match.end() :])) if archive else None
    return None


def identify(path: str) -> Identity | None:
    """Of a file, in an archive or not. None for a folder, and so for an archive."""
    if (found := locate(path)) is None:
        return filesystems.identify(path)
    archive, name = found
    if name in archive.members:
        return archive.members[name].identity
    if name and not any(map(str.startswith, archive.members, itertools.repeat(f"{name}/"))):
        raise NotFoundError(f"{path} does not exist.")
    return None


def _has_changed(identify: Callable[[str], Identity | None], path: str, *known: object) -> bool:
    with contextlib.suppress(NotFoundError):
        return (identify(path) or ())[:2] != known
    return True


def stored(path: str, size: int, version: str) -> Original:
    changed = functools.partial(_has_changed, filesystems.identify, path, size, version)
    return Original(path, size, version, size, None, changed)


def original(path: str, size: int, version: str) -> Original:
    """How to get at one version of a file, in an archive or not."""
    if (found := locate(path)) is None:
        return stored(path, size, version)
    if (member := found[0].members.get(found[1])) is None:
        raise NotFoundError(f"{path} does not exist.")
    changed = functools.partial(_has_changed, identify, path, size, version)
    return Original(path, size, version, member.packed_size, member.open, changed)
