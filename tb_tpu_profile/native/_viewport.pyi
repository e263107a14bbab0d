from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

_Ints = npt.NDArray[np.int64]
_Rows = npt.NDArray[np.int32]

def sort_into_lanes(
    depth: _Rows, track_bounds: _Ints, first_row: int, order: _Rows
) -> tuple[_Ints, _Ints]:
    """Writes the rows, counted from `first_row`, to `order` by track, depth and row.

    Returns where each lane ends in `order`, and how many lanes each track has.
    """

class Lanes:
    @property
    def tree(self) -> tuple[npt.NDArray[Any], ...]:
        """Each block's start, the time before it, and each node's longest duration and its row."""

    def __init__(
        self,
        start: _Ints,
        duration: _Ints,
        order: _Rows,
        lane_bounds: _Ints,
        tree: Sequence[npt.NDArray[Any]] | None = None,
    ) -> None: ...
    def overlapping(self, lanes: _Ints, start: int, end: int) -> tuple[_Ints, _Ints]:
        """For each lane, the first and end place of its spans that reach into [start, end)."""

    def sample(
        self, first: _Ints, end: _Ints, bucket: _Ints, offset: int, capacity: int
    ) -> tuple[_Ints, _Ints]:
        """Slices per lane, and their columns: row, count, start, end and busy time.

        Each `bucket` is a power of two. Times, and the buckets' edges, have `offset` added.
        """

    def count_starts(self, edges: _Ints) -> _Ints:
        """How many spans start from each edge up to the next."""

    def locate(self, rows: _Ints, first: _Ints, end: _Ints) -> _Ints:
        """The lanes and the places of rows, each looked for in lanes `first` to `end - 1`."""

    def keeping(self, kind: _Rows, wanted: npt.NDArray[np.uint8]) -> tuple[_Rows, _Ints]:
        """The order and lane bounds of the spans of the wanted kinds."""

    def totals(
        self,
        first: _Ints,
        end: _Ints,
        start_time: int,
        end_time: int,
        kind: _Rows,
        parent: _Rows,
        kinds: int,
    ) -> _Ints:
        """By kind: the count, the time inside the range, and the children's time inside it."""

class Extremes:
    """A tree over a counter's values, laid out like that of `Lanes`."""

    def __init__(self, values: npt.NDArray[np.float64]) -> None: ...
    def between(self, cuts: _Ints) -> npt.NDArray[np.float64]:
        """The lowest and the highest value from each cut up to the next. NaN is passed over."""

def varints(values: _Ints) -> bytes: ...
def hash_without_digits(offsets: _Rows, text: npt.NDArray[np.uint8]) -> npt.NDArray[np.uint32]: ...
