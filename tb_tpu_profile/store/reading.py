"""Reading one host's files: which to read, what to fall back on, and what to say about it."""

import copy
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa

from tb_tpu_profile.model.columns import table_of_rows
from tb_tpu_profile.model.contents import CHANGED, UNREADABLE, Contents, Facts, Notice
from tb_tpu_profile.model.errors import DamagedError, ProfileError, StorageError
from tb_tpu_profile.model.schemas.recorded import HLO_LOCATIONS
from tb_tpu_profile.model.text import encodable
from tb_tpu_profile.readers import formats
from tb_tpu_profile.readers.unreadable import foreign
from tb_tpu_profile.store.copies import FileSource
from tb_tpu_profile.store.run_files import HostFiles, ProfileFile
from tb_tpu_profile.store.sources import Sources, has_changed

EVENTS_FILE = "(file)"  # a table whose one row says where the events came from
_PLACE = pa.schema([("file", pa.int64()), ("format", pa.string())])
MODULES = pa.schema([*HLO_LOCATIONS, *_PLACE])
_PARTIAL = ("truncated", "damaged")
_SCANS_KEPT_BYTES = 256 << 20  # of text, whose columns take a fraction of that

Scanned = dict[tuple[int, int], Callable[..., Any]]  # `Contents.scanned`, by file and offset


def file_at(host: HostFiles, place: dict[str, Any]) -> ProfileFile:
    return host.files[place["file"]]._replace(format_name=place["format"])


class _Part(NamedTuple):
    number: int
    file: ProfileFile  # with the format that it turned out to have
    contents: Contents


class HostReader:
    def __init__(self, sources: Sources) -> None:
        self.lasting = True  # False if another try could give more
        self.scanned: Scanned = {}
        self._room_for_scans = _SCANS_KEPT_BYTES
        self._sources = sources
        self._notices: list[Notice] = []

    def read(self, host: HostFiles) -> Contents:
        events = self._read_richest(host.files)
        parts = [events] if events else []
        rank = events.file.format.rank if events else 0
        for number, file in enumerate(host.files):
            is_read = not file.format.rank and not 0 < file.format.spare_from <= rank
            if is_read and (part := self._try(number, file)):
                parts.append(part)
        for part in parts:
            self._note(part.file, part.contents.notices)
        facts = _merge_facts([part.contents.facts for part in parts])
        if facts.wall_ns is None and host.wall_ns is not None:
            facts.wall_ns = host.wall_ns + facts.origin_ns
        return Contents(_merge_tables(parts), facts, self._notices)

    def _note(self, file: ProfileFile, notices: list[Notice]) -> None:
        path = encodable(file.path)
        self._notices += [Notice(n.code, encodable(n.message), n.count, path) for n in notices]

    def _read_richest(self, files: tuple[ProfileFile, ...]) -> _Part | None:
        """Those with a rank come first, and hold the same events. Stops at one that is whole."""
        tried = []
        for number, file in enumerate(files):
            if file.format.rank and (part := self._try(number, file)):
                tried.append(part)
                if _named_events(part) and not _partial_notices(part.contents):
                    break
        best = max(tried, key=_named_events, default=None)
        if best and best.number:
            for part in tried:
                if part.number < best.number:
                    self._note(part.file, _partial_notices(part.contents))
            caveat = getattr(best.file.format.reader, "AS_FALLBACK", "")
            message = f"{best.file.name} is shown in place of {files[0].name}. {caveat}"
            self._note(files[0], [Notice("fallback", message.strip())])
        return best

    def _try(self, number: int, file: ProfileFile) -> _Part | None:
        try:
            return self._keeping_scans(_Part(number, *self._read(file)))
        except DamagedError as error:
            message = f"{file.name} cannot be read: {str(error).rstrip('.')}."
        except ProfileError as error:
            message, self.lasting = str(error), False
        except MemoryError:
            message, self.lasting = f"Memory ran out while reading {file.name}.", False
        finally:
            if has_changed(file):
                self.lasting = False
                changed = f"{file.name} changed while it was read. Reload to see it as it is now."
                self._note(file, [Notice(CHANGED, changed)])
        self._note(file, [Notice(UNREADABLE, message)])
        return None

    def _keeping_scans(self, part: _Part) -> _Part:
        lengths = part.contents.tables["hlo"]["length"].to_pylist() if part.contents.scanned else []
        if sum(lengths) <= self._room_for_scans:
            self._room_for_scans -= sum(lengths)
            self.scanned |= {(part.number, at): each for at, each in part.contents.scanned.items()}
        part.contents.scanned = {}
        return part

    def _read(self, file: ProfileFile) -> tuple[ProfileFile, Contents]:
        *beside, source = map(self._sources.open, (*file.beside, file))
        progress = self._sources.progress
        try:
            with progress.task(f"Reading {file.name}", source.size) as source.on_progress:
                begun = self._sources.head_start.contents(file, source)
                actual, contents = (file, begun) if begun else _parse(file, source, beside)
        except OSError as error:
            raise StorageError(f"{file.path} could not be read: {error}") from error
        if source.cut_short and not _partial_notices(contents):
            message = f"Only the start of the file is shown: {source.cut_short}."
            contents.notices.append(Notice("truncated", message))
        return actual, contents


def _parse(
    file: ProfileFile, source: FileSource, beside: list[FileSource]
) -> tuple[ProfileFile, Contents]:
    """Where the name misleads, the content decides."""
    head = source.read(0, formats.HEAD_BYTES)
    if not (why := foreign.why_unopened(head)):
        try:
            return file, file.format.reader.read(source, *beside)
        except DamagedError:
            actual = formats.by_content(head)
            if actual and actual.reader is not file.format.reader:
                return file._replace(format_name=actual.name, beside=()), actual.reader.read(source)
            if actual or not (why := foreign.why_unread(head)):
                raise
    raise DamagedError(why[0].lower() + why[1:])


def _partial_notices(contents: Contents) -> list[Notice]:
    return [notice for notice in contents.notices if notice.code in _PARTIAL]


def _named_events(part: _Part) -> int:
    unnamed = sum(n.count for n in part.contents.notices if n.code == "unnamed-events")
    return part.contents.facts.event_count - unnamed


def _merge_tables(parts: list[_Part]) -> dict[str, pa.Table]:
    """A host's files repeat each other, so the first with rows wins. The run's files add up."""
    found: dict[str, list[pa.Table]] = defaultdict(list)
    for number, file, contents in parts:
        place = {"file": number, "format": file.format_name}
        for name, table in contents.tables.items():
            if name == "hlo":
                rows = [row | place for row in table.to_pylist()]
                found[name].append(table_of_rows(MODULES, rows))
            elif file.format.owner != "host" or not any(found[name]):
                found[name] = [*filter(None, found[name]), table]
        if "events" in contents.tables and EVENTS_FILE not in found:
            found[EVENTS_FILE].append(table_of_rows(_PLACE, [place]))
    return {name: pa.concat_tables(tables) for name, tables in found.items()}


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
