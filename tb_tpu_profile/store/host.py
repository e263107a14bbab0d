"""A host as tables and views see it, read from its files only as far as a question needs.

All that is known of a host comes in pieces: what its files hold, an outline of that, and each
summary. A piece is taken from memory, or else from the shelf, or else made and put in both.
"""

import functools
import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from msgspec import Struct

from tb_tpu_profile.model.columns import Ints, no_rows, one_array, pointing_to
from tb_tpu_profile.model.contents import CHANGED, Contents, Facts, Notice
from tb_tpu_profile.model.errors import DamagedError, ProfileError, StorageError
from tb_tpu_profile.model.memo import Memo
from tb_tpu_profile.model.profile import Summary, whole_run_summaries
from tb_tpu_profile.model.recording import Recording, Wanted
from tb_tpu_profile.model.schemas.ops import OP_TEXT
from tb_tpu_profile.store import shelf
from tb_tpu_profile.store.cache import Cache, NoCache
from tb_tpu_profile.store.head_start import HeadStart
from tb_tpu_profile.store.progress import Progress
from tb_tpu_profile.store.reading import EVENTS_FILE, MODULES, HostReader, Scanned, file_at
from tb_tpu_profile.store.residency import RESIDENTS, Holding, Residents, Run
from tb_tpu_profile.store.run_files import HostFiles, ProfileFile
from tb_tpu_profile.store.sources import Sources

if TYPE_CHECKING:
    from tb_tpu_profile.model.hlo.module import HloModule

_FILES, _OUTLINE = "(files)", "(outline)"
_EVENTS_GROWTH = 2  # nesting, links and indexes grow beside a host's own tables
_SHARERS = 8  # about how many pieces an answer needs, all of which must be kept to spare a read
_MUCH_TEXT_BYTES = 32 << 20
# What a summary raises on damaged HLO, or on data that its author did not foresee.
_FAILURES = (
    ProfileError,
    ArithmeticError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    pa.ArrowException,
)


class Summarised(Struct, frozen=True):
    """All that whole-run views need of a host."""

    pack: bytes
    lasting: bool


class StoredHost:
    """Implements `model.profile.Host`.

    `hlo` holds the run's loose HLO files, which stand in for modules that this host lacks. A host
    without `residents` is read once and dropped, so nothing of it is counted or kept.
    """

    def __init__(
        self,
        files: HostFiles,
        cache: Cache,
        progress: Progress,
        hlo: "StoredHost | None" = None,
        residents: Residents | None = RESIDENTS,
    ) -> None:
        self.files = files
        self.name = files.name
        self.index = 0
        self.lasting = True  # False once a read failed in a way that another try could mend
        self.hlo = hlo
        self.run: Run | None = None
        self._residents = residents
        self._shelf = shelf.Shelf(cache, (files, hlo and hlo.files))
        self._sources = Sources(cache, progress)
        self._always = Memo()
        self.unload()

    def take_up(self, head_start: HeadStart) -> None:
        self._sources.head_start = head_start
        if head_start.is_begun:
            self._shelf.gather()

    def save_gathered(self) -> None:
        self._shelf.hurry()

    def unload(self) -> None:
        self.memo = Memo()
        self._holding: Holding = "tables"
        self._held_bytes = 0
        self._unsaved_seconds = 0.0  # of reading, which any piece that is not kept would cost again
        self._scanned: Scanned = {}
        self._sources.forget()
        self._shelf.hurry()

    def finish_saving(self) -> None:
        self._shelf.finish_saving()

    @property
    def outline(self) -> Contents:
        """Facts, notices, and which modules and tables the files hold. Small, and always kept."""
        return self._always.get(_OUTLINE, lambda: self._find(_OUTLINE, self._make_outline))

    @property
    def facts(self) -> Facts:
        return self.outline.facts

    @property
    def notices(self) -> list[Notice]:
        return self.outline.notices

    @functools.cached_property
    def _table_names(self) -> set[str]:
        return set(self.outline.tables["tables"]["name"].to_pylist())

    @property
    def has_data(self) -> bool:
        return bool(self._table_names or self.facts.reported)

    @functools.cached_property
    def modules(self) -> dict[str, dict[str, Any]]:
        """Where each of its own modules lies. The first file to hold a name wins."""
        return {row["name"]: row for row in reversed(self.outline.tables["hlo"].to_pylist())}

    @functools.cached_property
    def module_names(self) -> dict[int, str]:
        rows = self.modules.values()
        own = {row["program_id"]: row["name"] for row in rows if row["program_id"] is not None}
        return (self.hlo.module_names if self.hlo else {}) | own

    @property
    def recording(self) -> Recording | None:
        if "events" not in self._table_names or EVENTS_FILE not in (found := self._read()).tables:
            return None

        def make() -> Recording:
            file = file_at(self.files, found.tables[EVENTS_FILE].to_pylist()[0])
            decode = functools.partial(_arguments, self._sources, file, found)
            return Recording(found.tables, decode)

        return self.memo.get(Recording, make)

    def module(self, name: str) -> "HloModule | None":
        if name not in self.modules:
            return self.hlo.module(name) if self.hlo else None
        module = self.memo.get(("module", name), lambda: self._parse_module(name))
        self._hold(0)
        return module

    def ready_made(self, name: str) -> pa.Table | None:
        table = self._read().tables.get(name) if name in self._table_names else None
        return table if table is not None and table.num_rows else None

    def table(self, summary: Summary) -> pa.Table:
        def compute() -> Contents:
            if (ready := self.ready_made(summary.name)) is not None:
                return Contents({"table": ready})
            table = summary.compute(self)
            is_kept = self._residents and self.lasting
            return Contents({"table": self._without_op_text(table) if is_kept else table})

        def load() -> pa.Table:
            if self._shelf.summarised.get(summary.name) is False:
                return no_rows(summary.schema)
            contents = self._find(summary.name, compute)
            self._hold(shelf.size_of(contents) if self._residents else 0)
            return self._with_op_text(contents.tables["table"], summary.schema)

        return self.memo.get(summary.name, load)

    def _op_text(self) -> pa.Array:
        kinds = self._read().tables.get("kinds")
        if kinds is None or not self.lasting:
            raise ProfileError(f"The files of {self.name} could not be read again. Reload.")
        return one_array(kinds["long_name"])

    def _without_op_text(self, table: pa.Table) -> pa.Table:
        """Much text is counted and cached once, with the events. A summary keeps its rows there."""
        for at, column in enumerate(table.columns):
            if column.type == OP_TEXT and column.get_total_buffer_size() >= _MUCH_TEXT_BYTES:
                own = one_array(column)
                if own.dictionary.buffers()[2].address == self._op_text().buffers()[2].address:
                    table = table.set_column(at, table.field(at).name, own.indices)
        return table

    def _with_op_text(self, table: pa.Table, schema: pa.Schema) -> pa.Table:
        for at, field in enumerate(table.schema):
            if field.type == OP_TEXT.index_type and field.with_type(OP_TEXT) in schema:
                texts = pointing_to(self._op_text(), one_array(table[at]))
                table = table.set_column(at, field.name, texts)
        return table

    @property
    def is_summarised(self) -> bool:
        return bool(self._shelf.summarised)

    def take(self, done: Summarised, hold: bool = False) -> None:
        """Keeps what `summarise` worked out, wherever it ran."""
        self.lasting &= done.lasting
        self._shelf.put_summary(done.pack, self.lasting, hold)

    def _find(self, name: str, make: Callable[[], Contents]) -> Contents:
        contents = self._shelf.get(name)
        if contents is None and self._shelf.summarised.get(name):
            self._always.get(Summarised, self._summarise_again)
            contents = self._shelf.get(name)
        if contents is None:
            began, contents = time.monotonic(), make()
            took = time.monotonic() - began
            if not self._shelf.is_worth_keeping(contents, took + self._unsaved_seconds / _SHARERS):
                self._unsaved_seconds += took if name == _FILES else 0
            elif self.lasting and self._residents:
                self._shelf.put(name, contents)
        return contents

    def _summarise_again(self) -> None:
        """The cache lost it, and may again, so this one stays in memory."""
        self.take(summarise(self.files, self.hlo.files if self.hlo else None), hold=True)

    def _hold(self, more_bytes: int, holding: Holding = "tables") -> None:
        self._held_bytes += more_bytes
        if holding == "events" or self._holding == "tables":
            self._holding = holding
        if self._residents:
            self._residents.used(self, self._holding, self._held_bytes)

    def _read(self) -> Contents:
        def read() -> Contents:
            reader = HostReader(self._sources)
            contents = reader.read(self.files)
            self.lasting &= reader.lasting
            self._scanned = reader.scanned
            return contents

        def load() -> Contents:
            if self._residents and (traces := [f.size for f in self.files.files if f.format.rank]):
                self._residents.used(self, "events", traces[0] * _EVENTS_GROWTH)  # makes room first
            found = self._find(_FILES, read) if self.files.files else Contents()
            holding: Holding = "events" if "events" in found.tables else "files"
            self._hold(shelf.size_of(found) * _EVENTS_GROWTH, holding)
            return found

        contents = self.memo.get(_FILES, load)
        self._hold(0)
        return contents

    def _make_outline(self) -> Contents:
        found = self._read()
        names = pa.table({"name": pa.array(sorted(found.tables), pa.string())})
        tables = {"hlo": found.tables.get("hlo", no_rows(MODULES)), "tables": names}
        return Contents(tables, found.facts, found.notices)

    def _parse_module(self, name: str) -> "HloModule":
        where = self.modules[name]
        file = file_at(self.files, where)
        try:
            if finish := self._scanned.pop((where["file"], where["offset"]), None):
                with self._sources.reopen(*file.beside) as beside:
                    module = finish(name, *beside)
            else:
                with self._sources.reopen(*file.beside, file) as (*beside, source):
                    part = source.part(where["offset"], where["length"])
                    module = self._sources.head_start.module(file, where["offset"], part, name)
                    module = module or file.format.reader.module_in(part, name, *beside)
        except StorageError as error:
            if any(notice.code == CHANGED for notice in self.notices):  # so views may go on
                raise ProfileError(str(error)) from error
            raise
        except DamagedError as error:
            message = f"The module {name} in {file.path} cannot be read: {error}"
            raise ProfileError(message) from error
        if file.earlier:
            module.read_earlier = functools.partial(_earlier, self._sources, file.earlier, name)
        self._hold(module.nbytes, "files")
        return module


def _earlier(sources: Sources, file: ProfileFile, name: str) -> "HloModule | None":
    """It only adds names, so nothing fails for want of it."""
    try:
        with sources.reopen(file) as (source,):
            return file.format.reader.module_in(source, name)
    except (DamagedError, ProfileError, OSError):
        return None


def _arguments(
    sources: Sources, file: ProfileFile, contents: Contents, rows: Ints, wanted: Wanted
) -> pa.Table:
    with sources.reopen(*file.beside, file) as (*beside, source):
        return file.format.reader.arguments(source, contents, rows, wanted, *beside)


@functools.lru_cache(maxsize=1)
def _loose_hlo(files: HostFiles) -> StoredHost:
    return StoredHost(files, Cache(), Progress())


def summarise(files: HostFiles, hlo: HostFiles | None) -> Summarised:
    """A host's files in, its outline and summaries out, and no events left behind.

    It runs unchanged in a thread, a helper process or a Dask worker. It caches nothing, since a
    pod's events and downloads would push out its own summaries.
    """
    loose = _loose_hlo(hlo) if hlo and hlo.files else None
    host = StoredHost(files, NoCache(), Progress(), loose, residents=None)
    try:
        pieces: dict[str, Contents | None] = {_OUTLINE: host.outline}
        for summary in whole_run_summaries():
            try:
                table = host.table(summary)
                pieces[summary.name] = Contents({"table": table}) if table.num_rows else None
            except _FAILURES:  # the view that needs it tries again, and reports the failure
                logging.getLogger(__name__).debug("%s failed", summary.name, exc_info=True)
        return Summarised(shelf.pack(pieces), host.lasting)
    finally:
        host.unload()
