from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int64]

DESCRIBES: int
OFFSET_BITS: int  # a locator is an event's length, shifted left by this, and its file offset

class Keys:
    """The distinct kinds of event, numbered in order of appearance."""

    def __len__(self) -> int: ...
    def absorb(self, other: Keys, kinds: NDArray[np.int32], first: int) -> None:
        """Adds the other's keys, and turns its numbers in `kinds` into ours plus `first`."""

    def messages(self) -> tuple[bytes, _Ints, _Ints]:
        """Data, starts and lengths of one XEvent a kind: its metadata id and describing stats."""

class StatUses:
    """What to do with each stat id of a plane: DESCRIBES, or the number of its integer column."""

    def __init__(self, uses: Mapping[int, int], occurrences_column: int) -> None: ...

def survey(window: bytes | memoryview) -> tuple[int, int, bytes]:
    """Of the whole XLine fields in the window: their size, how many are events, and the rest."""

def scan(
    window: bytes | memoryview,
    file_offset: int,
    base_ps: int,
    first_row: int,
    uses: StatUses,
    start: _Ints,
    duration: _Ints,
    kind: NDArray[np.int32],
    locator: _Ints,
) -> tuple[Keys, dict[int, tuple[NDArray[np.int32], _Ints]], int]:
    """Fills the columns with a surveyed window's events; a malformed one gets kind -1.

    Returns the kinds, the rows and values of each stat column, and how many durations were
    negative.
    """
