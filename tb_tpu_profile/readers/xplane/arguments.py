"""Decoding all the stats of chosen events, on demand."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.model.columns import Ints, make_table, no_rows, ranges, to_numpy
from tb_tpu_profile.model.contents import Contents
from tb_tpu_profile.model.schemas.recorded import ARGUMENTS
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.native import _xplane
from tb_tpu_profile.readers.wire import read_spans
from tb_tpu_profile.readers.xplane.kinds import PlaneKinds
from tb_tpu_profile.readers.xplane.layout import Plane
from tb_tpu_profile.readers.xplane.stats import StatNames, Stats


def lookup_tables(planes: Sequence[Plane], kinds: Sequence[PlaneKinds]) -> dict[str, pa.Table]:
    """What `arguments` needs besides the file, to be kept with the recording."""
    tables = {
        f"xplane:stat_names:{number}": pa.table(plane.stat_names._asdict())
        for number, plane in enumerate(planes)
    }
    none = np.empty(0, np.int64)
    tables["xplane:kinds"] = pa.table(
        {
            "plane": np.repeat(
                np.arange(len(planes)), [n for k in kinds for n in k.counts] or none
            ),
            "offset": np.concatenate([none, *(k.metadata_offsets for k in kinds)]),
            "length": np.concatenate([none, *(k.metadata_lengths for k in kinds)]),
        }
    )
    return tables


def event_stats(
    source: Source, contents: Contents, rows: Ints
) -> Iterator[tuple[Ints, Stats, StatNames]]:
    """For each plane: its rows among these, their own stats, and the names of stats."""
    events = contents.tables["events"]
    planes = to_numpy(contents.tables["xplane:kinds"]["plane"])[to_numpy(events["kind"])[rows]]
    for plane in np.flatnonzero(np.bincount(planes)).tolist():
        own_rows = rows[planes == plane]
        locators = to_numpy(events["locator"])[own_rows]
        lengths = (locators.view(np.uint64) >> np.uint64(_xplane.OFFSET_BITS)).view(np.int64)
        messages = read_spans(source, locators & ((1 << _xplane.OFFSET_BITS) - 1), lengths)
        names = contents.tables[f"xplane:stat_names:{plane}"]
        stat_names = StatNames(to_numpy(names["ids"]), names["names"].combine_chunks())
        yield own_rows, Stats.decode(*messages.explode(4)), stat_names


def arguments(source: Source, contents: Contents, rows: Ints) -> pa.Table:
    tables = [no_rows(ARGUMENTS)]
    places = contents.tables["xplane:kinds"]
    for own_rows, own, names in event_stats(source, contents, rows):
        kind_of_row = to_numpy(contents.tables["events"]["kind"])[own_rows]
        kinds, which = np.unique(kind_of_row, return_inverse=True)
        offsets, lengths = (to_numpy(places[column])[kinds] for column in ("offset", "length"))
        shared = Stats.decode(*read_spans(source, offsets, lengths).explode(5))

        counts = np.bincount(shared.owners, minlength=len(kinds))
        repeated = ranges((np.cumsum(counts) - counts)[which], counts[which])
        owners = np.repeat(np.arange(len(own_rows)), counts[which])
        for stat_id in np.intersect1d(shared.ids, own.ids).tolist():
            overridden = np.isin(owners, own.owners[own.ids == stat_id])
            kept = ~(overridden & (shared.ids[repeated] == stat_id))
            repeated, owners = repeated[kept], owners[kept]

        long_names = contents.tables["kinds"]["long_name"].take(kind_of_row)
        named = make_table(ARGUMENTS, {"event": own_rows, "key": "long_name", "value": long_names})
        inherited = _as_table(shared, shared.owners, names).take(repeated)
        tables.append(named.filter(long_names.is_valid()))
        tables.append(inherited.set_column(0, "event", pa.array(own_rows[owners])))
        tables.append(_as_table(own, own_rows[own.owners], names))
    table = pa.concat_tables(tables)
    events = to_numpy(table["event"])
    in_order = bool((events[1:] >= events[:-1]).all())
    return table if in_order else table.take(np.argsort(events, kind="stable"))


def _as_table(stats: Stats, events: Ints, names: StatNames) -> pa.Table:
    keys = names.of(stats.ids)
    if keys.null_count:
        keys = pc.coalesce(keys, pa.array(stats.ids).cast(pa.large_string()))
    return make_table(ARGUMENTS, {"event": events, "key": keys, "value": stats.text(names)})
