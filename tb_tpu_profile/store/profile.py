"""A run as analyses see it."""

import copy
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import pyarrow as pa

from tb_tpu_profile.model.columns import no_rows
from tb_tpu_profile.model.contents import Notice
from tb_tpu_profile.model.errors import ProfileError, UsageError
from tb_tpu_profile.model.profile import Host, Memo, Summary
from tb_tpu_profile.store.background import BackgroundReading
from tb_tpu_profile.store.cache import Cache
from tb_tpu_profile.store.host import OUTLINE, StoredHost
from tb_tpu_profile.store.progress import Progress
from tb_tpu_profile.store.reading import UNREADABLE
from tb_tpu_profile.store.run_files import HostFiles, RunFiles

if TYPE_CHECKING:
    from tb_tpu_profile.model.hlo.module import HloModule

# Above this many hosts a run is a pod: summarised host by host, with no events kept.
FEW_HOSTS = 4
_MOST_SELECTIONS = 8
_FARTHEST_NS = 3600 * 10**9  # keeps run times exact in JavaScript


class StoredProfile:
    """Implements `model.profile.Profile`, for one version of a run's files.

    Hosts whose files are the same as in `previous` keep what they have read.
    """

    def __init__(
        self, files: RunFiles, previous: "StoredProfile | None" = None, scheduler: str | None = None
    ) -> None:
        self.files = files
        self.name = files.name
        self.path = files.path
        self.folder = files.folder
        self.scheduler = scheduler
        self.memo = Memo()
        self.progress: Progress = previous.progress if previous else Progress()
        self.cache: Cache = previous.cache if previous else Cache()
        self.read_so_far: int | None = None  # how many hosts, if this is a glimpse; see `so_far`
        self._whole = self
        self._background = BackgroundReading()
        self._shifts_ps: dict[str, int] = {}
        self._selections: dict[Hashable, StoredProfile] = {}

        old = {host.files: host for host in previous._parts if host.lasting} if previous else {}
        hlo = tuple(file for file in files.shared if hasattr(file.format.reader, "parse_module"))
        if previous and previous.hlo.files.files != hlo:
            old = {}

        def host(files: HostFiles, hlo: StoredHost | None = None) -> StoredHost:
            frugal = hlo is not None and len(self.files.host_files) > FEW_HOSTS
            return old.get(files) or StoredHost(files, self.cache, self.progress, hlo, frugal)

        self.hlo: StoredHost = host(HostFiles("hlo", hlo))
        others = tuple(file for file in files.shared if file not in set(hlo))
        self.shared: StoredHost = host(HostFiles("", others), self.hlo)
        self.all_hosts: list[StoredHost] = [host(files, self.hlo) for files in files.host_files]
        self.hosts: list[StoredHost] = self.all_hosts
        self._aligned = self.all_hosts
        for index, each in enumerate(self.all_hosts):
            each.index = index

    @property
    def _parts(self) -> list[StoredHost]:
        return [*self.hosts, self.hlo, self.shared]

    @property
    def lasting(self) -> bool:
        """False once a read failed in a way that another try could mend."""
        return all(host.lasting for host in self._parts)

    def select(self, names: Iterable[str]) -> "StoredProfile":
        """The same run with only these hosts, or all of them if none is named."""
        wanted = set(names)
        if unknown := wanted - set(self.files.hosts):
            known = ", ".join(self.files.hosts[:8]) or "none"
            raise UsageError(f"The run has no host {min(unknown)!r}. Its hosts: {known}.")
        if len(wanted) in (0, len(self.all_hosts)):
            return self._whole
        return self._selection(tuple(sorted(wanted)), {})

    def shifted(self, name: str, by_ps: int) -> "StoredProfile":
        """The same hosts with one moved in time, to make up for an error of its clock."""
        names = tuple(sorted(host.name for host in self.hosts))
        if name not in names or abs(by_ps) > _FARTHEST_NS * 2000:
            raise UsageError("A shift must move one of the chosen hosts, by two hours at most.")
        if self.read_so_far is None:
            return self._selection(names, {name: by_ps})
        moved = copy.copy(self)
        moved.memo, moved._shifts_ps = Memo(), {name: by_ps}
        return moved

    def _selection(self, names: tuple[str, ...], shifts_ps: dict[str, int]) -> "StoredProfile":
        whole, key = self._whole, (names, *shifts_ps.items())
        selection = whole._selections.get(key)
        if selection is None:
            selection, wanted = copy.copy(whole), set(names)
            selection.hosts = [host for host in self.all_hosts if host.name in wanted]
            selection.memo, selection._shifts_ps = Memo(), shifts_ps
            recent = list(whole._selections.items())[1 - _MOST_SELECTIONS :]
            whole._selections = dict([*recent, (key, selection)])
        return selection

    def prepare(self) -> None:
        """Reads the hosts side by side, which is otherwise done one by one on first use."""
        if self.read_so_far is None:
            self.memo.get("prepared", self._read_hosts)

    def so_far(self) -> "StoredProfile":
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
                made.hosts = [host for host in self.hosts if host.name in names] or self.hosts[:1]
            made.memo, made.read_so_far, made._aligned = Memo(), len(done), [*done, *made.hosts]
            return made

        return whole._background.glimpses.get((self, len(done)), glimpse)

    def _read_hosts(self) -> None:
        if len(self.hosts) <= FEW_HOSTS and not self.scheduler:
            self._read_outlines()
        elif unread := [host for host in self.hosts if not host.is_summarised]:
            from tb_tpu_profile.store.pod_reading import summarise_hosts

            summarise_hosts(unread, self.hlo.files, self.progress, self.scheduler)

    def _read_outlines(self) -> None:
        unread = [host for host in self.hosts if not host.has_stored(OUTLINE)]
        if len(unread) < 2:
            return
        with (
            self.progress.task("Reading hosts", len(unread)) as advance,
            ThreadPoolExecutor(FEW_HOSTS, "host") as pool,
        ):
            for _ in pool.map(lambda host: host.outline, unread):
                advance(1)

    def check_readable(self) -> None:
        """Raises if every file failed; a run with anything in it opens, with notices."""
        if any(host.has_data for host in self._parts):
            return
        if failures := [notice.message for notice in self.notices if notice.code == UNREADABLE]:
            raise ProfileError(f"In {self.folder}: {' '.join(failures[:3])}")

    @property
    def notices(self) -> list[Notice]:
        notices = [notice for host in self._parts for notice in host.notices]
        if apart := sum(offset is None for offset in self._offsets.values()):
            message = (
                "These hosts have no wall clock, or were recorded over an hour from the others. "
                "They are drawn from time 0, so they do not line up."
            )
            notices.append(Notice("hosts-not-aligned", message, apart, self.path))
        return notices

    @property
    def module_names(self) -> list[str]:
        return sorted({name for host in self._parts for name in host.modules})

    def module(self, name: str) -> "HloModule | None":
        return next((host for host in self.hosts if name in host.modules), self.hlo).module(name)

    def offset_ps(self, host: Host) -> int:
        return (self._offsets.get(host.name) or 0) + self._shifts_ps.get(host.name, 0)

    @property
    def _offsets(self) -> dict[str, int | None]:
        """Over all hosts, so that a time means the same in every selection."""
        owner = self._whole if self.read_so_far is None else self

        def align() -> dict[str, int | None]:
            owner.prepare()
            return _align(owner._aligned)

        return owner.memo.get("offsets", align)

    def tables(self, summary: Summary) -> Iterator[tuple[Host, pa.Table]]:
        table_of = StoredHost.table_in_passing if len(self.hosts) > FEW_HOSTS else StoredHost.table
        return ((host, table_of(host, summary)) for host in self.hosts)

    def table(self, summary: Summary) -> pa.Table:
        schema = summary.schema.insert(0, pa.field("host", pa.string()))
        named = [
            table.add_column(0, "host", pa.repeat(host.name, len(table)))
            for host, table in self.tables(summary)
        ]
        return pa.concat_tables(named) if named else no_rows(schema)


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
