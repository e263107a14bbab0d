"""The numberings return each row's number and each number's first row. Null is a key too."""

import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int64]
_Bytes = NDArray[np.uint8]

def number_words(keys: _Ints, valid: _Bytes | None = None) -> tuple[_Ints, _Ints]: ...
def number_texts(
    data: _Bytes, offsets: NDArray[np.int32] | _Ints, valid: _Bytes | None = None
) -> tuple[_Ints, _Ints]: ...
def positions(known: _Ints, wanted: _Ints) -> _Ints:
    """Where each of `wanted` is first in `known`; -1 if nowhere."""
