"""Joining each kind of event with its plane's event metadata."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.model.columns import Ints, Mask, make_table, take_or_null
from tb_tpu_profile.model.schemas.recorded import KINDS
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.native import _xplane
from tb_tpu_profile.readers.wire import Column, read_spans
from tb_tpu_profile.readers.xplane.layout import Plane
from tb_tpu_profile.readers.xplane.stats import (
    BYTES,
    DOUBLE,
    REFERENCE,
    STRING,
    StatNames,
    Stats,
    positions,
)

_BREAKDOWN = "memory_access_breakdown"
_MEMORIES = {
    f"{memory}_{access}_bytes": (space, operation)
    for space, memory in enumerate(("hbm", "cmem", "vmem"), 1)
    for operation, access in enumerate(("read", "write"), 1)
}
DESCRIBING_STATS = [
    *(name for name in KINDS.names if name != "name" and name not in _MEMORIES),
    _BREAKDOWN,
]
# An event's own stat overrides its metadata's, except for costs, where XProf reads only those.
_METADATA_WINS = ("flops", "model_flops", "bytes_accessed")


# Decoding a plane has a fixed cost like that of a thousand kinds, so small ones go together.
_KINDS_PER_BATCH = 8192

Batch = list[tuple[Plane, _xplane.Keys]]


class PlaneKinds(NamedTuple):
    """The kinds of one batch of planes."""

    table: pa.Table
    counts: list[int]  # for each plane
    # Where each kind's XEventMetadata lies in the file; the length is 0 if it has none.
    metadata_offsets: Ints
    metadata_lengths: Ints
    unnamed: Mask


def in_batches(planes: Sequence[Plane], keys: Sequence[_xplane.Keys]) -> list[Batch]:
    batches: list[Batch] = []
    size = _KINDS_PER_BATCH
    for plane, own in zip(planes, keys, strict=True):
        if size + len(own) >= _KINDS_PER_BATCH:
            batches.append([])
            size = 0
        batches[-1].append((plane, own))
        size += len(own)
    return batches


def describe_kinds(source: Source, batch: Batch) -> PlaneKinds:
    spans = [plane.fields.spans(4) for plane, _ in batch]
    offsets, lengths = map(np.concatenate, zip(*spans, strict=True))
    entries = read_spans(source, offsets, lengths)
    entry_ids, messages = entries.pick(1, 2)
    events = _joined([Column(*keys.messages()) for _, keys in batch])
    metadata_ids = events.pick(1)[0].integers
    counts = [len(keys) for _, keys in batch]
    kind_bounds, entry_bounds = (np.cumsum([0, *n]) for n in (counts, [len(o) for o, _ in spans]))
    found, ids = np.empty(len(metadata_ids), np.int64), entry_ids.integers
    for (first, end), rows in zip(pairwise(entry_bounds), pairwise(kind_bounds), strict=True):
        order = first + np.argsort(ids[first:end], kind="stable")
        wanted = metadata_ids[slice(*rows)]
        found[slice(*rows)] = np.append(order, -1)[positions(ids[order], wanted)]
    unnamed = found < 0
    places, kind_places = np.unique(found, return_inverse=True)
    used = places[places >= 0]
    entry_of_kind = kind_places - unnamed.any()  # its place in `used`, or -1
    metadata = messages.take(used)

    of_planes = [plane.stat_names for plane, _ in batch]
    texts = pa.concat_arrays([each.names for each in of_planes])
    names = StatNames(np.arange(len(texts)), texts)
    stats = _renumbered(metadata.explode(5), of_planes, np.searchsorted(used, entry_bounds))
    shared = _stat_columns(stats, names, len(used))
    own = _stat_columns(_renumbered(events.explode(4), of_planes, kind_bounds), names, len(found))
    name, display_name = metadata.pick(2, 4)
    labelled = display_name.sizes > 0
    shared["name"] = Column(
        name.data,
        np.where(labelled, display_name.values, name.values),
        np.where(labelled, display_name.sizes, name.sizes),
    ).text()
    if labelled.any():
        shared["long_name"] = take_or_null(
            name.text(), np.where(labelled, np.arange(len(used)), -1)
        )

    columns = {name: take_or_null(values, entry_of_kind) for name, values in shared.items()}
    for key, values in own.items():
        pair = (columns.get(key, values), values)
        columns[key] = pc.coalesce(*(pair if key in _METADATA_WINS else reversed(pair)))
    if unnamed.any():
        stand_ins = pc.binary_join_element_wise(
            "unnamed", pa.array(metadata_ids).cast("string"), " "
        )
        columns["name"] = pc.coalesce(columns["name"], stand_ins.cast(pa.large_string()))
    in_file = metadata.values + (offsets - entries.values)[used]
    return PlaneKinds(
        make_table(KINDS, columns),
        counts,
        np.append(in_file, 0)[entry_of_kind],
        np.append(metadata.sizes.clip(min=0), 0)[entry_of_kind],
        unnamed,
    )


def _joined(columns: list[Column]) -> Column:
    data = [np.frombuffer(column.data, np.uint8) for column in columns]
    firsts = np.cumsum([0, *map(len, data[:-1])])
    values = [column.values + first for column, first in zip(columns, firsts, strict=True)]
    sizes = [column.sizes for column in columns]
    return Column(np.concatenate(data), np.concatenate(values), np.concatenate(sizes))


def _renumbered(messages: tuple[Ints, Column], planes: list[StatNames], bounds: Ints) -> Stats:
    """Decodes stats whose owners lie plane after plane. Each plane numbers its names in its own
    way, so ids and references become places among the names of all planes."""
    stats, first = Stats.decode(*messages), 0
    for names, rows in zip(planes, pairwise(np.searchsorted(stats.owners, bounds)), strict=True):
        places = np.append(np.arange(first, first + len(names.ids)), -1)
        ids, values, types = (
            c[slice(*rows)] for c in (stats.ids, stats.values.values, stats.types)
        )
        ids[:] = places[positions(names.ids, ids)]
        references = np.flatnonzero(types == REFERENCE)
        values[references] = places[positions(names.ids, values[references])]
        first += len(names.ids)
    return stats


def _stat_columns(stats: Stats, names: StatNames, owner_count: int) -> dict[str, pa.Array]:
    """A value per owner for each describing stat that any of them has. See `_renumbered`."""
    slots = np.append(names.index_in(DESCRIBING_STATS), -1)[stats.ids]
    columns: dict[str, pa.Array] = {}
    for slot in np.flatnonzero(np.bincount(slots + 1)[1:]).tolist():
        name = DESCRIBING_STATS[slot]
        chosen = stats.take(np.flatnonzero(slots == slot))
        row_of_owner = np.full(owner_count, -1)
        row_of_owner[chosen.owners] = np.arange(len(chosen.owners))
        typed = (
            _memory_accesses(chosen.values)
            if name == _BREAKDOWN
            else {name: _typed(chosen, names, KINDS.field(name).type)}
        )
        columns |= {key: take_or_null(values, row_of_owner) for key, values in typed.items()}
    return columns


def _typed(stats: Stats, names: StatNames, type_: pa.DataType) -> Any:
    """A value's type on the wire follows its text, so any stat may arrive as any type."""
    if pa.types.is_integer(type_):
        bits = stats.values.values
        if (whole := stats.types == DOUBLE).any():
            numbers = stats.numbers()
            whole &= np.abs(numbers) < 2.0**63
            bits = np.where(whole, np.where(whole, numbers, 0).astype(np.int64), bits)
        bits = bits.view(np.uint64) if type_ == pa.uint64() else bits
        return pa.array(bits, mask=~(stats.is_integer | whole))
    if pa.types.is_floating(type_):
        return pa.array(stats.numbers(), from_pandas=True)
    if pa.types.is_binary(type_):
        has_bytes = (stats.types == BYTES) | (stats.types == STRING)
        return take_or_null(
            stats.values.binary(), np.where(has_bytes, np.arange(len(has_bytes)), -1)
        )
    return stats.text(names)


def _memory_accesses(breakdowns: Column) -> dict[str, pa.Array]:
    owners, accesses = breakdowns.explode(1)
    operations, spaces, sizes = (field.integers for field in accesses.pick(1, 2, 3))
    none = np.bincount(owners, minlength=len(breakdowns.values)) == 0
    columns = {}
    for name, (space, operation) in _MEMORIES.items():
        chosen = (spaces == space) & (operations == operation)
        totals = np.zeros(len(none), np.int64)
        np.add.at(totals, owners[chosen], sizes[chosen])
        columns[name] = pa.array(totals, mask=none)
    return columns
