"""Joining each kind of event with its plane's event metadata."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.model.columns import Ints, Mask, make_table
from tb_tpu_profile.model.schemas.recorded import KINDS
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.native import _xplane
from tb_tpu_profile.readers.wire import Column, read_spans
from tb_tpu_profile.readers.xplane.layout import Plane
from tb_tpu_profile.readers.xplane.stats import (
    BYTES,
    DOUBLE,
    STRING,
    StatNames,
    Stats,
    positions,
    take_or_null,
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


class PlaneKinds(NamedTuple):
    table: pa.Table
    # Where each kind's XEventMetadata lies in the file; the length is 0 if it has none.
    metadata_offsets: Ints
    metadata_lengths: Ints
    unnamed: Mask


def describe_kinds(source: Source, plane: Plane, keys: _xplane.Keys) -> PlaneKinds:
    offsets, lengths = plane.fields.spans(4)
    entries = read_spans(source, offsets, lengths)
    entry_ids, messages = entries.pick(1, 2)
    order = np.argsort(entry_ids.integers, kind="stable")
    events = Column(*keys.messages())
    metadata_ids = events.pick(1)[0].integers
    found = positions(entry_ids.integers[order], metadata_ids)
    unnamed = found < 0
    places, kind_places = np.unique(found, return_inverse=True)
    used = order[places[places >= 0]]
    entry_of_kind = kind_places - unnamed.any()  # its place in `used`, or -1
    metadata = messages.take(used)

    shared = _stat_columns(Stats.decode(*metadata.explode(5)), plane.stat_names, len(used))
    own = _stat_columns(Stats.decode(*events.explode(4)), plane.stat_names, len(keys))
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
        np.append(in_file, 0)[entry_of_kind],
        np.append(metadata.sizes.clip(min=0), 0)[entry_of_kind],
        unnamed,
    )


def _stat_columns(stats: Stats, names: StatNames, owner_count: int) -> dict[str, pa.Array]:
    """A value per owner for each describing stat that any of them has."""
    slots = np.append(names.index_in(DESCRIBING_STATS), -1)[positions(names.ids, stats.ids)]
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
        numbers = stats.numbers()
        whole = (stats.types == DOUBLE) & (np.abs(numbers) < 2.0**63)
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
