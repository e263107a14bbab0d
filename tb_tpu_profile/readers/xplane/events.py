"""Scanning every line's events into one set of columns, on all cores."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np

from tb_tpu_profile.model import limits
from tb_tpu_profile.model.columns import Ints, Rows
from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.model.schemas.recorded import STAT_NAMES
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.native import _xplane
from tb_tpu_profile.readers.assembly import EventColumns
from tb_tpu_profile.readers.wire import Windows
from tb_tpu_profile.readers.xplane.kinds import DESCRIBING_STATS
from tb_tpu_profile.readers.xplane.layout import Line, Planes, batches

_FEW_VALUES = 1 << 16  # a large array costs a huge page or two, however little is written


@dataclass
class Scan:
    """Until `number_kinds`, an event's kind is its number in `kinds`, or -1."""

    events: EventColumns
    bounds: Ints  # of the tracks
    kinds: _xplane.Kinds
    stats: dict[str, tuple[Rows, Ints]] = field(default_factory=dict)
    negative_durations: int = 0
    malformed: int = 0

    def number_kinds(self, numbers: Ints) -> None:
        """Gives the kinds these numbers, and drops the events that have none."""
        self.malformed = _xplane.renumber(self.events.kind, numbers)
        if self.malformed:
            kept = self.events.kind >= 0
            before = np.append(0, np.cumsum(kept))
            self.events = EventColumns(*(column[kept] for column in self.events))  # type: ignore[arg-type]
            self.bounds = before[self.bounds]
            self.stats = {name: (before[rows], of) for name, (rows, of) in self.stats.items()}


class _StatColumn:
    """Room for a value per event, once it has more than a few. Only written pages take memory."""

    def __init__(self, event_count: int) -> None:
        self._event_count = event_count
        self._rows, self._values = _room(min(event_count, _FEW_VALUES))
        self._count = 0

    def extend(self, rows: Rows, values: Ints) -> None:
        if self._count + len(rows) > len(self._rows):
            so_far = self.finish()
            self._rows, self._values = _room(self._event_count)
            self._count = 0
            self.extend(*so_far)
        place = slice(self._count, self._count + len(rows))
        self._rows[place], self._values[place] = rows, values
        self._count = place.stop

    def finish(self) -> tuple[Rows, Ints]:
        self._rows.resize(self._count, refcheck=False)
        self._values.resize(self._count, refcheck=False)
        return self._rows, self._values


def _room(count: int) -> tuple[Rows, Ints]:
    return np.empty(count, np.int32), np.empty(count, np.int64)


def scan_events(
    source: Source,
    planes: Planes,
    tracks: Sequence[Sequence[Line]],
    base_ps: dict[int, int],
    pool: Executor,
) -> Scan:
    """`base_ps` gives the start of a line on our clock, by its `timestamp_ns`."""
    chunks: list[tuple[int, int, int, int, int]] = []
    cuts = [0]
    for lines in tracks:
        for line in lines:
            for chunk in line.chunks:
                chunks.append((*chunk, base_ps[line.timestamp_ns], line.plane))
        cuts.append(len(chunks))
    firsts = [0, *accumulate(chunk[2] for chunk in chunks)]
    if (count := firsts[-1]) > limits.EVENTS_PER_HOST:
        raise DamagedError(f"it has {count:,} events; the limit is {limits.EVENTS_PER_HOST:,}")

    start, duration, locator = (np.empty(count, np.int64) for _ in range(3))
    events = EventColumns(start, duration, np.empty(count, np.int32), locator)
    bounds = np.array([firsts[cut] for cut in cuts], np.int64)
    scan = Scan(events, bounds, _xplane.Kinds(planes.entries.bounds))
    uses, read = _stat_uses(planes), Windows(source).read
    tables = planes.tables.tolist()

    def run(task: slice) -> Any:
        rows = slice(firsts[task.start], firsts[task.stop or -1])
        own = (
            (read(at, size), at, n, ps, tables[plane]) for at, size, n, ps, plane in chunks[task]
        )
        columns: list[Any] = [column[rows] for column in events]
        return rows, *_xplane.scan(own, rows.start, uses, *columns)

    stats: dict[int, _StatColumn] = {}
    tasks = batches(chunk[1] for chunk in chunks)
    for task, (rows, tails, ids, found, negative) in zip(tasks, pool.map(run, tasks), strict=True):
        scan.kinds.absorb(tails, ids, events.kind[rows], [(c[4], c[2]) for c in chunks[task]])
        for column, piece in found.items():
            if column not in stats:
                stats[column] = _StatColumn(count)
            stats[column].extend(*piece)
        scan.negative_durations += negative
        source.report_progress(sum(chunk[1] for chunk in chunks[task]))
    scan.stats = {STAT_NAMES[number]: column.finish() for number, column in stats.items()}
    return scan


def _stat_uses(planes: Planes) -> _xplane.StatUses:
    places = planes.stat_names.index_in((*STAT_NAMES, *DESCRIBING_STATS))
    rows = np.flatnonzero(places >= 0)
    uses = np.where(places[rows] < len(STAT_NAMES), places[rows], _xplane.DESCRIBES)
    bounds, ids = np.searchsorted(rows, planes.stat_bounds), planes.stat_names.ids[rows]
    return _xplane.StatUses(bounds, ids, uses.astype(np.int8), STAT_NAMES.index("num_occurrences"))
