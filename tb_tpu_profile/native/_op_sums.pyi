import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int64]
_Floats = NDArray[np.float64]
_Kinds = NDArray[np.int32]
_Flags = NDArray[np.uint8]

def add_runs(
    start: _Ints,
    duration: _Ints,
    kind: _Kinds,
    row_of_kind: _Kinds,
    nested: bool,
    sums: _Ints,
    counted: _Flags | None = None,
) -> bool:
    """Adds count, time and self time to the three columns of `sums`. Row -1 skips a kind.

    Returns whether the spans are sorted by start, the longer first, as `nested` ones must be. Those
    that are not `counted` go to the last row.
    """

def add_rows(values: _Floats, row: _Kinds, place: _Ints, sums: _Floats) -> None:
    """`sums[place] += values[row]` for each pair. One that is out of range is skipped."""

def extent(start: _Ints, duration: _Ints, kind: _Kinds, wanted: _Flags) -> list[int]:
    """The first start and the last end of the wanted kinds' spans; empty if there are none."""

def append_covered(
    start: _Ints,
    duration: _Ints,
    kind: _Kinds,
    wanted: _Flags,
    starts: _Ints,
    ends: _Ints,
    count: int,
) -> int:
    """Writes the union of the wanted kinds' sorted spans from `count` on. Returns the new count."""
