"""A message is `lengths[i]` bytes at `starts[i]` of `data`; a negative length is an empty one.

A field is a value and a size. For a delimited field they are its payload's start and length; for
any other, its 64 bits and SCALAR; for a missing one, 0 and ABSENT.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_Bytes = bytes | bytearray | memoryview | NDArray[np.uint8]
_Ints = NDArray[np.int64]

SCALAR: int
ABSENT: int

def walk(window: _Bytes, offset: int = 0) -> tuple[_Ints, int]:
    """Rows of numbers, values and sizes of the fields whose header lies in the window, and where
    the next field starts: past the window if the last payload is, before its end if a header is
    cut off or malformed. `offset` is added to the payloads' starts."""

def explode(data: _Bytes, starts: _Ints, lengths: _Ints, number: int) -> tuple[_Ints, _Ints, _Ints]:
    """Message index, start and length of every occurrence of a repeated, delimited field."""

def pick(
    data: _Bytes, starts: _Ints, lengths: _Ints, numbers: Sequence[int]
) -> tuple[_Ints, _Ints, NDArray[np.bool_]]:
    """Values and sizes of singular fields, a row per number, and which messages are malformed."""

def pick_one_of(data: _Bytes, starts: _Ints, lengths: _Ints, scalars: int, delimited: int) -> _Ints:
    """Rows of each message's field 1, and of the number, value and size of its oneof's member.

    `scalars` and `delimited` have a bit for the number of each member. Number 0 stands for none.
    """

def gather(data: _Bytes, starts: _Ints, lengths: _Ints) -> tuple[_Ints, NDArray[np.uint8]]:
    """The spans joined, as the offsets and data of an Arrow large binary array."""
