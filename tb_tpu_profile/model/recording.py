"""One host's recorded events, as columns."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from tb_tpu_profile.model.columns import Ints, Mask, Rows, no_rows, ranges, to_numpy
from tb_tpu_profile.model.nesting import Nesting
from tb_tpu_profile.model.schemas import recorded
from tb_tpu_profile.model.schemas.kept_stats import STAT_NAMES
from tb_tpu_profile.model.tracks import Role, Track
from tb_tpu_profile.native import _nesting


class Stat(NamedTuple):
    """An integer argument, for the events that have it. `events` ascends."""

    events: npt.NDArray[np.int32]
    values: Ints

    def at(self, rows: Rows, missing: Any = -1) -> Ints:
        """The value for each row, or `missing`: a number, or an array as long as `rows`."""
        if not len(self.events):
            return np.broadcast_to(missing, len(rows)).astype(np.int64)
        rows = rows.astype(np.int32, copy=False)  # else searchsorted converts all of `events`
        found = np.searchsorted(self.events, rows).clip(max=len(self.events) - 1)
        return np.where(self.events[found] == rows, self.values[found], missing)

    def within(self, track: Track) -> "Stat":
        first, end = np.searchsorted(self.events, np.array([track.first, track.end], np.int32))
        return Stat(self.events[first:end], self.values[first:end])


class Wanted(Struct, frozen=True):
    """What a caller needs of arguments. A reader may leave out the rest, where that is quicker."""

    keys: Callable[[str, str], bool] | None = None  # whether it wants any from this key to that
    values: bool = True

    def has(self, key: str) -> bool:
        return self.keys is None or self.keys(key, key)


EVERYTHING = Wanted()


class Recording:
    """Events lie track after track, and within a track by start, the longer first.

    An event is its row number. What it is (name, op, cost, scope) stands once in `kinds`, so an
    analysis decides per kind and then indexes or sums with `kind`; equal names may recur there.
    Times count from this host's own origin. Columns may be read-only.
    """

    def __init__(
        self,
        tables: Mapping[str, pa.Table],
        decode_arguments: Callable[[Ints, Wanted], pa.Table] | None = None,
    ) -> None:
        self.tables = tables
        self._decode_arguments = decode_arguments
        self._stats: dict[str, Stat] = {}
        events = tables["events"]
        self.start_ps: Ints = to_numpy(events["start_ps"])
        self.duration_ps: Ints = to_numpy(events["duration_ps"])
        self.kind: npt.NDArray[np.int32] = to_numpy(events["kind"])
        self.kinds: pa.Table = tables["kinds"]
        self.flows: pa.Table = tables.get("flows", no_rows(recorded.FLOWS))
        self.counters: pa.Table = tables.get("counters", no_rows(recorded.COUNTERS))

    def __len__(self) -> int:
        return len(self.kind)

    @cached_property
    def tracks(self) -> list[Track]:
        rows = self.tables["tracks"].to_pylist()
        return [Track(**{**row, "role": Role(row["role"])}) for row in rows]

    @cached_property
    def track_bounds(self) -> Ints:
        """Track i has rows `track_bounds[i]` to `track_bounds[i + 1] - 1`."""
        return np.append(to_numpy(self.tables["tracks"]["first"]), len(self))

    def track_of(self, rows: Rows) -> Ints:
        return np.searchsorted(self.track_bounds, rows, side="right") - 1

    def tracks_with(self, *roles: Role, hardware: str | None = None) -> list[Track]:
        return [t for t in self.tracks if t.role in roles and hardware in (None, t.hardware)]

    def rows_on(self, tracks: Iterable[Track]) -> Ints:
        bounds = np.array([(t.first, t.end - t.first) for t in tracks], np.int64).reshape(-1, 2)
        return ranges(bounds[:, 0], bounds[:, 1])

    def rows_of(self, kinds: Mask) -> Ints:
        """The rows whose kind is marked in `kinds`."""
        if not kinds.any():
            return np.empty(0, np.int64)
        return _nesting.rows_of_kinds(self.kind, kinds.view(np.uint8))

    def kinds_matching(self, pattern: str, column: str = "name") -> Mask:
        """Marks the kinds whose `column` contains a match of the RE2 `pattern`."""
        if self.kinds[column].null_count == len(self.kinds):
            return np.zeros(len(self.kinds), bool)
        return to_numpy(pc.match_substring_regex(self.kinds[column], pattern), unknown=False)

    def kinds_named(self, name: str) -> Mask:
        return to_numpy(pc.equal(self.kinds["name"], name))

    def kinds_with(self, column: str) -> Mask:
        return to_numpy(self.kinds[column].is_valid())

    def names(self, rows: Rows) -> pa.ChunkedArray:
        return self.kinds["name"].take(self.kind[rows])

    def stat(self, name: str) -> Stat:
        """One of `STAT_NAMES`."""
        if name not in STAT_NAMES:
            raise KeyError(name)
        if name not in self._stats and (table := self.tables.get(f"stat:{name}")) is not None:
            self._stats[name] = Stat(to_numpy(table["event"]), to_numpy(table["value"]))
        return self._stats.get(name) or Stat(np.empty(0, np.int32), np.empty(0, np.int64))

    def arguments(self, rows: Rows, wanted: Wanted = EVERYTHING) -> pa.Table:
        """Every recorded argument of these rows as text (`recorded.ARGUMENTS`). Reads the file."""
        if self._decode_arguments is None or not len(rows):
            return no_rows(recorded.ARGUMENTS)
        return self._decode_arguments(np.asarray(rows, np.int64), wanted)

    @cached_property
    def nesting(self) -> Nesting:
        """`depth`, `parent` and `self_ps` of every event, each computed when first used."""
        return self.nesting_of(self.track_bounds)

    def nesting_of(self, bounds: Ints) -> Nesting:
        """Of the tracks between some `track_bounds` only. Its rows count from the first."""
        rows, apart = slice(bounds[0], bounds[-1]), to_numpy(self.kinds["_a"], unknown=0) != 0
        spans = self.start_ps[rows], self.duration_ps[rows]
        return Nesting(*spans, bounds - bounds[0], self.kind[rows], apart)
