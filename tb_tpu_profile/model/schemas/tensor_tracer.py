"""Tensor Tracer's reports and values. Each is one table row, whose lists are dense columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

REPORTS_TABLE = "tracer_reports"
VALUES_TABLE = "tracer_values"

NEVER_WRITTEN = -1.0  # what the tracer fills its cache with

_TEXTS = pa.list_(pa.string())
_INDICES = pa.list_(pa.int32())

REPORTS = pa.schema(
    [
        ("file", pa.string()),
        ("graph_tag", pa.string()),
        ("fingerprint", pa.string()),
        ("mode", pa.string()),
        ("settings", pa.map_(pa.string(), pa.string())),
        ("signatures", _TEXTS),  # without the tensor_tracer_ prefix
        # One item per op.
        ("op_names", _TEXTS),
        ("op_types", _TEXTS),
        # One item per tensor.
        ("tensor_names", _TEXTS),
        ("tensor_ops", _INDICES),  # -1 if the report lacks the op
        ("cache_indices", _INDICES),  # -1 if not traced
        ("reasons", _TEXTS),  # "not-traced-scalar"; empty if none is given
        ("trace_points", _TEXTS),
        # One item per edge, with each op's inputs in order where the report gives one.
        ("edge_sources", _INDICES),  # op
        ("edge_tensors", _INDICES),  # -1 for a control edge
        ("edge_targets", _INDICES),  # op
    ]
)

# A run of values of one shape from one file, in one of two layouts:
# - cache: `values` is [steps, cores, tensors, signatures].
# - printed: `statistics` is [records, signatures], computed from each record's elements.
#   `cores`, `record_tensors` and, if the file has them, `steps` hold one item per record.
VALUES = pa.schema(
    [
        ("file", pa.string()),
        ("grammar", pa.string()),  # summary, compact, inspect; tensor-summary, text
        ("graph_tag", pa.string()),
        ("tensor_count", pa.int32()),
        ("tensor_names", _TEXTS),  # null where the file has only cache indices
        ("signature_count", pa.int32()),
        ("signatures", _TEXTS),  # null where only the report names them
        ("steps", pa.large_list(pa.int64())),
        ("cores", pa.large_list(pa.int32())),
        ("values", pa.large_list(pa.float32())),
        ("record_tensors", pa.large_list(pa.int32())),
        ("statistics", pa.large_list(pa.float64())),
        ("abbreviated", pa.bool_()),  # some elements were left out
    ]
)


def one_row(schema: pa.Schema, cells: Mapping[str, Any]) -> pa.Table:
    """A table of one row, whose large lists share memory with the NumPy arrays given for them."""
    arrays = []
    for field in schema:
        cell = cells.get(field.name)
        if pa.types.is_large_list(field.type) and cell is not None:
            items = pa.array(np.ravel(cell), field.type.value_type)
            arrays.append(pa.LargeListArray.from_arrays([0, len(items)], items))
        else:
            arrays.append(pa.array([cell], field.type))
    return pa.Table.from_arrays(arrays, schema=schema)


def cells_of(table: pa.Table, row: int) -> dict[str, Any]:
    """The reverse of `one_row`: large lists as NumPy views, the rest as plain values."""
    cells = {}
    for field in table.schema:
        cell = table[field.name][row]
        dense = pa.types.is_large_list(field.type) and cell.is_valid
        cells[field.name] = cell.values.to_numpy() if dense else cell.as_py()
    return cells
