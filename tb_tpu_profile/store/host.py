"""A host as analyses see it, read from its files only as far as a question needs."""

import functools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from tb_tpu_profile.model.columns import Ints, no_rows
from tb_tpu_profile.model.contents import HLO_LOCATIONS, Contents, Facts, Notice
from tb_tpu_profile.model.errors import DamagedError, ProfileError
from tb_tpu_profile.model.profile import Memo, Summary
from tb_tpu_profile.model.recording import Recording
from tb_tpu_profile.store import sources
from tb_tpu_profile.store.bundle import Bundle
from tb_tpu_profile.store.cache import Cache
from tb_tpu_profile.store.progress import Progress
from tb_tpu_profile.store.reading import HostContents, HostReader
from tb_tpu_profile.store.residency import RESIDENTS
from tb_tpu_profile.store.run_files import HostFiles, ProfileFile

if TYPE_CHECKING:
    from tb_tpu_profile.model.hlo.module import HloModule

OUTLINE = "outline"
_BUNDLE = "bundle"
_SAVED_AT_ONCE_BYTES = 1 << 20


class Summarised(NamedTuple):
    """All that whole-run views need of a host."""

    bundle: bytes  # its outline and summaries
    lasting: bool


def _size(contents: Contents) -> int:
    return sum(table.get_total_buffer_size() for table in contents.tables.values())


class _Loaded:
    """All that is dropped when a host is unloaded."""

    def __init__(self, contents: HostContents, cache: Cache, progress: Progress) -> None:
        self.contents = contents
        self.size = sum(_size(part) for _, part in contents.parts)
        self.recording = None
        for file, part in contents.parts:
            if "events" in part.tables and self.recording is None:
                decode = functools.partial(_decode_arguments, file, part, cache, progress)
                self.recording = Recording(part.tables, decode)


def _decode_arguments(
    file: ProfileFile, contents: Contents, cache: Cache, progress: Progress, rows: Ints
) -> pa.Table:
    source = sources.reopen_source(file, cache, progress)
    try:
        return file.format.reader.arguments(source, contents, rows)
    finally:
        source.close()


class StoredHost:
    """Implements `model.profile.Host`.

    `hlo` holds the run's loose HLO files, which stand in for modules that this host lacks. A
    `frugal` host, one of very many, keeps its summaries on disk rather than in memory. Without
    `keeps_index`, a host is read once and nothing of it is cached.
    """

    def __init__(
        self,
        files: HostFiles,
        cache: Cache,
        progress: Progress,
        hlo: "StoredHost | None" = None,
        frugal: bool = False,
        keeps_index: bool = True,
    ) -> None:
        self.files = files
        self.name = files.name
        self.index = 0
        self.memo = Memo()
        self.keeps_index = keeps_index
        self.lasting = True
        self._cache = cache
        self._progress = progress
        self._hlo = hlo
        self._frugal = frugal
        self._identity = cache.key(files, hlo and hlo.files)
        self._results = Memo()
        self._kept: dict[str, Contents] = {}
        self._kept_bytes = 0  # of those made since it was loaded
        self._bundle: Bundle | None = None
        self._loaded: _Loaded | None = None
        self._loading = threading.Lock()

    @property
    def facts(self) -> Facts:
        return self.outline.facts

    @property
    def notices(self) -> list[Notice]:
        return self.outline.notices

    @property
    def outline(self) -> Contents:
        """Facts, notices, and which modules and tables the files hold. Small, and always kept."""
        return self._results.get(OUTLINE, lambda: self._stored(OUTLINE, self._make_outline))

    @property
    def has_data(self) -> bool:
        return bool(self.outline.tables["tables"].num_rows or self.facts.reported)

    @functools.cached_property
    def modules(self) -> dict[str, dict[str, Any]]:
        """Where each of its own modules lies. The first file to hold a name wins."""
        return {row["name"]: row for row in reversed(self.outline.tables["hlo"].to_pylist())}

    @functools.cached_property
    def module_names(self) -> dict[int, str]:
        rows = self.modules.values()
        own = {row["program_id"]: row["name"] for row in rows if row["program_id"] is not None}
        return (self._hlo.module_names if self._hlo else {}) | own

    @property
    def recording(self) -> Recording | None:
        return self._load().recording if self._holds("events") else None

    def module(self, name: str) -> "HloModule | None":
        if name not in self.modules:
            return self._hlo.module(name) if self._hlo else None
        return self.memo.get(("module", name), lambda: self._parse_module(name))

    def ready_made(self, name: str) -> pa.Table | None:
        if not self._holds(name):
            return None
        tables = self._load().contents.tables(name)
        if any(file.format.shared for file in self.files.files):
            return pa.concat_tables(tables) if tables else None
        return next((table for table in tables if table.num_rows), None)

    def table(self, summary: Summary) -> pa.Table:
        def compute() -> Contents:
            ready = self.ready_made(summary.name)
            return Contents({"table": summary.compute(self) if ready is None else ready})

        if self._bundle and self._bundle.is_empty(summary.name):
            return no_rows(summary.schema)
        with self._results.get((summary.name, "lock"), threading.Lock):
            return self._stored(summary.name, compute).tables["table"]

    def table_in_passing(self, summary: Summary) -> pa.Table:
        """The same, but events that have to be read for it are neither kept nor cached."""
        name = summary.name
        if self._loaded or (self._bundle and self._bundle.is_empty(name)):
            return self.table(summary)
        if stored := self._recall(name):
            return stored.tables["table"]
        passing = StoredHost(self.files, self._cache, self._progress, self._hlo, keeps_index=False)
        table = passing.table(summary)
        passing.unload()
        self.lasting &= passing.lasting
        self.store(name, Contents({"table": table}))
        return table

    @property
    def is_summarised(self) -> bool:
        return self._find_bundle() is not None

    def _find_bundle(self) -> Bundle | None:
        unknown = self._bundle is None and self.keeps_index
        if unknown and (found := Bundle.in_cache(self._cache, self._key(_BUNDLE))):
            self._bundle = found
        return self._bundle

    def take(self, done: Summarised) -> None:
        """Keeps what was worked out elsewhere."""
        self.lasting &= done.lasting
        if self.lasting:
            self._cache.put(self._key(_BUNDLE), done.bundle)
        if not self.is_summarised:
            self._bundle = Bundle.in_memory(done.bundle)

    def has_stored(self, name: str) -> bool:
        """Whether the outline or summary of this name can be had without reading any file."""
        return name in self._kept or self._on_disk(name)

    def store(self, name: str, contents: Contents) -> None:
        if self.lasting and self.keeps_index:
            if not self._frugal and _size(contents) > _SAVED_AT_ONCE_BYTES:
                self._cache.put_later(self._key(name), contents)
            elif self._cache.put(self._key(name), contents) and self._frugal:
                return
        self._keep(name, contents)

    def _keep(self, name: str, contents: Contents) -> None:
        self._kept[name] = contents
        if self.keeps_index and (loaded := self._loaded):
            self._kept_bytes += _size(contents)
            RESIDENTS.used(self, loaded.size, self._kept_bytes)

    def unload(self) -> None:
        self._loaded, self._kept_bytes = None, 0
        self.memo = Memo()
        self._kept = {name: kept for name, kept in self._kept.items() if not self._on_disk(name)}

    def _on_disk(self, name: str) -> bool:
        return self.keeps_index and self._cache.has(self._key(name))

    def _key(self, name: str) -> str:
        return self._cache.key(self._identity, name)

    def _from_bundle(self, name: str) -> Contents | None:
        bundle = self._find_bundle()
        if bundle is None or name not in bundle or bundle.is_empty(name):
            return None
        if contents := bundle.get(name):
            return contents
        return self._results.get(_BUNDLE, self._summarise_again).get(name)

    def _summarise_again(self) -> Bundle:
        """The cache lost it, and may again, so this one stays in memory."""
        from tb_tpu_profile.store.summarising import summarise

        done = summarise(self.files, self._hlo.files if self._hlo else HostFiles("hlo", ()))
        self.lasting &= done.lasting
        self._bundle = Bundle.in_memory(done.bundle)
        return self._bundle

    def _recall(self, name: str) -> Contents | None:
        if kept := self._kept.get(name):
            return kept
        contents = self._from_bundle(name)
        if contents is None and self.keeps_index:
            contents = self._cache.get(self._key(name))
        if contents is not None and not self._frugal:
            self._keep(name, contents)
        return contents

    def _stored(self, name: str, compute: Callable[[], Contents]) -> Contents:
        contents = self._recall(name)
        if contents is None:
            self.store(name, contents := compute())
        return contents

    def _holds(self, table_name: str) -> bool:
        names = self._results.get("names", self.outline.tables["tables"]["name"].to_pylist)
        return table_name in names

    def _load(self) -> _Loaded:
        with self._loading:
            loaded = self._loaded
            if loaded is None:
                contents = HostReader(self._cache, self._progress, self.keeps_index).read(
                    self.files
                )
                self.lasting &= contents.lasting
                loaded = self._loaded = _Loaded(contents, self._cache, self._progress)
        if self.keeps_index:
            RESIDENTS.used(self, loaded.size, self._kept_bytes)
        return loaded

    def _make_outline(self) -> Contents:
        contents = self._load().contents
        place = {file.path: number for number, file in enumerate(self.files.files)}
        located = HLO_LOCATIONS.append(pa.field("file", pa.int64()))
        located = located.append(pa.field("format", pa.string()))
        modules = [
            {**row, "file": place[file.path], "format": file.format_name}
            for file, part in contents.parts
            for row in (part.tables["hlo"].to_pylist() if "hlo" in part.tables else ())
        ]
        names = sorted({name for _, part in contents.parts for name in part.tables})
        tables = {
            "hlo": pa.Table.from_pylist(modules, located),
            "tables": pa.table({"name": pa.array(names, pa.string())}),
        }
        return Contents(tables, contents.facts, contents.notices)

    def _parse_module(self, name: str) -> "HloModule":
        where = self.modules[name]
        file = self.files.files[where["file"]]._replace(format_name=where["format"])
        source = sources.reopen_source(file, self._cache, self._progress)
        try:
            data = source.read(where["offset"], where["length"])
            return file.format.reader.parse_module(data, name)
        except DamagedError as error:
            raise ProfileError(
                f"The module {name} in {file.path} cannot be read: {error}"
            ) from error
        finally:
            source.close()
