"""A run as tables and views see it. An answer from the cache needs neither its hosts nor Arrow."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from tb_tpu_profile.model.contents import UNREADABLE, Notice
from tb_tpu_profile.model.errors import ProfileError, UsageError
from tb_tpu_profile.model.given import Given
from tb_tpu_profile.model.memo import Memo
from tb_tpu_profile.model.profile import Host, Summary
from tb_tpu_profile.model.text import encodable
from tb_tpu_profile.store.background import BackgroundReading
from tb_tpu_profile.store.cache import Cache
from tb_tpu_profile.store.head_start import HeadStart
from tb_tpu_profile.store.progress import Progress
from tb_tpu_profile.store.run_files import HostFiles, RunFiles
from tb_tpu_profile.store.splitting import is_new, split_hosts

if TYPE_CHECKING:
    import pyarrow as pa

    from tb_tpu_profile.model.hlo.module import HloModule
    from tb_tpu_profile.store.host import StoredHost
    from tb_tpu_profile.store.residency import Kept

# The events of this many hosts can stay in memory, so their tables can wait until they are needed.
FEW_HOSTS = 4
_MOST_SELECTIONS = 8
_GROWTH = 3  # from a trace's file to its events and all that is worked out from them
_FARTHEST_NS = 3600 * 10**9  # keeps run times exact in JavaScript


class _Members(Struct, frozen=True):
    hosts: list[StoredHost]
    hlo: StoredHost
    shared: StoredHost


class StoredProfile:
    """Implements `model.profile.Profile`, for one version of a run's files.

    Hosts whose files are the same as in `previous` keep what they have read.
    """

    def __init__(
        self, files: RunFiles, previous: StoredProfile | None = None, scheduler: str | None = None
    ) -> None:
        self.files = files
        self.name = files.name
        self.path = files.path
        self.folder = files.folder
        self.scheduler = scheduler
        self.given = Given()
        self.memo = Memo()
        self.progress: Progress = previous.progress if previous else Progress()
        self.cache: Cache = previous.cache if previous else Cache()
        self.chosen: list[StoredHost] | None = None  # the hosts, unless it has them all
        self.read_so_far: int | None = None  # how many hosts, if this is a glimpse; see `so_far`
        self._whole = self
        self._background = BackgroundReading()
        self._shifts_ps: dict[str, int] = {}
        self._selections: dict[Hashable, StoredProfile] = {}
        self._aligned: list[StoredHost] | None = None
        self._made: list[StoredHost] = []
        self.head_start = HeadStart()
        self._reusable = [host for host in previous._made if host.lasting] if previous else []

    @property
    def _members(self) -> _Members:
        return self._whole.memo.get(_Members, self._whole._make_members)

    def _make_members(self) -> _Members:
        from tb_tpu_profile.store.host import StoredHost

        old, self._reusable = {host.files: host for host in self._reusable}, []

        def host(files: HostFiles, hlo: StoredHost | None = None) -> StoredHost:
            kept = old.get(files)
            if kept is None or kept.hlo is not hlo:
                kept = StoredHost(files, self.cache, self.progress, hlo)
            kept.run = self
            kept.take_up(self.head_start)
            self._made.append(kept)
            return kept

        shared = self.files.shared
        hlo = host(HostFiles("hlo", tuple(f for f in shared if f.format.owner == "modules")))
        others = host(HostFiles("", tuple(f for f in shared if f.format.owner != "modules")), hlo)
        listed = self.files.host_files
        is_read_here = len(listed) <= FEW_HOSTS and not self.scheduler
        parted = split_hosts(listed, self.cache, self.progress, is_read_here)
        hosts = [host(files, hlo) for files in parted]
        for index, each in enumerate(hosts):
            each.index = index
        return _Members(hosts, hlo, others)

    @property
    def all_hosts(self) -> list[StoredHost]:
        return self._members.hosts

    @property
    def host_names(self) -> list[str]:
        return [host.name for host in self.all_hosts]

    @property
    def hosts(self) -> list[StoredHost]:
        return self.all_hosts if self.chosen is None else self.chosen

    @property
    def hlo(self) -> StoredHost:
        return self._members.hlo

    @property
    def shared(self) -> StoredHost:
        return self._members.shared

    @property
    def _parts(self) -> list[StoredHost]:
        return [*self.hosts, self.hlo, self.shared]

    @property
    def has_data(self) -> bool:
        return any(host.has_data for host in self._parts)

    @property
    def lasting(self) -> bool:
        """False once a read failed in a way that another try could mend."""
        return all(host.lasting for host in self._made)

    @property
    def whole(self) -> StoredProfile:
        """With all of its hosts and no facts. It stands for every selection in `RESIDENTS`."""
        return self._whole

    @property
    def likely_bytes(self) -> int:
        """A guess at the memory that looking into it takes."""
        hosts = self.files.host_files[:FEW_HOSTS]
        return _GROWTH * sum(max((file.size for file in host.files), default=0) for host in hosts)

    def forget(self, kept: Kept | None = None, unused_since: float = math.inf) -> bool:
        """Drops results, but for those whose keys are `kept`. Returns whether any went."""

        def stays(key: Hashable) -> bool:
            return key is _Members or bool(kept and kept(key))

        memos = [each.memo for each in (self, *self._selections.values())]
        return sum(memo.forget(stays, unused_since) for memo in memos) > 0

    def unload(self, kept: Kept | None = None) -> None:
        self.forget(kept)
        for host in self._made:
            host.unload()
            host.finish_saving()

    def select(self, names: Iterable[str]) -> StoredProfile:
        """The same run with only these hosts, or all of them if none is named."""
        wanted = set(map(encodable, names))
        if unknown := wanted - set(self.host_names):
            known = ", ".join(self.host_names[:8]) or "none"
            raise UsageError(f"The run has no host {min(unknown)!r}. Its hosts: {known}.")
        is_all = len(wanted) in (0, len(self.all_hosts))
        return self._selection(() if is_all else tuple(sorted(wanted)), {}, self.given)

    def shifted(self, name: str, by_ps: int) -> StoredProfile:
        """The same hosts with one moved in time, to make up for an error of its clock."""
        if name not in [host.name for host in self.hosts] or abs(by_ps) > _FARTHEST_NS * 2000:
            raise UsageError("A shift must move one of the chosen hosts, by two hours at most.")
        return self._varied({name: by_ps}, self.given)

    def told(self, given: Given) -> StoredProfile:
        """The same hosts with these facts. What they have read is shared."""
        return self if given == self.given else self._varied(self._shifts_ps, given)

    def _varied(self, shifts_ps: dict[str, int], given: Given) -> StoredProfile:
        if self.read_so_far is None:
            names = tuple(sorted(host.name for host in self.chosen or ()))
            return self._selection(names, shifts_ps, given)
        varied = copy.copy(self)
        varied.memo, varied._shifts_ps, varied.given = Memo(), shifts_ps, given
        return varied

    def _selection(
        self, names: tuple[str, ...], shifts_ps: dict[str, int], given: Given
    ) -> StoredProfile:
        """No names means all hosts."""
        whole, key = self._whole, (names, given, *shifts_ps.items())
        selection = whole if key == ((), whole.given) else whole._selections.get(key)
        if selection is None:
            selection, wanted = copy.copy(whole), set(names)
            if wanted:
                selection.chosen = [host for host in self.all_hosts if host.name in wanted]
            selection.memo, selection._shifts_ps, selection.given = Memo(), shifts_ps, given
            recent = list(whole._selections.items())[1 - _MOST_SELECTIONS :]
            whole._selections = dict([*recent, (key, selection)])
        return selection

    @contextlib.contextmanager
    def begun(self, with_hlo: bool) -> Iterator[None]:
        """For a command that has its libraries still to import. A run that was opened before may
        need no reading at all."""
        listed = self.files.host_files
        if 0 < len(listed) <= FEW_HOSTS and not self.scheduler and is_new(listed, self.cache):
            self.head_start.begin(listed[0].files[0], with_hlo)
        try:
            yield
        finally:
            self.head_start.close()
            for host in self._made:
                host.save_gathered()

    def prepare(self) -> None:
        """Reads the hosts side by side, which is otherwise done one by one on first use."""
        if self.read_so_far is None:
            self.memo.get("prepared", self._read_hosts)

    def so_far(self) -> StoredProfile:
        """This profile or, while a pod is being read, a glimpse of it: the hosts that are done.

        A few hosts that were asked for by name are all in it, and are read when needed.
        """
        whole = self._whole
        if len(whole.hosts) <= FEW_HOSTS:
            return self
        done = whole._background.hosts_done(whole.hosts, whole.prepare)
        if done is None:
            return self

        def glimpse() -> StoredProfile:
            made, names = copy.copy(self), {host.name for host in done}
            if len(self.hosts) > FEW_HOSTS:
                made.chosen = [host for host in self.hosts if host.name in names] or self.hosts[:1]
            made.memo, made.read_so_far, made._aligned = Memo(), len(done), [*done, *made.hosts]
            return made

        return whole._background.glimpses.get((self, len(done)), glimpse)

    def _read_hosts(self) -> None:
        unread = [host for host in self.hosts if not host.is_summarised]
        if unread and (len(self.hosts) > FEW_HOSTS or self.scheduler):
            from tb_tpu_profile.store.pod_reading import summarise_hosts

            summarise_hosts(unread, self.hlo.files, self.progress, self.scheduler)
        elif unread[1:]:
            from concurrent.futures import ThreadPoolExecutor

            with (
                self.progress.task("Reading hosts", len(unread)) as advance,
                ThreadPoolExecutor(FEW_HOSTS, "host") as pool,
            ):
                for _ in pool.map(lambda host: host.outline, unread):
                    advance(1)

    def check_readable(self) -> None:
        """Raises if every file failed; a run with anything in it opens, with notices."""
        if self.has_data:
            return
        if failures := [notice.message for notice in self.notices if notice.code == UNREADABLE]:
            raise ProfileError(f"In {self.folder}: {' '.join(failures[:3])}")

    @property
    def notices(self) -> list[Notice]:
        notices = [*self.files.notices, *(n for host in self._parts for n in host.notices)]
        if apart := sum(offset is None for offset in self._offsets.values()):
            message = (
                "These hosts have no wall clock, or were recorded over an hour from the others. "
                "They are drawn from time 0, so they do not line up."
            )
            notices.append(Notice("hosts-not-aligned", message, apart, encodable(self.path)))
        return notices

    @property
    def module_names(self) -> list[str]:
        def gather() -> list[str]:
            return sorted({name for host in self._parts for name in host.modules})

        return self.memo.get("module names", gather)

    def module(self, name: str) -> HloModule | None:
        return next((host for host in self.hosts if name in host.modules), self.hlo).module(name)

    def offset_ps(self, host: Host) -> int:
        return (self._offsets.get(host.name) or 0) + self._shifts_ps.get(host.name, 0)

    @property
    def _offsets(self) -> dict[str, int | None]:
        """Over all hosts, so that a time means the same in every selection."""
        owner = self._whole if self.read_so_far is None else self

        def align() -> dict[str, int | None]:
            owner.prepare()
            return _align(owner._aligned or owner.hosts)

        return owner.memo.get("offsets", align)

    def tables(self, summary: Summary) -> Iterator[tuple[Host, pa.Table]]:
        self.prepare()
        return ((host, host.table(summary)) for host in self.hosts)

    def table(self, summary: Summary) -> pa.Table:
        import pyarrow as pa

        schema = summary.schema.insert(0, pa.field("host", pa.string()))
        named = [
            table.add_column(0, "host", pa.repeat(host.name, len(table)))
            for host, table in self.tables(summary)
        ]
        return pa.concat_tables(named) if named else pa.Table.from_batches([], schema)


def _align(hosts: list[StoredHost]) -> dict[str, int | None]:
    if len(hosts) < 2:
        return {}
    walls = {host.name: host.facts.wall_ns for host in hosts if host.facts.event_count}
    known = sorted(wall for wall in walls.values() if wall is not None)
    if not known:  # producers without a wall clock count from one synchronised start
        origins = {host.name: host.facts.origin_ns for host in hosts if host.name in walls}
        walls, known = dict(origins), sorted(origins.values())
    near = [wall for wall in known if abs(wall - known[len(known) // 2]) <= _FARTHEST_NS]
    return {
        name: (wall - near[0]) * 1000 if wall is not None and near[0] <= wall <= near[-1] else None
        for name, wall in walls.items()
    }
