"""The names and values of stats as Arrow's text."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct

from tb_tpu_profile.model.columns import Ints, take_or_null, text_buffers
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.readers.texts import text_column
from tb_tpu_profile.readers.wire import Fields, list_fields, read_spans
from tb_tpu_profile.readers.xplane.layout import Planes
from tb_tpu_profile.readers.xplane.stats import (
    BYTES,
    DOUBLE,
    INT64,
    REFERENCE,
    UINT64,
    Stats,
    places_among,
    positions,
)

_LONGEST_HEX = 4096


class StatNames(NamedTuple):
    """A plane's stat metadata. Besides naming stats, it holds the strings that they refer to."""

    ids: Ints  # ascending, within each table if they are those of several
    names: pa.Array

    def of(self, ids: Ints) -> pa.Array:
        return take_or_null(self.names, positions(self.ids, ids))

    def index_in(self, wanted: tuple[str, ...]) -> Ints:
        """For each entry, the place of its name among `wanted`, or -1."""
        return places_among(wanted, *text_buffers(self.names))


class Plane(Struct, frozen=True):
    name: str
    fields: Fields
    stat_names: StatNames


def stat_names(planes: Planes, rows: slice) -> StatNames:
    offsets = planes.stat_offsets[rows.start : rows.stop + 1]
    return StatNames(planes.stat_ids[rows], text_column(offsets, planes.stat_text))


def plane_of(planes: Planes, number: int) -> Plane:
    names = stat_names(planes, planes.stat_rows(number))
    return Plane(planes.names[number], planes.fields[number], names)


def read_plane(source: Source, offset: int, length: int) -> Plane:
    fields = list_fields(source, offset, length, of_plane=True)
    return plane_of(Planes(source, [offset], [fields]), 0)


def read_strings(source: Source, fields: Fields, number: int) -> list[str]:
    return read_spans(source, *fields.spans(number)).text().to_pylist()


def texts_of(stats: Stats, names: StatNames) -> pa.Array:
    present = np.flatnonzero(np.bincount(stats.types)).tolist()
    if len(present) <= 1:
        return _texts_of_type(stats, present[0] if present else 0, names)
    groups = [np.flatnonzero(stats.types == type_) for type_ in present]
    pieces = [_texts_of_type(stats.take(g), t, names) for t, g in zip(present, groups, strict=True)]
    places = np.empty(len(stats.types), np.int64)
    places[np.concatenate(groups)] = np.arange(len(places))
    return pa.concat_arrays(pieces).take(places)


def _texts_of_type(stats: Stats, type_: int, names: StatNames) -> pa.Array:
    bits = stats.values.values
    if type_ == REFERENCE:
        return names.of(bits)
    if type_ == BYTES:
        distinct = stats.values.binary().dictionary_encode()
        shown = [_show_bytes(value) for value in distinct.dictionary.to_pylist()]
        return pa.array(shown, pa.large_string()).take(distinct.indices)
    if number := {DOUBLE: np.float64, UINT64: np.uint64, INT64: np.int64}.get(type_):
        return pa.array(bits.view(number)).cast(pa.large_string())
    return stats.values.text()


def _show_bytes(value: bytes) -> str:
    if len(value) > _LONGEST_HEX:
        return f"<{len(value):,} bytes>"
    return f"0x{value.hex()}" if value else ""
