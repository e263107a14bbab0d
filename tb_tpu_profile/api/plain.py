"""Turning a view's result into plain JSON data."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from tb_tpu_profile.model.errors import UsageError


def _expand(value: Any) -> Any:
    if isinstance(value, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        return value.to_pylist()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, pa.Scalar):
        return value.as_py()
    raise NotImplementedError(f"{type(value).__name__} is not plain data")


_ENCODER = msgspec.json.Encoder(enc_hook=_expand, decimal_format="number")


def to_json(value: Any) -> bytes:
    """Tables become row objects. JSON has no NaN or infinity, so those become null."""
    try:
        return _ENCODER.encode(value)
    except UnicodeEncodeError:  # a file name that is not UTF-8
        return _ENCODER.encode(_respelled(value))


def to_plain(value: Any) -> Any:
    return msgspec.json.decode(to_json(value))


def rows_keeping_non_finite(table: pa.Table) -> list[dict[str, Any]]:
    """A query's rows. There null means unknown, so NaN and infinity are spelled out."""
    names = distinct_names(table.column_names)
    columns = [_cells(column) for column in table.columns]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def distinct_names(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        candidate, number = name, 0
        while candidate in taken:
            number += 1
            candidate = f"{name}_{number}"
        taken[candidate] = None
    return list(taken)


def column_values(column: pa.ChunkedArray) -> list[Any]:
    try:
        return column.to_pylist()
    except OverflowError as error:  # DuckDB's dates reach far beyond Python's
        raise UsageError("A date in the result is out of range. Cast it to VARCHAR.") from error


def _cells(column: pa.ChunkedArray) -> list[Any]:
    values = column_values(column)
    if pa.types.is_floating(column.type):
        spelled = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
        return [v if v is None or math.isfinite(v) else spelled[str(v)] for v in values]
    return values


def _respelled(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = vars(value)
    if isinstance(value, Mapping):
        return {_respelled(key): _respelled(item) for key, item in value.items()}
    return [_respelled(item) for item in value] if isinstance(value, list | tuple) else value
