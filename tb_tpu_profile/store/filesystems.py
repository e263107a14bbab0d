"""Local and remote paths behind one small interface. Local ones never load fsspec."""

import contextlib
import functools
import os
import re
import stat
import tempfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from tb_tpu_profile.model import limits
from tb_tpu_profile.model.errors import NotFoundError, ProfileError, StorageError
from tb_tpu_profile.model.patterns import regex

# Two letters at least, so that a Windows drive is not taken for a scheme.
_SCHEME = regex(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_EXTRAS = {"gs": "gcs", "gcs": "gcs", "s3": "s3", "s3a": "s3"}
_ANSWER_SECONDS = 30
_MOUNTS = "/proc/self/mountinfo"
_ENCODED = ":encoded"
_VERSION_KEYS = ("generation", "ETag", "etag", "mtime", "LastModified", "updated", "created")


class Identity(NamedTuple):
    size: int
    version: str  # changes whenever the bytes may have
    modified: float


def is_remote(url: str) -> bool:
    return "://" in url and _SCHEME.match(url) is not None


def normalise(url: str | os.PathLike[str]) -> str:
    url = os.fspath(url).removeprefix("file://")
    return url.rstrip("/") if is_remote(url) else os.path.abspath(os.path.expanduser(url))


def join(url: str, *names: str) -> str:
    """The names are relative. `os.path.join` would take a tenth of a listing's time."""
    separator = "/" if is_remote(url) else os.sep
    return separator.join((url.removesuffix(separator), *names)) if names else url


def split(url: str) -> tuple[str, str]:
    """The folder and the last name. The top of a bucket is its own folder."""
    if not is_remote(url):
        return os.path.split(url)
    folder, _, name = url.rpartition("/")
    return (url, "") if folder.endswith(":/") else (folder, name)


def resolve(url: str | os.PathLike[str]) -> tuple[Any, str]:
    """The fsspec file system of `url`, and the path within it."""
    import fsspec

    url = normalise(url)
    match = _SCHEME.match(url)
    if match is None:
        return fsspec.filesystem("file"), url.replace(os.sep, "/")
    scheme = match[1].lower()
    try:
        with translated_errors(url):
            filesystem = fsspec.filesystem(scheme)
    except StorageError as error:
        if isinstance(error.__cause__, ImportError) and scheme in _EXTRAS:
            remedy = f"pip install 'tb-tpu-profile[{_EXTRAS[scheme]}]'"
            raise ProfileError(f"{url}: {scheme}:// needs an extra package: {remedy}") from error
        raise
    if scheme in _EXTRAS:
        return filesystem, url[match.end() :]  # gcsfs would take "#" and "?" for URL syntax
    return filesystem, filesystem._strip_protocol(url)


@contextlib.contextmanager
def translated_errors(url: str) -> Iterator[None]:
    try:
        yield
    except (ProfileError, MemoryError):
        raise
    except (FileNotFoundError, NotADirectoryError) as error:
        raise NotFoundError(f"{url} does not exist.") from error
    except Exception as error:  # each back end raises its own client library's errors
        if not is_remote(url) and not isinstance(error, OSError | ValueError):
            raise
        detail = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if isinstance(error, PermissionError) or re.search(r"Forbidden|\b40[13]\b", detail):
            advice = " Check your credentials." if is_remote(url) else ""
            raise StorageError(f"Access to {url} was denied ({detail}).{advice}") from error
        raise StorageError(f"{url} could not be read: {detail}") from error


@functools.cache
def _is_fuse(device: int) -> bool:
    with contextlib.suppress(OSError), open(_MOUNTS, "rb") as mounts:
        number = f"{os.major(device)}:{os.minor(device)}".encode()
        kinds = (line.partition(b" - ")[2] for line in mounts if line.split()[2] == number)
        return next(kinds, b"").startswith(b"fuse")
    return False


def local_identity(status: os.stat_result) -> Identity:
    version = str(status.st_mtime_ns)
    # These catch a replacement that kept the size and modification time. But gcsfuse and its kin
    # make them up, and change them while the file stays the same.
    if not _is_fuse(status.st_dev):
        version += f":{status.st_ctime_ns}:{status.st_ino}"
    return Identity(status.st_size, version, status.st_mtime)


def remote_identity(info: dict[str, Any]) -> Identity:
    # The best one only: a listing and a lookup may give one time with different precision.
    version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), "")
    version += _ENCODED if info.get("contentEncoding", "identity") not in ("identity", "") else ""
    modified = info.get("mtime") or info.get("LastModified") or info.get("created") or 0
    seconds = modified.timestamp() if hasattr(modified, "timestamp") else modified
    return Identity(info["size"] or 0, version, seconds if isinstance(seconds, int | float) else 0)


def identify(url: str) -> Identity | None:
    """None for a folder."""
    with translated_errors(url):
        if not is_remote(url):
            status = os.stat(url)
            if not stat.S_ISDIR(status.st_mode) and not stat.S_ISREG(status.st_mode):
                raise ProfileError(f"{url} is neither a file nor a folder.")
            return None if stat.S_ISDIR(status.st_mode) else local_identity(status)
        filesystem, path = resolve(url)
        filesystem.invalidate_cache()
        # Left to their own retries, the libraries wait for over five minutes.
        limit = {"timeout": _ANSWER_SECONDS} if filesystem.async_impl else {}
        info = filesystem.info(path, **limit)
        return None if info["type"] == "directory" else remote_identity(info)


def is_encoded(version: str) -> bool:
    """Such an object arrives unpacked, so its listed size and its ranges mean nothing."""
    return version.endswith(_ENCODED)


def open_file(url: str, size: int, version: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    if not is_remote(url):
        return open(url, "rb")
    filesystem, path = resolve(url)
    if is_encoded(version):
        return _downloaded(filesystem, path, size)
    return filesystem.open(path, "rb", block_size=64 << 20, cache_type="readahead")


@contextlib.contextmanager
def _downloaded(filesystem: Any, path: str, size: int) -> Iterator[IO[bytes]]:
    from fsspec.callbacks import Callback

    within_limit = Callback(hooks={"limit": lambda _, done: limits.check_unpacked_size(done, size)})
    with tempfile.TemporaryDirectory() as folder:
        target = os.path.join(folder, "download")
        # Given headers, gcsfs asks for the object in one piece, not range by range.
        filesystem.get_file(path, target, callback=within_limit, headers={})
        with open(target, "rb") as file:
            yield file


def read_range(url: str, start: int, length: int) -> bytes:
    with translated_errors(url):
        if is_remote(url):
            filesystem, path = resolve(url)
            return filesystem.cat_file(path, start=start, end=start + length)
        with open(url, "rb", buffering=0) as file:
            file.seek(start)
            return file.read(length)
