"""Moving between Arrow tables and NumPy columns."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tb_tpu_profile.model import stopping
from tb_tpu_profile.model.arrays import Floats as Floats
from tb_tpu_profile.model.arrays import Ints as Ints
from tb_tpu_profile.model.arrays import Mask as Mask
from tb_tpu_profile.model.arrays import Rows as Rows
from tb_tpu_profile.model.arrays import ranges as ranges
from tb_tpu_profile.native import _wire

_MANY_ROWS = 4096
_FEW_STRETCHES = 8


def make_table(schema: pa.Schema, columns: Mapping[str, Any]) -> pa.Table:
    """A table of `schema`. Columns left out are unknown (null), and a scalar fills its column."""
    if unknown := columns.keys() - set(schema.names):
        raise KeyError(f"not in the schema: {sorted(unknown)}")
    sized = (len(values) for values in columns.values() if not _is_scalar(values))
    length = next(sized, 0)
    nulls = functools.cache(functools.partial(pa.nulls, length))
    arrays = [
        nulls(field.type)
        if (own := columns.get(field.name)) is None
        else _as_array(own, field.type, length)
        for field in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def no_rows(schema: pa.Schema) -> pa.Table:
    """`Schema.empty_table` takes a hundred times as long, which adds up over a pod's summaries."""
    return pa.Table.from_batches([], schema)


def _is_scalar(values: Any) -> bool:
    return values is None or isinstance(values, str | bytes | int | float | np.generic)


def _as_array(values: Any, kind: pa.DataType, length: int) -> pa.Array | pa.ChunkedArray:
    if _is_scalar(values):
        return pa.repeat(pa.scalar(values, kind), length)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values if values.type == kind else values.cast(kind)
    if pa.types.is_dictionary(kind):  # Arrow 18 cannot convert to one of large strings
        return pa.array(values, kind.value_type).dictionary_encode()
    return pa.array(values, kind)


def table_of_rows(schema: pa.Schema, rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """A small table from one mapping per row; keys left out are unknown."""
    if not rows:
        return no_rows(schema)
    return make_table(schema, {name: [row.get(name) for row in rows] for name in schema.names})


def to_numpy(column: pa.Array | pa.ChunkedArray, unknown: Any = None) -> npt.NDArray[Any]:
    """A read-only view where Arrow allows one. Nulls become `unknown`, or else NaN."""
    stopping.check()  # every analysis comes by here often
    if unknown is not None and column.null_count:
        column = column.fill_null(unknown)
    if isinstance(column, pa.ChunkedArray) and column.num_chunks == 1:
        column = column.chunk(0)
    if isinstance(column, pa.BooleanArray) and len(column) >= _MANY_ROWS and not column.null_count:
        bits = np.frombuffer(column.buffers()[1], np.uint8)  # Arrow takes them one at a time
        end = column.offset + len(column)
        return np.unpackbits(bits, count=end, bitorder="little")[column.offset :].view(bool)
    return column.to_numpy(zero_copy_only=False)


def one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` copies even a single chunk."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def only_where(values: pa.Array, wanted: Mask) -> pa.Array:
    """Null in the other rows. The values, which must not be nested, are not copied."""
    if wanted.all():
        return values
    if pa.types.is_dictionary(values.type):
        rows = only_where(values.indices, wanted)
        return pa.DictionaryArray.from_arrays(rows, values.dictionary, safe=False)
    if values.null_count:
        wanted = wanted & to_numpy(values.is_valid())
    bits = np.packbits(np.append(np.zeros(values.offset, bool), wanted), bitorder="little")
    buffers = [pa.py_buffer(bits), *values.buffers()[1:]]
    return pa.Array.from_buffers(values.type, len(values), buffers, offset=values.offset)


def null_unless(wanted: Any, values: pa.Array | pa.ChunkedArray) -> Any:
    """Older releases of Arrow garble sliced texts in an `if_else` with a null scalar."""
    import pyarrow.compute as pc

    return pc.if_else(wanted, values, pa.nulls(len(values), values.type))


def text_buffers(texts: pa.Array) -> tuple[npt.NDArray[np.uint8], npt.NDArray[Any]]:
    """The bytes of a column of strings, and where each starts and the last ends."""
    _, offsets, data = texts.buffers()
    is_large = texts.type in (pa.large_string(), pa.large_binary())
    bounds = np.frombuffer(offsets or bytes(8), np.int64 if is_large else np.int32)
    return np.frombuffer(data or b"", np.uint8), bounds[texts.offset :][: len(texts) + 1]


def take_or_null(values: Any, rows: Rows) -> Any:
    """These rows of an Arrow array or table. A negative row gives null."""
    places = only_where(pa.array(rows), rows >= 0)
    if not isinstance(values, pa.Table):
        return values.take(places)
    taken = [_taken(column, rows, places) for column in values.columns]
    return pa.Table.from_arrays(taken, schema=values.schema)


def _taken(column: pa.ChunkedArray, rows: Rows, places: pa.Array) -> pa.Array | pa.ChunkedArray:
    if column.null_count == len(column):
        return pa.nulls(len(rows), column.type)
    is_text = column.type in (pa.string(), pa.large_string())
    is_number = column.type in (pa.int64(), pa.uint64(), pa.float64()) and not column.null_count
    if not (is_text or is_number) or column.num_chunks != 1 or len(rows) < _MANY_ROWS:
        return column.take(places)
    known = rows >= 0
    if is_number:  # NumPy is several times faster
        return only_where(pa.array(to_numpy(column).take(rows)), known)
    # Arrow guesses the size, and copies what it has each time that the guess proves too small.
    data, offsets = text_buffers(column.chunk(0))
    if column.null_count:
        known &= to_numpy(column.is_valid()).take(rows)
    spans = offsets.take(rows), np.diff(offsets).take(rows) * known
    found = _wire.gather(data, *(each.astype(np.int64, copy=False) for each in spans))
    texts = pa.LargeStringArray.from_buffers(len(rows), *map(pa.py_buffer, found))
    return only_where(texts, known).cast(column.type)


def rearranged(table: pa.Table, rows: Rows) -> pa.Table:
    """`take` without a copy, where the rows are a few stretches of the table."""
    breaks = np.flatnonzero(np.diff(rows) != 1) + 1
    if len(breaks) >= _FEW_STRETCHES or not len(rows):
        return table.take(rows)
    return pa.concat_tables(table.slice(each[0], len(each)) for each in np.split(rows, breaks))


def shared_rows(texts: pa.Array | pa.ChunkedArray, rows: Rows) -> pa.DictionaryArray:
    """`take_or_null` without a copy, unless these are few and would keep all the others alive."""
    texts = one_array(texts)
    known = np.append(to_numpy(texts.is_valid()), False)[rows]
    if 2 * np.count_nonzero(known) <= len(texts) - texts.null_count:
        texts, rows = texts.take(rows[known]), np.cumsum(known) - 1
    return pointing_to(texts, only_where(pa.array(rows.astype(np.int32)), known))


def pointing_to(texts: pa.Array, rows: pa.Array) -> pa.DictionaryArray:
    """Arrow cannot join dictionaries that hold nulls, so no row may point to one."""
    buffers = [None, *texts.buffers()[1:]]
    whole = pa.Array.from_buffers(texts.type, len(texts), buffers, offset=texts.offset)
    return pa.DictionaryArray.from_arrays(rows, whole)
