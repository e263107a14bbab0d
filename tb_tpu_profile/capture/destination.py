"""Writing a run so that it replaces no other, is never seen half-written, and is never lost."""

import contextlib
import os
import posixpath
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from tb_tpu_profile.capture.problems import CaptureError, Problem
from tb_tpu_profile.store.discovery import INCOMPLETE_MARKER as INCOMPLETE
from tb_tpu_profile.store.filesystems import is_remote, normalise, resolve

_CHECK_TIMEOUT_S = 30


class Destination:
    """One run on its way into `<logdir>/plugins/profile`. Creating it proves that it is writable.

    Files gather in `<root>/<session>`, which is also where a server that saves its own profile is
    told to put it. On a disk that is a hidden folder, renamed at the end. A bucket cannot rename,
    so there it is the run's own folder with a marker in it.
    """

    def __init__(self, logdir: str | os.PathLike[str]) -> None:
        url = os.fspath(logdir)
        if not url:
            raise CaptureError(Problem("destination", "There is no log directory to save to."))
        url = normalise(url)
        self._fs, self._base = resolve(url)
        self.is_local = not is_remote(url)
        self.root = posixpath.join(self._base if self.is_local else url, "plugins", "profile")
        self.name = time.strftime("%Y_%m_%d_%H_%M_%S")
        if self.is_local:
            self.session = f".{self.name}.{secrets.token_hex(4)}"
        else:  # a bucket has no way to reserve a name, so the name itself is unique
            self.session = self.name = f"{self.name}_{secrets.token_hex(3)}"
        self._folder = posixpath.join(self._base, "plugins", "profile", self.session)
        self._written: set[str] = set()
        self._rescue: Path | None = None
        self._failure: str | None = None
        self._lock = threading.Lock()
        try:
            with _as_os_error():
                if self.is_local:
                    os.makedirs(self._folder)
                else:
                    # Left to their own retries, the libraries wait for over five minutes.
                    limit = {"timeout": _CHECK_TIMEOUT_S} if self._fs.async_impl else {}
                    self._fs.pipe_file(f"{self._folder}/{INCOMPLETE}", b"capturing\n", **limit)
        except OSError as error:
            message = f"Cannot write to the log directory {url}: {_cause(error)}."
            remedy = "The job was not disturbed. Choose a directory that you may write to."
            raise CaptureError(Problem("destination", message, remedy)) from None

    @property
    def path(self) -> str:
        return normalise(f"{self.root}/{self.name}")

    def write(self, name: str, data: bytes) -> None:
        """Keeps the bytes on this machine if that fails; `publish` then says where."""
        try:
            with _as_os_error():
                self._fs.pipe_file(f"{self._folder}/{name}", data)
            self._written.add(name)
        except OSError as error:
            self._failure = _cause(error)
            self.keep_locally(name, data)
            self.remove(name)

    def write_beside(self, relative_path: str, data: bytes) -> None:
        """A file elsewhere in the log directory. Raises OSError."""
        path = posixpath.join(self._base, relative_path)
        with _as_os_error():
            if self.is_local:
                os.makedirs(os.path.dirname(path), exist_ok=True)
            self._fs.pipe_file(path, data)

    def keep_locally(self, name: str, data: bytes) -> Path:
        try:
            path = self._rescue_folder() / name
            path.write_bytes(data)
        except OSError as error:
            message = f"{name} was lost: it could not be kept in a temporary folder either"
            raise CaptureError(Problem("save-failed", f"{message}: {_cause(error)}.")) from None
        return path

    def files(self) -> list[str]:
        """The names of the files so far that are not empty, whoever wrote them."""
        with contextlib.suppress(OSError), _as_os_error():
            self._fs.invalidate_cache()
            entries = self._fs.ls(self._folder, detail=True)
            names = (posixpath.basename(e["name"]) for e in entries if e["size"] and _is_file(e))
            return sorted(name for name in names if name != INCOMPLETE)
        return []

    def remove(self, name: str) -> None:
        with contextlib.suppress(OSError), _as_os_error():
            self._fs.rm_file(f"{self._folder}/{name}")

    def discard(self) -> None:
        if self.is_local:
            shutil.rmtree(self._folder, ignore_errors=True)
        else:
            for name in [*self.files(), INCOMPLETE]:
                self.remove(name)

    def publish(self) -> str:
        """Makes the run visible, and returns its path."""
        if self._failure is None:
            try:
                with _as_os_error():
                    self._reveal()
            except OSError as error:
                self._failure = _cause(error)
            else:
                return self.path
        raise CaptureError(self._rescue_the_rest())

    def _reveal(self) -> None:
        if not self.is_local:
            self._fs.rm_file(f"{self._folder}/{INCOMPLETE}")
            return
        for number in count(1):
            name = self.name if number == 1 else f"{self.name}_{number}"
            target = Path(self.root, name)
            if os.path.lexists(target):
                continue
            # Fails, rather than replaces, if another capture has just taken the name.
            with contextlib.suppress(FileExistsError):
                _rename_folder(Path(self._folder), target)
                self.name = name
                return

    def _rescue_folder(self) -> Path:
        with self._lock:
            if self._rescue is None:
                self._rescue = Path(tempfile.mkdtemp(prefix=f"tb-tpu-profile-{self.name}-"))
            return self._rescue

    def _rescue_the_rest(self) -> Problem:
        message = f"The profile was recorded, but saving it to {self.root} failed: {self._failure}."
        remedy = "Open it there with `tb-tpu-profile serve`, or copy it into plugins/profile."
        try:
            folder = self._rescue_folder()
            for name in self._written.union(self.files()):
                if not (folder / name).exists():
                    with _as_os_error():
                        self._fs.get_file(f"{self._folder}/{name}", str(folder / name))
        except OSError:
            places = [f"{self.root}/{self.session}", *([str(self._rescue)] if self._rescue else [])]
            return Problem("save-failed", f"{message} Its files are in {' and '.join(places)}.")
        self.discard()
        return Problem("save-failed", f"{message} It is kept in {folder}", remedy)


def _rename_folder(source: Path, target: Path) -> None:
    try:
        source.rename(target)
    except OSError:
        # A mounted bucket can move files but not folders.
        target.mkdir()
        (target / INCOMPLETE).touch()
        for file in source.iterdir():
            shutil.copyfile(file, target / file.name)
        (target / INCOMPLETE).unlink()
        shutil.rmtree(source, ignore_errors=True)


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    """Each storage library has errors of its own, with no common base."""
    try:
        yield
    except TimeoutError as error:  # fsspec's has no message
        raise OSError("it timed out") from error
    except OSError:
        raise
    except Exception as error:
        raise OSError(str(error) or type(error).__name__) from error


def _is_file(entry: dict[str, object]) -> bool:
    return entry["type"] == "file"


def _cause(error: OSError) -> str:
    if isinstance(error, FileNotFoundError) and not error.strerror:
        return "there is no such bucket or folder"
    return (error.strerror or str(error)).rstrip(".")
