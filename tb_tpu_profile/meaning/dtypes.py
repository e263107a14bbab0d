"""The element type that an op computes in, which decides its peak."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.meaning.op_texts import Arrays
from tb_tpu_profile.meaning.text_columns import (
    Texts,
    batches,
    captured,
    contains,
    have_other_matrices,
    matches,
    on_distinct,
)
from tb_tpu_profile.model.columns import Mask, take_or_null

# The families that chips have rates for, the narrowest first.
_FAMILIES = {
    "int4": "[su][24]",
    "fp4": r"f4e\w+",
    "int8": "[su]8",
    "fp8": r"f8e\w+",
    "half": "b?f16",
    "f32": "f32",
    "f64": "f64",
}
NARROW = ("int4", "fp4", "int8", "fp8")
_FAMILY_NAMES = pa.array(list(_FAMILIES))


def _ranks(dtypes: pa.Array) -> np.ndarray:
    rank = np.full(len(dtypes), -1)
    for position, pattern in enumerate(_FAMILIES.values()):
        rank[matches(dtypes, f"^({pattern})$")] = position
    return rank


@on_distinct
def families(dtypes: pa.Array) -> pa.Array:
    """`s8` is "int8", and both `bf16` and `f16` are "half". Null if no matmul runs in the type."""
    return take_or_null(_FAMILY_NAMES, _ranks(dtypes))


def result_types(texts: Texts) -> pa.Array:
    """Of the first array that each instruction's text gives."""
    heads = pa.concat_arrays([pc.utf8_slice_codeunits(each, 0, 160) for each in batches(texts)])
    return captured(heads, r"= \(*(?P<dtype>[a-z]\w*)\[")[0]


def operand_types(texts: Texts, matmuls: Mask) -> pa.Array:
    """The type in which each of the marked ops multiplies, if its text tells."""
    mixed = np.flatnonzero(have_other_matrices(texts, "bf16", matmuls))
    mixed = mixed[matches(texts.take(mixed), r"[ (/](f(16|32|64)|[su][248]|f[48]e\w+)\[\d+,")]
    position = np.where(contains(texts, "(bf16[", matmuls), len(mixed), -1)  # the usual case
    position[mixed] = np.arange(len(mixed))
    found = pa.concat_arrays([*map(_multiplied, batches(texts.take(mixed))), pa.array(["bf16"])])
    return take_or_null(found, position)


def _multiplied(texts: pa.Array) -> pa.Array:
    """A fusion also reads scales, masks and residuals, so take its two narrowest matrices.

    They are multiplied in the wider type, but float32 beside 16 bits is converted first.
    """
    arrays = Arrays.of(texts)
    (dtype,) = captured(arrays.spellings, r"^(?P<dtype>\w+)\[\d+,")
    rank = _ranks(dtype)[arrays.spelling]
    order = np.flatnonzero((rank >= 0) & arrays.is_operand)
    order = order[np.lexsort((rank[order], arrays.row[order]))]
    rows, first, counts = np.unique(arrays.row[order], return_index=True, return_counts=True)
    narrowest, second = order[first], order[first + (counts > 1)]
    half = list(_FAMILIES).index("half")
    chosen = np.full(len(texts), -1)
    chosen[rows] = arrays.spelling[np.where(rank[narrowest] == half, narrowest, second)]
    return take_or_null(dtype, chosen)
