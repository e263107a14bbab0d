"""Grouping and summing table rows, without a loop over them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.model.columns import (
    Floats,
    Ints,
    Rows,
    no_rows,
    one_array,
    only_where,
    text_buffers,
    to_numpy,
)
from tb_tpu_profile.native import _grouping

Reduction = Literal["sum", "min", "max"]
_ROWS_PER_BATCH = 8192


class Groups:
    """Rows with equal keys, numbered in order of first appearance. Null is a key like any other."""

    def __init__(self, *keys: pa.Array | pa.ChunkedArray | npt.NDArray[Any]) -> None:
        of_row, first = _numbered(keys[0])
        for key in keys[1:]:
            if len(first) == len(of_row):
                break
            own, firsts = _numbered(key)
            if len(first) == 1 or len(firsts) == len(own):
                of_row, first = own, firsts
            elif len(firsts) > 1:
                of_row, first = _grouping.number_words(of_row * len(firsts) + own)
        self.of_row: Ints = of_row
        self.first: Ints = first

    def __len__(self) -> int:
        return len(self.first)

    def sizes(self) -> Ints:
        return np.bincount(self.of_row, minlength=len(self))

    def reduce(self, column: pa.Array | pa.ChunkedArray, how: Reduction = "sum") -> pa.Array:
        """Null where all of a group's values are."""
        if column.null_count == len(column):
            return pa.nulls(len(self), column.type)
        if len(self) == 1:
            return pa.repeat(getattr(pc, how)(column).cast(column.type), 1)
        group = self.of_row
        if column.null_count:
            group, column = group[to_numpy(column.is_valid())], column.drop_null()
        values = to_numpy(column)
        result = np.zeros(len(self), values.dtype)
        if how != "sum":
            result[group] = values
        {"sum": np.add, "min": np.minimum, "max": np.maximum}[how].at(result, group, values)
        return pa.array(result, mask=np.bincount(group, minlength=len(self)) == 0)

    def collapse(self, table: pa.Table, reductions: Mapping[str, Reduction]) -> pa.Table:
        """One row per group. Columns with no reduction keep the value of the group's first row."""
        if len(self) == len(table):
            return table
        # As when a host adds no new op: then the long texts need no copying.
        leading = not len(self) or self.first[-1] == len(self) - 1
        columns = [
            self.reduce(column, reductions[name])
            if name in reductions
            else (column.slice(0, len(self)) if leading else column.take(self.first))
            for name, column in zip(table.column_names, table.columns, strict=True)
        ]
        return pa.Table.from_arrays(columns, schema=table.schema)


def _numbered(key: pa.Array | pa.ChunkedArray | npt.NDArray[Any]) -> tuple[Ints, Ints]:
    """Each row's group, and each group's first row."""
    if isinstance(key, np.ndarray) and key.dtype.kind in "biu":
        return _grouping.number_words(np.ascontiguousarray(key, np.int64))
    array = pa.array(key) if isinstance(key, np.ndarray | list) else one_array(key)
    if array.null_count == len(array):
        return np.zeros(len(array), np.int64), np.zeros(min(len(array), 1), np.int64)
    valid = to_numpy(array.is_valid()).view(np.uint8) if array.null_count else None
    if array.type in (pa.string(), pa.large_string()):
        return _grouping.number_texts(*text_buffers(array), valid)
    if not pa.types.is_integer(array.type):
        array, valid = pc.dictionary_encode(array, null_encoding="encode").indices, None
    return _grouping.number_words(to_numpy(array, unknown=0).astype(np.int64, copy=False), valid)


def distinct_values(column: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, Ints]:
    """Each value once, and each row's place among them, which is -1 for null."""
    place, first = _numbered(array := one_array(column))
    if array.null_count:
        known = to_numpy(array.is_valid())[first]
        place, first = np.where(known, np.cumsum(known) - 1, -1)[place], first[known]
    return array if len(first) == len(array) else array.take(first), place


def places_in(known: Any, wanted: Any) -> Ints:
    """The first row of `known` that equals each row of `wanted`, or -1. Both are columns of one
    type, or tables of one schema."""
    if isinstance(known, pa.Table):
        groups = Groups(*pa.concat_tables([known, wanted]).columns)
    else:
        groups = Groups(pa.concat_arrays([one_array(known), one_array(wanted)]))
    first = groups.first[groups.of_row[len(known) :]]
    return np.where(first < len(known), first, -1)


def merge(
    tables: Iterable[pa.Table],
    schema: pa.Schema,
    keys: Sequence[str],
    reductions: Mapping[str, Reduction],
) -> pa.Table:
    """Folds in a few tables at a time, so that memory does not grow with their number."""
    merged = no_rows(schema)
    for batch in _batches(table for table in tables if len(table)):
        both = pa.concat_tables([merged, *batch] if len(merged) else batch)
        groups = Groups(*(both[key] for key in keys))
        merged = both if len(groups) == len(both) else groups.collapse(both, reductions)
    return merged


def _batches(tables: Iterable[pa.Table]) -> Iterator[list[pa.Table]]:
    batch, rows = [], 0
    for table in tables:
        batch.append(table)
        if (rows := rows + len(table)) >= _ROWS_PER_BATCH:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


def sum_by(group: Rows, values: Ints, count: int) -> Ints:
    """Exact where `np.bincount` would round: its sums are floats."""
    sums = np.zeros(count, np.int64)
    np.add.at(sums, group, values)
    return sums


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """Replaces or adds columns. In a NumPy column of floats, NaN and infinity become null."""
    for name, values in columns.items():
        if isinstance(values, np.ndarray):
            is_float = values.dtype == np.float64
            values = (
                only_where(pa.array(values), np.isfinite(values)) if is_float else pa.array(values)
            )
        if (at := table.schema.get_field_index(name)) < 0:
            table = table.append_column(name, values)
        else:
            kind = table.field(at).type
            table = table.set_column(at, name, values if values.type == kind else values.cast(kind))
    return table


def column_sum(table: pa.Table, name: str) -> Any:
    """None if every value is unknown."""
    return pc.sum(table[name]).as_py()


def floats(table: pa.Table, name: str) -> Floats:
    """A numeric column, with NaN for unknown."""
    column = table[name]
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return to_numpy(column).astype(float, copy=False)
    return to_numpy(column.cast(pa.float64(), safe=False))


def ratio(numerator: Floats | float, denominator: Floats | float | None) -> Floats:
    """NaN where either is unknown or the denominator is 0."""
    below = np.asarray(denominator, float)
    return np.asarray(numerator / np.where(below > 0, below, np.nan))
