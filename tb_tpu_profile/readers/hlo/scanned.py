"""From what the native scanners fill to the model's columns."""

from typing import Any

import numpy as np
import pyarrow as pa

from tb_tpu_profile.model.columns import only_where, take_or_null
from tb_tpu_profile.model.hlo.columns import Columns, Encoded, Lists, Numbers
from tb_tpu_profile.native._hlo import Builder, Interner
from tb_tpu_profile.readers.texts import text_column


def _numbers(buffer: Any) -> Numbers:
    return np.frombuffer(buffer, np.int32)


def binaries(pool: Interner) -> pa.Array:
    offsets = pa.py_buffer(pool.offsets)
    buffers = [None, offsets, pa.py_buffer(pool.data)]
    return pa.Array.from_buffers(pa.large_binary(), offsets.size // 8 - 1, buffers)


def texts(pool: Interner) -> pa.Array:
    return text_column(pool.offsets, pool.data)


def columns_of(scanned: Builder, encoded: Encoded, entry: int) -> Columns:
    """Without an `entry`, the last computation is that."""
    scope, op_type, file, line, frame, duplicate = _numbers(scanned.labels.data).reshape(-1, 6).T
    scopes = texts(scanned.scopes).cast(pa.string())
    words = texts(scanned.words).cast(pa.string())[1:]
    labels = {
        "scope": scope,
        "op_type": take_or_null(words, op_type - 1),
        "file": take_or_null(words, file - 1),
        "line": line,
        "frame": frame,
        "deduplicated_name": take_or_null(words, duplicate - 1),
    }
    roots = _numbers(scanned.roots)
    return Columns(
        names=text_column(scanned.name_bounds, scanned.name_bytes),
        opcode=_numbers(scanned.opcode),
        shape=_numbers(scanned.shape),
        label=_numbers(scanned.label),
        attributes=_numbers(scanned.attributes),
        config=_numbers(scanned.config),
        number=_numbers(scanned.number),
        operands=Lists(_numbers(scanned.operand_bounds), _numbers(scanned.operands)),
        callees=Lists(_numbers(scanned.callee_bounds), _numbers(scanned.callees)),
        control_predecessors=Lists(_numbers(scanned.control_bounds), _numbers(scanned.control)),
        computation_names=text_column(scanned.computation_name_bounds, scanned.computation_bytes),
        computation_bounds=_numbers(scanned.computation_bounds),
        roots=roots,
        entry=entry if entry >= 0 else len(roots) - 1,
        opcodes=texts(scanned.opcodes).to_pylist(),
        scopes=only_where(scopes, np.arange(len(scopes)) > 0),
        labels=pa.table(labels),
        configs=binaries(scanned.configs),
        encoded=encoded,
    )
