import numpy as np
import pyarrow as pa
import pytest

from tb_tpu_profile.meaning import dtypes, text_columns
from tb_tpu_profile.model.columns import shared_rows

TEXTS = [
    "%a = bf16[8,8] fusion(bf16[8,8] %x, f32[] %s, bf16[8,8] %y)",
    None,
    "%b = bf16[8,8] fusion(s8[8,8] %x, s8[8,8]{1,0:S(1)} %y)",
    "[8,",
    "f32[8",
]


@pytest.mark.parametrize("rows", [[4, 3, 2, 1, 0, -1, 2], [2, -1], []])
def test_rows_that_point_to_texts_read_as_copies_do(rows, monkeypatch):
    monkeypatch.setattr(text_columns, "_ROWS_AT_ONCE", 2)
    shared = shared_rows(pa.array(TEXTS, pa.large_string()), np.array(rows, int))
    every = np.ones(len(rows), bool)
    assert shared.to_pylist() == [TEXTS[row] if row >= 0 else None for row in rows]
    assert text_columns.contains(shared, "S(1)").tolist() == [row == 2 for row in rows]
    assert text_columns.matches(shared, "^%a").tolist() == [row == 0 for row in rows]
    others = text_columns.have_other_matrices(shared, "bf16", every)
    assert others.tolist() == [row in (2, 3) for row in rows]
    multiplied = dtypes.operand_types(shared, every)
    assert multiplied.to_pylist() == [{0: "bf16", 2: "s8"}.get(row) for row in rows]
