"""Reading scattered records of a file in few, bounded reads."""

import numpy as np

from tb_tpu_profile.model.columns import Ints

_GAP_BYTES = 64 << 10
_READ_BYTES = 4 << 20


def nearby_runs(offsets: Ints) -> list[int]:
    """Bounds that cut ascending offsets into runs, each worth one read."""
    if not len(offsets):
        return [0]
    apart = (np.diff(offsets) > _GAP_BYTES) | (np.diff(offsets // _READ_BYTES) > 0)
    return [0, *(np.flatnonzero(apart) + 1).tolist(), len(offsets)]
