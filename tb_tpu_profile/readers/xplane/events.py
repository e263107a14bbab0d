"""Scanning every line's events into one set of columns, on all cores."""

from collections.abc import Sequence
from concurrent.futures import Executor
from itertools import accumulate
from typing import Any

import numpy as np
from msgspec import Struct

from tb_tpu_profile.model import limits
from tb_tpu_profile.model.arrays import Ints, Rows, ranges
from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.model.schemas.kept_stats import STAT_NAMES
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.native import _xplane
from tb_tpu_profile.readers.pieces import EventColumns
from tb_tpu_profile.readers.window import window_on
from tb_tpu_profile.readers.xplane.kinds import DESCRIBING_STATS
from tb_tpu_profile.readers.xplane.layout import THREADS, Line, Planes, in_tasks

_FEW_VALUES = 1 << 16  # a large array costs a huge page or two, however little is written


class Scan(Struct):
    """Until `number_kinds`, an event's kind is its number in `kinds`, or -1."""

    events: EventColumns
    bounds: Ints  # of the tracks
    kinds: _xplane.Kinds
    stats: dict[str, tuple[Rows, Ints]] = {}
    negative_durations: int = 0
    malformed: int = 0

    def number_kinds(self, numbers: Ints) -> None:
        """Gives the kinds these numbers, and drops the events that have none."""
        self.malformed = _xplane.renumber(self.events.kind, numbers)
        if self.malformed:
            kept = self.events.kind >= 0
            before = np.append(0, np.cumsum(kept))
            self.events = EventColumns._make(column[kept] for column in self.events)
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
    chunks: Ints,
    base_ps: dict[int, int],
    pool: Executor,
) -> Scan:
    """`base_ps` gives the start of a line on our clock, by its `timestamp_ns`."""
    lines = [line for own in tracks for line in own]
    facts = [(n.chunks.start, len(n.chunks), base_ps[n.timestamp_ns], n.plane) for n in lines]
    first_chunk, counts, base, plane = np.array(facts, np.int64).reshape(-1, 4).T
    at, size, events = chunks[:, ranges(first_chunk, counts)]
    base, plane = np.repeat(base, counts), np.repeat(plane, counts)
    listed = np.stack([at, size, events, base, planes.tables[plane]], axis=1)
    firsts = np.append(0, np.cumsum(events))
    if (count := int(firsts[-1])) > limits.EVENTS_PER_HOST:
        raise DamagedError(f"it has {count:,} events; the limit is {limits.EVENTS_PER_HOST:,}")

    columns: list[Any] = [np.empty(count, t) for t in (np.int64, np.int64, np.int32, np.int64)]
    bounds = firsts[np.append(0, np.cumsum(counts))[[0, *accumulate(map(len, tracks))]]]
    scan = Scan(EventColumns(*columns), bounds, _xplane.Kinds(planes.entries.bounds))
    uses = _stat_uses(planes)
    spare: list[dict[object, object]] = [{} for _ in range(THREADS + 1)]  # new memory is slow

    def run(task: slice) -> Any:
        rows = slice(firsts[task.start], firsts[task.stop])
        own, scratch = (column[rows] for column in columns), spare.pop()
        found = _xplane.scan(window_on(source), listed[task], rows.start, uses, scratch, *own)
        return task, rows, scratch, *found

    stats: dict[int, _StatColumn] = {}
    for task, rows, scratch, tails, ids, found, negative in in_tasks(run, size, pool, THREADS):
        scan.kinds.absorb(tails, ids, scan.events.kind[rows], plane[task], events[task])
        for column, piece in found.items():
            if column not in stats:
                stats[column] = _StatColumn(count)
            stats[column].extend(*piece)
        spare.append(scratch)
        scan.negative_durations += negative
        source.report_progress(int(size[task].sum()))
    scan.stats = {STAT_NAMES[number]: column.finish() for number, column in stats.items()}
    return scan


def _stat_uses(planes: Planes) -> _xplane.StatUses:
    places = planes.stats_among((*STAT_NAMES, *DESCRIBING_STATS))
    rows = np.flatnonzero(places >= 0)
    uses = np.where(places[rows] < len(STAT_NAMES), places[rows], _xplane.DESCRIBES)
    bounds, ids = np.searchsorted(rows, planes.stat_bounds), planes.stat_ids[rows]
    return _xplane.StatUses(bounds, ids, uses.astype(np.int8), STAT_NAMES.index("num_occurrences"))
