import numpy as np
from numpy.typing import NDArray

_Bytes = NDArray[np.uint8]

def contain(
    data: _Bytes, offsets: NDArray[np.int32] | NDArray[np.int64], part: bytes, among: _Bytes
) -> NDArray[np.bool_]:
    """Which marked texts hold `part`. Text i is `data[offsets[i] : offsets[i + 1]]`."""

def have_other_matrices(
    data: _Bytes, offsets: NDArray[np.int32] | NDArray[np.int64], dtype: bytes, among: _Bytes
) -> NDArray[np.bool_]:
    """Which marked texts hold a `[`, any digits and a comma, with no `dtype` before the `[`."""

def operands(
    data: _Bytes, offsets: NDArray[np.int32] | NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Cuts texts at each ` %`. Returns where each text's first piece ends and, for each cut, four
    places in `data`: the start and end of the piece before it, and of the name after it."""
