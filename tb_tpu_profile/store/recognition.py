"""Deciding each file's format: by its name where that settles it, else by its first bytes."""

import functools
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tb_tpu_profile.model.errors import ProfileError
from tb_tpu_profile.readers import formats
from tb_tpu_profile.readers.formats import HEAD_BYTES, Format
from tb_tpu_profile.store import filesystems
from tb_tpu_profile.store.filesystems import Identity
from tb_tpu_profile.store.folders import Folder
from tb_tpu_profile.store.run_files import ProfileFile
from tb_tpu_profile.store.unpacking import unpack_head

_XPROF_CACHE = re.compile(
    r".*\.SSTABLE|ALL_HOSTS\..*\.pb|NO_MODULE\.hlo_proto\.pb|cache_version\.txt"
    r"|\.cached_tools\.json|.*\.events\.parquet"
)
_NEVER_PROFILES = re.compile(
    r".*\.(profile-empty|metadata|py|md|png|jpe?g|csv|html|ya?ml|npy|npz|index|tmp|part|crc)"
    r"|\.DS_Store|\._.*"
)
_MIGHT_BE_PROFILE = (".pb", ".gz", ".xz", ".xplane", ".xspace")
_LONGEST_LOG = 256 << 20
# Looking inside a remote file costs a request.
MOST_REMOTE_LOOKS = 64


class Recognised(NamedTuple):
    file: ProfileFile
    prefix: str  # the part of its name before the format's suffix
    modified: float


Skip = Callable[[str, str], None]  # a file's path, and why it is left out


class Recogniser:
    """One listing's worth of decisions."""

    def __init__(self, skip: Skip | None = None) -> None:
        self._skip = skip or (lambda path, why: None)
        self._remote_looks = 0

    def recognise(self, folder: Folder, expects_profiles: bool) -> list[Recognised]:
        """`expects_profiles` is for folders where any file, whatever its name, may be one."""
        named = {name: formats.by_file_name(name) for name in folder.files}
        has_tracer = any(m and m[0].name.startswith("tracer_") and not m[0].needs_sniff
                         for m in named.values())  # fmt: skip
        found: list[Recognised] = []
        doubtful: list[tuple[str, Format | None, Identity]] = []
        for name, match in sorted(named.items()):
            format = match and match[0]
            if format is None and not (expects_profiles or has_tracer or _might_be_profile(name)):
                self._skip(filesystems.join(folder.path, name), "Its name is no profile's.")
            elif why := _why_ignored(name):
                self._skip(filesystems.join(folder.path, name), why)
            elif identity := self._identity(folder, name):
                if match and not match[0].needs_sniff:
                    found.append(_recognised(folder, name, identity, *match))
                elif self._may_look(folder, name):
                    doubtful.append((name, format, identity))

        def look(item: tuple[str, Format | None, Identity]) -> Recognised | None:
            return self._look(folder, *item, expects_profiles, has_tracer)

        if len(doubtful) > 1 and filesystems.is_remote(folder.path):
            with ThreadPoolExecutor(16) as pool:
                return [*found, *filter(None, pool.map(look, doubtful))]
        return [*found, *filter(None, map(look, doubtful))]

    def _identity(self, folder: Folder, name: str) -> Identity | None:
        try:
            return folder.identity(name)
        except OSError as error:
            self._skip(filesystems.join(folder.path, name), f"It cannot be read: {error.strerror}.")
            return None

    def _may_look(self, folder: Folder, name: str) -> bool:
        self._remote_looks += filesystems.is_remote(folder.path)
        if self._remote_looks <= MOST_REMOTE_LOOKS:
            return True
        why = f"Only {MOST_REMOTE_LOOKS} remote files are told by content; open it by its path."
        self._skip(filesystems.join(folder.path, name), why)
        return False

    def _look(
        self,
        folder: Folder,
        name: str,
        suggested: Format | None,
        identity: Identity,
        expects_profiles: bool,
        has_tracer: bool,
    ) -> Recognised | None:
        path = filesystems.join(folder.path, name)
        is_event_file = suggested is formats.BY_NAME["metrics"]
        try:
            if is_event_file:
                format = _event_file_format(path, identity)
            else:
                only = None if expects_profiles else suggested
                format = content_format(path, identity, only)
                if format is None and has_tracer and _holds_text_report(path, identity):
                    format = formats.BY_NAME["tracer_text"]
        except ProfileError as error:
            self._skip(path, str(error))
            return None
        if format is None:
            why = "It has no PyTorch/XLA metrics." if is_event_file else "It is not a profile."
            self._skip(path, why)
            return None
        if format.name == "chrome":
            format = formats.BY_NAME["chrome_by_content"]
        stem = re.sub(r"(\.(json|pb|txt|bin))?(\.gz|\.xz)?$", "", name)
        return _recognised(folder, name, identity, format, stem)


def _might_be_profile(name: str) -> bool:
    return name.endswith(_MIGHT_BE_PROFILE) and name != "saved_model.pb"


@functools.lru_cache(maxsize=4096)
def _why_ignored(name: str) -> str | None:
    if _XPROF_CACHE.fullmatch(name):
        return "It is one of XProf's cache files."
    return "It is not a profile." if _NEVER_PROFILES.fullmatch(name) else None


def _recognised(
    folder: Folder, name: str, identity: Identity, format: Format, prefix: str
) -> Recognised:
    path = filesystems.join(folder.path, name)
    file = ProfileFile(path, identity.size, identity.version, format.name)
    return Recognised(file, prefix, identity.modified)


@functools.lru_cache(maxsize=50_000)
def content_format(path: str, identity: Identity, only: Format | None = None) -> Format | None:
    if not identity.size:
        return None
    head = unpack_head(filesystems.read_range(path, 0, HEAD_BYTES))
    if only is not None:
        return only if only.reader.looks_like(head) else None
    return formats.by_content(head)


@functools.lru_cache(maxsize=50_000)
def _event_file_format(path: str, identity: Identity) -> Format | None:
    """Metrics may start long after the file does, so its end is looked at too."""
    metrics, tracer = formats.BY_NAME["metrics"], formats.BY_NAME["tracer_events"]
    for start in {0, max(identity.size - HEAD_BYTES, 0)} if identity.size else ():
        fragment = filesystems.read_range(path, start, HEAD_BYTES)
        if metrics.reader.looks_like(fragment):
            return metrics
        if start == 0 and tracer.reader.looks_like(fragment):
            return tracer
    return None


@functools.lru_cache(maxsize=1024)
def _holds_text_report(path: str, identity: Identity) -> bool:
    """A report may stand anywhere in a job's log."""
    marker, step = formats.BY_NAME["tracer_text"].reader.MARKER, 4 << 20
    starts = range(0, min(identity.size, _LONGEST_LOG), step)
    return any(marker in filesystems.read_range(path, s, step + len(marker)) for s in starts)
