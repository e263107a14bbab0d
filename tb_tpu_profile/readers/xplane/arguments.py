"""Decoding all the stats of chosen events, on demand."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.model.columns import Ints, make_table, no_rows, ranges, to_numpy
from tb_tpu_profile.model.contents import Contents
from tb_tpu_profile.model.schemas.recorded import ARGUMENTS
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.native import _xplane
from tb_tpu_profile.readers.wire import Column, read_spans
from tb_tpu_profile.readers.xplane.layout import Planes
from tb_tpu_profile.readers.xplane.stats import StatNames, Stats, ascending, positions


def lookup_tables(planes: Planes, entry_ids: Ints) -> dict[str, pa.Table]:
    """What `arguments` needs besides the file, to be kept with the recording."""
    bounds, _, offsets, lengths = planes.entries
    columns = {
        "offset": np.array(planes.offsets, np.int64),
        "stat_names:first": planes.stat_bounds[planes.tables],
        "stat_names:end": planes.stat_bounds[planes.tables + 1],
        "entries:first": bounds[:-1],
        "entries:end": bounds[1:],
    }
    return {
        "xplane:planes": pa.table(columns),
        "xplane:stat_names": pa.table(planes.stat_names._asdict()),
        "xplane:entries": pa.table({"ids": entry_ids, "offsets": offsets, "lengths": lengths}),
    }


def _of_plane(contents: Contents, name: str, plane: int) -> pa.Table:
    planes = contents.tables["xplane:planes"]
    first, end = (planes[f"{name}:{bound}"][plane].as_py() for bound in ("first", "end"))
    return contents.tables[f"xplane:{name}"][first:end]


def _events(
    source: Source, contents: Contents, rows: Ints
) -> Iterator[tuple[int, Ints, Column, StatNames]]:
    """For each plane: its rows among these, their XEvents, and the names of its stats."""
    locators = to_numpy(contents.tables["events"]["locator"])[rows]
    offsets = locators & ((1 << _xplane.OFFSET_BITS) - 1)
    lengths = (locators.view(np.uint64) >> np.uint64(_xplane.OFFSET_BITS)).view(np.int64)
    planes = np.searchsorted(to_numpy(contents.tables["xplane:planes"]["offset"]), offsets) - 1
    for plane in np.flatnonzero(np.bincount(planes)).tolist():
        own, names = planes == plane, _of_plane(contents, "stat_names", plane)
        stat_names = StatNames(to_numpy(names["ids"]), names["names"].combine_chunks())
        yield plane, rows[own], read_spans(source, offsets[own], lengths[own]), stat_names


def event_stats(
    source: Source, contents: Contents, rows: Ints
) -> Iterator[tuple[Ints, Stats, StatNames]]:
    """For each plane: its rows among these, their own stats, and the names of stats."""
    for _, own_rows, events, names in _events(source, contents, rows):
        yield own_rows, Stats.decode(*events.explode(4)), names


def arguments(source: Source, contents: Contents, rows: Ints) -> pa.Table:
    tables = [no_rows(ARGUMENTS)]
    for plane, own_rows, messages, names in _events(source, contents, rows):
        own = Stats.decode(*messages.explode(4))
        kind_of_row = to_numpy(contents.tables["events"]["kind"])[own_rows]
        ids, which = np.unique(messages.pick(1)[0].integers, return_inverse=True)
        keys, *spans = map(to_numpy, _of_plane(contents, "entries", plane).columns)
        listed = np.flatnonzero(positions(ids, keys) >= 0)
        listed = listed[ascending(keys[listed])]
        found = positions(keys[listed], ids)
        named = np.flatnonzero(found >= 0)
        metadata = read_spans(source, *(column[listed[found[named]]] for column in spans))
        holders, stats = metadata.pick(2)[0].explode(5)
        shared = Stats.decode(named[holders], stats)

        counts = np.bincount(shared.owners, minlength=len(ids))
        repeated = ranges((np.cumsum(counts) - counts)[which], counts[which])
        owners = np.repeat(np.arange(len(own_rows)), counts[which])
        for stat_id in np.intersect1d(shared.ids, own.ids).tolist():
            overridden = np.isin(owners, own.owners[own.ids == stat_id])
            kept = ~(overridden & (shared.ids[repeated] == stat_id))
            repeated, owners = repeated[kept], owners[kept]

        long_names = contents.tables["kinds"]["long_name"].take(kind_of_row)
        texts = make_table(ARGUMENTS, {"event": own_rows, "key": "long_name", "value": long_names})
        inherited = _as_table(shared, shared.owners, names).take(repeated)
        tables.append(texts.filter(long_names.is_valid()))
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
