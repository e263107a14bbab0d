"""Describing each kind of event once, whichever planes it occurs in.

A kind is an entry of its plane's event metadata and a tail: the event's own describing stats.
Entries whose bytes differ are read twice. The first time gives their digests and sizes; the second
copies those whose values differ straight into their columns.
"""

from concurrent.futures import Executor
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import Struct

from tb_tpu_profile.model.arrays import Ints, Mask, Rows
from tb_tpu_profile.model.schemas.kept_stats import KIND_COLUMNS
from tb_tpu_profile.model.source import MemorySource, Source
from tb_tpu_profile.native import _descriptions as native
from tb_tpu_profile.native import _grouping, _xplane
from tb_tpu_profile.readers.window import window_on
from tb_tpu_profile.readers.xplane.layout import Planes, in_tasks
from tb_tpu_profile.readers.xplane.stats import ascending

Filled = tuple[int, bytes, bytes]  # see `Decoder.fill`

_BY_MEMORY = [f"{m}_{way}_bytes" for m in ("hbm", "cmem", "vmem") for way in ("read", "write")]
_FIRST_MEMORY = list(KIND_COLUMNS).index(_BY_MEMORY[0])
_COLUMN_OF_STAT = {
    **{name: i for i, name in enumerate(KIND_COLUMNS) if i and name not in _BY_MEMORY},
    "memory_access_breakdown": _FIRST_MEMORY,
}
DESCRIBING_STATS = tuple(_COLUMN_OF_STAT)
_COLUMNS = np.array([*_COLUMN_OF_STAT.values(), -1], np.int8)


def _type_of(name: str, held_as: str) -> int:
    if name in _BY_MEMORY:
        return native.ACCESSES
    # An event's own stat overrides its metadata's, except for costs, where XProf reads only those.
    if name in ("flops", "model_flops", "bytes_accessed"):
        return native.COST
    if held_as.endswith("int64"):
        return native.INTEGER
    return {"float64": native.FLOAT, "binary": native.BINARY}.get(held_as, native.TEXT)


TYPES = bytes(_type_of(*column) for column in KIND_COLUMNS.items())


class Described(Struct, frozen=True):
    buffers: dict[int, tuple[Any, ...]]  # by column of KINDS; see `Columns`
    filled: list[Filled]
    ids: Ints
    unnamed: Mask
    numbers: Ints  # the row of each kind that the scan found
    entry_ids: Ints


class _Messages:
    """The entries, or the tails, of all planes. Row -1 stands for none."""

    def __init__(
        self, source: Source, are_entries: bool, tables: Rows, starts: Ints, lengths: Ints
    ) -> None:
        self._source, self._are_entries = source, are_entries
        self._tables, self._starts, self._lengths = tables, starts, lengths
        self._facts = np.zeros((3, len(starts) + 1), np.int64)
        self.keys, self.present, self.digests = self._facts
        self.sizes = np.zeros((len(TYPES), len(starts) + 1), np.int32)

    def _read(self, rows: slice | Ints) -> tuple[Any, Ints, Ints, Any, bool]:
        spans = self._starts[rows], self._lengths[rows]
        return window_on(self._source), *spans, self._tables[rows], self._are_entries

    def measure(self, decoder: native.Decoder, pool: Executor) -> None:
        def run(rows: slice) -> None:
            decoder.measure(*self._read(rows), rows.start, self._facts, self.sizes)

        list(in_tasks(run, self._lengths, pool))

    def fill(
        self, decoder: native.Decoder, wanted: Ints, out: native.Columns, pool: Executor
    ) -> list[Filled]:
        """Row `i` of the columns gets message `wanted[i]`."""
        places = ascending(wanted + 1)[np.count_nonzero(wanted < 0) :]
        rows = wanted[places]

        def run(near: slice) -> Filled:
            return decoder.fill(*self._read(rows[near]), places[near], out)

        return list(in_tasks(run, self._lengths[rows], pool))


def describe_kinds(
    source: Source, planes: Planes, kinds: _xplane.Kinds, pool: Executor
) -> Described:
    spans, columns = planes.entries, _COLUMNS[planes.stats_among(DESCRIBING_STATS)]
    names = planes.stat_ids, columns, planes.stat_offsets, planes.stat_text
    decoder = native.Decoder(TYPES, planes.stat_bounds, *names)
    tail_data, tail_tables, starts, lengths = kinds.messages()
    tables, is_digested = planes.tables[spans.planes], planes.entry_digests != 0
    spellings = np.where(is_digested, planes.entry_digests + 2 * tables, 2 * spans.starts)
    twin, rows = _grouping.number_words(spellings)  # digests are odd
    entries = _Messages(source, True, tables[rows], spans.starts[rows], spans.lengths[rows])
    tails = _Messages(MemorySource(tail_data), False, tail_tables, starts, lengths)
    entries.measure(decoder, pool)
    tails.measure(decoder, pool)
    keys, twin = np.where(is_digested, planes.entry_keys, entries.keys[twin]), np.append(twin, -1)
    meanings = entries.digests[twin]
    for first_row, end in pairwise(spans.bounds.tolist()):
        _keep_apart(meanings[first_row:end], first_row)

    ids, entry, tail = kinds.listed(keys)
    digests = np.where(entry < 0, ids, meanings[entry]) * 3 + tails.digests[tail]
    numbers, first = _grouping.number_words(digests)
    ids, entry, tail = ids[first], twin[entry[first]], tail[first]
    out, buffers = _room(entries, tails, entry, tail)
    filled = entries.fill(decoder, entry, out, pool)
    filled += tails.fill(decoder, np.where(tails.present[tail], tail, -1), out, pool)
    return Described(buffers, filled, ids, entry < 0, numbers, keys)


def _keep_apart(digests: Ints, first_row: int) -> None:
    """Entries of one plane that read alike are different things, as a kernel's waits for each of
    its inputs are. Nothing tells which is which in another plane."""
    number, first = _grouping.number_words(digests)
    if len(first) < len(number):
        rows = np.flatnonzero(np.bincount(number)[number] > 1)
        digests[rows] += first_row + rows + 1


def _room(
    entries: _Messages, tails: _Messages, entry: Ints, tail: Ints
) -> tuple[native.Columns, dict[int, tuple[Any, ...]]]:
    """For these pairs, the columns that any of them has."""
    out, own = native.Columns(len(entry)), tails.present[tail]
    in_tails = int(np.bitwise_or.reduce(own, initial=0))
    present = int(np.bitwise_or.reduce(entries.present[entry], initial=1)) | in_tails
    buffers: dict[int, tuple[Any, ...]] = {}
    for column, type_ in enumerate(TYPES):
        if not present >> (_FIRST_MEMORY if type_ == native.ACCESSES else column) & 1:
            continue
        if type_ in (native.TEXT, native.BINARY):
            sizes = entries.sizes[column].take(entry)
            if in_tails >> column & 1:
                sizes = np.where(own >> column & 1, tails.sizes[column].take(tail), sizes)
            buffers[column] = out.add_texts(column, sizes)
        else:
            buffers[column] = out.add_numbers(column)
    return out, buffers
