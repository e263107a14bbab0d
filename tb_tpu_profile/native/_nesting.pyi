import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int64]
_Kinds = NDArray[np.int32]
_Flags = NDArray[np.uint8]

def parents(
    start: _Ints, duration: _Ints, bounds: _Ints, kind: _Kinds | None, apart: _Flags | None
) -> NDArray[np.int32]: ...
def depths(
    start: _Ints, duration: _Ints, bounds: _Ints, kind: _Kinds | None, apart: _Flags | None
) -> NDArray[np.int32]: ...
def self_times(
    start: _Ints, duration: _Ints, bounds: _Ints, kind: _Kinds | None, apart: _Flags | None
) -> _Ints: ...
def check_order(start: _Ints, duration: _Ints, bounds: _Ints) -> tuple[NDArray[np.bool_], int, int]:
    """Which groups are out of order; the earliest start; the latest end."""

def unsettled(start: _Ints) -> _Ints:
    """The rows that a sort by start may move: few, unless spans were written as they ended."""

def rows_of_kinds(kind: _Kinds, wanted: _Flags) -> _Ints: ...
def mark_kinds(kind: _Kinds, used: _Flags) -> None: ...
