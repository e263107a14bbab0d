"""Rows as CSV or JSON, a batch at a time and by whole columns."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.exports.json_text import escaped, text_of
from tb_tpu_profile.model.errors import UsageError
from tb_tpu_profile.readers.texts import joined

_NON_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_to_json = msgspec.json.Encoder(decimal_format="number").encode


def distinct_names(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        candidate, number = name, 0
        while candidate in taken:
            number += 1
            candidate = f"{name}_{number}"
        taken[candidate] = None
    return list(taken)


def column_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """In a query's result null means unknown, so NaN and infinity are spelled out."""
    try:
        values = column.to_pylist()
    except OverflowError as error:  # DuckDB's dates reach far beyond Python's
        raise UsageError("A date in the result is out of range. Cast it to VARCHAR.") from error
    except ValueError as error:  # Python's have no nanoseconds
        raise UsageError("A time in the result is too precise. Cast it to VARCHAR.") from error
    if str(column.type) in ("float", "double"):
        return [v if v is None or math.isfinite(v) else _NON_FINITE[str(v)] for v in values]
    return values


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _literals(column: pa.Array, non_finite: Callable[[str], str]) -> pa.Array | None:
    """Numbers, true and false; None for any other type."""
    if not is_number(column.type) and not pa.types.is_boolean(column.type):
        return None
    texts = column.cast(pa.large_string())
    if pa.types.is_floating(column.type):
        texts = pc.if_else(
            pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-")), joined(texts, ".0"), texts
        )
        for word in _NON_FINITE if pc.all(pc.is_finite(column)).as_py() is False else ():
            texts = pc.if_else(pc.equal(texts, word), non_finite(word), texts)
    return texts


def _json_cells(column: pa.Array, non_finite: bool) -> list[pa.Array | str]:
    def spelled(word: str) -> str:
        return f'"{_NON_FINITE[word]}"' if non_finite else "null"

    if column.null_count == len(column):
        return [pa.repeat("null", len(column))]
    if _is_text(column.type):
        inside = escaped(pa.chunked_array([column]))
        if not column.null_count:
            return ['"', inside, '"']
        texts = joined('"', inside, '"')
    elif (texts := _literals(column, spelled)) is None:
        texts = pa.array([_to_json(value) for value in column_values(column)], pa.large_string())
    return [texts.fill_null("null")]


def _cell_text(value: Any) -> str | None:
    is_compound = isinstance(value, bool | list | dict | tuple | bytes)
    return _to_json(value).decode() if is_compound else None if value is None else str(value)


def _quoted(texts: pa.Array) -> pa.Array:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    texts = pc.replace_substring_regex(texts.cast(pa.large_string()), r"^( *[=+\-@\t\r])", r"'\1")
    inside = joined('"', pc.replace_substring(texts, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(texts, r'[,"\r\n]'), inside, texts)


def _spelled_as_json(column: pa.Array, texts: pa.Array) -> pa.Array:
    """Arrow starts on exponents at 1e10, where FLOPs are, and has its own way below 1e-4."""
    size = pc.abs(column)
    is_tiny = pc.and_(pc.greater(size, 0), pc.less(size, 1e-4))
    odd = pc.and_(pc.or_(is_tiny, pc.greater_equal(size, 1e10)), pc.is_finite(size)).fill_null(
        False
    )
    if not (values := column.filter(odd).to_numpy().tolist()):
        return texts
    listed = pa.array([_to_json(values)[1:-1]], pa.large_string())
    return pc.replace_with_mask(texts, odd, pc.split_pattern(listed, ",").flatten())


def _csv_cells(column: pa.Array) -> pa.Array:
    if column.null_count == len(column):
        return pa.repeat(pa.scalar("", pa.large_string()), len(column))
    if _is_text(column.type):
        encoded = column.dictionary_encode()
        texts = _quoted(encoded.dictionary).take(encoded.indices)
    elif (texts := _literals(column, str)) is None:
        texts = _quoted(pa.array(map(_cell_text, column_values(column)), pa.large_string()))
    elif column.type == pa.float64():
        texts = _spelled_as_json(column, texts)
    return texts.fill_null("")


def json_pieces(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], non_finite: bool = True
) -> Iterator[memoryview]:
    """An array of row objects. Nothing comes before the first batch, in case that fails.

    NaN and infinity are spelled out if `non_finite`, and otherwise null.
    """
    keys = [_to_json(name).decode() + ":" for name in distinct_names(schema.names)]
    is_open = False
    for batch in filter(len, batches):
        parts: list[pa.Array | str] = []
        for key, column in zip(keys, batch.columns, strict=True):
            parts += [("," if parts else ",{") + key, *_json_cells(column, non_finite)]
        text = text_of(joined(*parts, "}"))
        yield from (text,) if is_open else (memoryview(b"["), text[1:])
        is_open = True
    yield memoryview(b"]\n" if is_open else b"[]\n")


def csv_pieces(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[memoryview]:
    names = _quoted(pa.array(distinct_names(schema.names), pa.large_string())).to_pylist()
    heading = [memoryview(f"{','.join(names)}\n".encode())]
    for batch in filter(len, batches):
        cells = list(map(_csv_cells, batch.columns))
        if len(cells) == 1:  # a blank line would be no row
            cells = [pc.if_else(pc.equal(cells[0], ""), '""', cells[0])]
        parts = [part for column in cells for part in (column, ",")]
        yield from (*heading, text_of(joined(*parts[:-1], "\n")))
        heading = []
    yield from heading
