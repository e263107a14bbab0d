"""Reading one host's files: which to read, what to fall back on, and what to say about it."""

import copy
from dataclasses import dataclass, field

import msgspec
import pyarrow as pa

from tb_tpu_profile.model.contents import Contents, Facts, Notice
from tb_tpu_profile.model.errors import DamagedError, ProfileError
from tb_tpu_profile.readers import formats
from tb_tpu_profile.store import filesystems, sources
from tb_tpu_profile.store.cache import Cache
from tb_tpu_profile.store.progress import Progress
from tb_tpu_profile.store.run_files import HostFiles, ProfileFile

UNREADABLE = "unreadable-file"  # the notice for a file that gave nothing
_PARTIAL = ("truncated", "damaged")
_SAVED_AT_ONCE_BYTES = 1 << 20


@dataclass
class HostContents:
    """The files that were used, the one with the events first."""

    parts: list[tuple[ProfileFile, Contents]] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    facts: Facts = field(default_factory=Facts)
    lasting: bool = True  # False if another try could give more

    def tables(self, name: str) -> list[pa.Table]:
        return [contents.tables[name] for _, contents in self.parts if name in contents.tables]


class HostReader:
    def __init__(self, cache: Cache, progress: Progress, keep_index: bool) -> None:
        self._cache = cache
        self._progress = progress
        self._keep_index = keep_index
        self._result = HostContents()

    def read(self, host: HostFiles) -> HostContents:
        result = self._result
        ranked = [file for file in host.files if file.format.event_rank]
        ranked.sort(key=lambda file: (-file.format.event_rank, "perfetto" in file.name))
        if events := self._read_richest(ranked):
            result.parts.append(events)
        from_xplane = events is not None and events[0].format_name == "xplane"
        for file in host.files:
            redundant = from_xplane if file.format.summarises else False
            if file.format.event_rank or redundant or (events and file.format_name == "tracetable"):
                continue
            if part := self._try(file):
                result.parts.append(part)
        for file, contents in result.parts:
            result.notices += [msgspec.structs.replace(n, file=file.path) for n in contents.notices]
        result.facts = _merge_facts([contents.facts for _, contents in result.parts])
        if result.facts.wall_ns is None and host.wall_ns is not None:
            result.facts.wall_ns = host.wall_ns + result.facts.origin_ns
        return result

    def _read_richest(self, files: list[ProfileFile]) -> tuple[ProfileFile, Contents] | None:
        """These files all hold the same events. Stops at the first that is whole."""
        tried = []
        for file in files:
            if part := self._try(file):
                tried.append(part)
                if _named_events(part[1]) and not _partial_notices(part[1]):
                    break
        if not tried:
            return None
        best = max(tried, key=lambda part: _named_events(part[1]))
        if best[0].path != files[0].path:
            for file, contents in tried[: tried.index(best)]:
                notices = _partial_notices(contents)
                self._result.notices += [
                    msgspec.structs.replace(n, file=file.path) for n in notices
                ]
            message = (
                f"{best[0].name} is shown in place of {files[0].name}. It has no HLO or hardware "
                "peaks, and the profiler may have cut it at a million events."
            )
            self._result.notices.append(Notice("fallback", message, file=files[0].path))
        return best

    def _try(self, file: ProfileFile) -> tuple[ProfileFile, Contents] | None:
        try:
            return self._read(file)
        except DamagedError as error:
            message = f"{file.name} cannot be read: {str(error).rstrip('.')}."
        except ProfileError as error:
            message, self._result.lasting = str(error), False
        except MemoryError:
            message, self._result.lasting = f"Memory ran out while reading {file.name}.", False
        self._result.notices.append(Notice(UNREADABLE, message, file=file.path))
        return None

    def _read(self, file: ProfileFile) -> tuple[ProfileFile, Contents]:
        key = self._cache.key("contents", file)
        if kept := self._cache.get(key):
            return file, kept
        source = sources.open_source(file, self._cache, self._progress)
        try:
            with self._progress.task(f"Reading {file.name}", source.size) as source.on_progress:
                actual, contents = _parse(file, source)
        except OSError as error:
            raise filesystems.StorageError(f"{file.path} could not be read: {error}") from error
        finally:
            source.close()
        if source.cut_short and not _partial_notices(contents):
            message = f"Only the start of the file is shown: {source.cut_short}."
            contents.notices.append(Notice("truncated", message))
        if not filesystems.is_remote(file.path) and sources.has_changed(file):
            self._result.lasting = False
            message = "The file changed while it was read. Reload to see the rest."
            contents.notices.append(Notice("still-changing", message))
        elif actual == file and self._keep_index:
            large = source.size > _SAVED_AT_ONCE_BYTES
            (self._cache.put_later if large else self._cache.put)(key, contents)
        return actual, contents


def _parse(file: ProfileFile, source: sources.FileSource) -> tuple[ProfileFile, Contents]:
    """Where the name misleads, the content decides."""
    try:
        return file, file.format.reader.read(source)
    except DamagedError:
        actual = formats.by_content(source.read(0, formats.HEAD_BYTES))
        if actual is None or actual.reader is file.format.reader:
            raise
        return file._replace(format_name=actual.name), actual.reader.read(source)


def _partial_notices(contents: Contents) -> list[Notice]:
    return [notice for notice in contents.notices if notice.code in _PARTIAL]


def _named_events(contents: Contents) -> int:
    unnamed = sum(notice.count for notice in contents.notices if notice.code == "unnamed-events")
    return contents.facts.event_count - unnamed


def _merge_facts(all_facts: list[Facts]) -> Facts:
    """The first file to state a fact wins, except that any device outranks "CPU"."""
    merged = copy.copy(all_facts[0]) if all_facts else Facts()
    for facts in all_facts[1:]:
        if merged.hardware == "CPU" and facts.hardware:
            merged.hardware = facts.hardware
        for name in ("hardware", "device_type", "device_count", "hostname", "capture_ns"):
            if getattr(merged, name) is None:
                setattr(merged, name, getattr(facts, name))
        merged.processes = facts.processes | merged.processes
        merged.reported = facts.reported | merged.reported
    return merged
