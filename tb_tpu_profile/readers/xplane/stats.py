"""Decoding many XStat messages at once."""

import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tb_tpu_profile.model.columns import (
    Floats,
    Ints,
    Mask,
    Rows,
    take_or_null,
    text_buffers,
)
from tb_tpu_profile.native import _wire, _xplane
from tb_tpu_profile.readers.wire import Column

DOUBLE, UINT64, INT64, STRING, BYTES, REFERENCE = range(2, 8)
_SCALARS = 1 << DOUBLE | 1 << UINT64 | 1 << INT64 | 1 << REFERENCE
_DELIMITED = 1 << STRING | 1 << BYTES
_LONGEST_HEX = 4096


def ascending(ids: Ints, planes: Rows | None = None) -> Ints:
    """A stable argsort, within ascending planes. A map's keys come shuffled, and plain numbers
    sort much faster."""
    room = int(ids.max()) + 1 if len(ids) and ids.min() >= 0 else 1 << 31
    if room * (1 if planes is None else int(planes.max(initial=0)) + 1) < 1 << 31:
        keys = ids if planes is None else ids + planes * room
        return np.sort(keys << 32 | np.arange(len(ids))) & 0xFFFFFFFF
    return np.lexsort([ids] if planes is None else [ids, planes])


def positions(sorted_ids: Ints, ids: Ints) -> Ints:
    """Where each id stands in `sorted_ids` (the last of equals, as in a map), or -1."""
    if not len(sorted_ids):
        return np.full(len(ids), -1)
    if (
        int(sorted_ids[-1]) - int(sorted_ids[0]) == len(sorted_ids) - 1
        and np.diff(sorted_ids).all()
    ):
        return np.where((ids >= sorted_ids[0]) & (ids <= sorted_ids[-1]), ids - sorted_ids[0], -1)
    found = np.searchsorted(sorted_ids, ids, side="right") - 1
    return np.where(sorted_ids[found] == ids, found, -1)


@functools.cache
def _lookup(names: tuple[str, ...]) -> _xplane.Keys:
    return _xplane.Keys([name.encode() for name in names])


class StatNames(NamedTuple):
    """A plane's stat metadata. Besides naming stats, it holds the strings that they refer to."""

    ids: Ints  # ascending, within each table if they are those of several
    names: pa.Array

    def of(self, ids: Ints) -> pa.Array:
        return take_or_null(self.names, positions(self.ids, ids))

    def index_in(self, wanted: tuple[str, ...]) -> Ints:
        """For each entry, the place of its name among `wanted`, or -1."""
        data, offsets = text_buffers(self.names)
        return _lookup(wanted).places(data, offsets)


class Stats(NamedTuple):
    owners: Ints  # the row of the message that holds each stat
    ids: Ints
    types: Ints  # the number of its value field; 0 if it has none
    values: Column

    @classmethod
    def decode(cls, owners: Ints, messages: Column) -> "Stats":
        ids, types, values, sizes = _wire.pick_one_of(*messages, _SCALARS, _DELIMITED)
        return cls(owners, ids, types, Column(messages.data, values, sizes))

    def take(self, rows: Rows | Mask) -> "Stats":
        return Stats(self.owners[rows], self.ids[rows], self.types[rows], self.values.take(rows))

    @property
    def is_integer(self) -> Mask:
        return (self.types == INT64) | (self.types == UINT64)

    def numbers(self) -> Floats:
        """NaN where the value is not a number."""
        bits = self.values.values
        numbers = np.where(self.types == DOUBLE, bits.view(np.float64), np.nan)
        numbers = np.where(self.types == UINT64, bits.view(np.uint64), numbers)
        return np.where(self.types == INT64, bits, numbers)

    def text(self, names: StatNames) -> pa.Array:
        present = np.flatnonzero(np.bincount(self.types)).tolist()
        if len(present) <= 1:
            return self._text_of_type(present[0] if present else 0, names)
        groups = [np.flatnonzero(self.types == type_) for type_ in present]
        pieces = [
            self.take(g)._text_of_type(t, names) for t, g in zip(present, groups, strict=True)
        ]
        places = np.empty(len(self.types), np.int64)
        places[np.concatenate(groups)] = np.arange(len(places))
        return pa.concat_arrays(pieces).take(places)

    def _text_of_type(self, type_: int, names: StatNames) -> pa.Array:
        bits = self.values.values
        if type_ == REFERENCE:
            return names.of(bits)
        if type_ == BYTES:
            distinct = self.values.binary().dictionary_encode()
            shown = [_show_bytes(value) for value in distinct.dictionary.to_pylist()]
            return pa.array(shown, pa.large_string()).take(distinct.indices)
        if number := {DOUBLE: np.float64, UINT64: np.uint64, INT64: np.int64}.get(type_):
            return pa.array(bits.view(number)).cast(pa.large_string())
        return self.values.text()


def _show_bytes(value: bytes) -> str:
    if len(value) > _LONGEST_HEX:
        return f"<{len(value):,} bytes>"
    return f"0x{value.hex()}" if value else ""
