"""Piece i is the word `word[i]` of the text `row[i]`. Rows ascend."""

import numpy as np
from numpy.typing import NDArray

_Bytes = NDArray[np.uint8]
_Ints = NDArray[np.int64]
_Numbers = NDArray[np.int32]

def split(data: _Bytes, offsets: _Ints, separator: int) -> tuple[_Numbers, _Numbers, bytes, bytes]:
    """`row` and `word`, then buffers of the words' offsets (int64) and bytes.

    Empty pieces are left out.
    """

def expand(
    row: _Numbers, word: _Numbers, bounds: _Ints, inner: _Numbers
) -> tuple[_Numbers, _Numbers]:
    """The pieces when each word w becomes the words `inner[bounds[w] : bounds[w + 1]]`."""

def drop_repeats(row: _Numbers, word: _Numbers, longest: int) -> tuple[_Numbers, _Numbers]:
    """The pieces when a stretch of words that repeats at once stands once, shortest first."""

def join(
    count: int, row: _Numbers, word: _Numbers, letters: _Bytes, bounds: _Ints
) -> tuple[_Ints, _Bytes]:
    """The offsets and bytes of `count` texts, with a slash between pieces."""
