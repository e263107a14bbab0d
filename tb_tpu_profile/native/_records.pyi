import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int64]
_Floats = NDArray[np.float64]

def frame(data: bytes, longest: int) -> tuple[_Ints, _Ints, int, int, int]:
    """Where whole payloads start and end; the bytes used; how many bytes were not a sound
    record; and the size of the record that the unused bytes begin, if known, else 0."""

def scalars(
    data: bytes, starts: _Ints, ends: _Ints
) -> tuple[_Ints, _Floats, _Floats, _Ints, NDArray[np.uint8], int]:
    """Step, wall time and value of each scalar; the offsets and bytes of their tags, laid out
    as Arrow strings; and how many records were not events."""
