import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int64]
_Kinds = NDArray[np.int32]
_Flags = NDArray[np.uint8]

def add_runs(
    start: _Ints, duration: _Ints, kind: _Kinds, row_of_kind: _Kinds, nested: bool, sums: _Ints
) -> None:
    """Adds count, time and self time to the three columns of `sums`. Row -1 skips a kind.

    If `nested`, the spans are sorted by start, the longer first.
    """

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
