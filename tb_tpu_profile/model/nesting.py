"""Which span lies inside which. No format stores this; it follows from the times."""

from functools import cached_property

import numpy as np
import numpy.typing as npt

from tb_tpu_profile.model.columns import Ints, Mask
from tb_tpu_profile.native import _nesting


class Nesting:
    """For spans sorted by start, the longer first, within each group of `bounds`.

    Spans whose `kind` is marked in `apart` have no parent and no children.
    """

    def __init__(
        self,
        start: Ints,
        duration: Ints,
        bounds: Ints | None = None,
        kind: npt.NDArray[np.int32] | None = None,
        apart: Mask | None = None,
    ) -> None:
        self._spans = (
            np.ascontiguousarray(start, np.int64),
            np.ascontiguousarray(duration, np.int64),
            np.array([0, len(start)], np.int64) if bounds is None else bounds,
            kind if apart is not None and apart.any() else None,
            None if apart is None else apart.view(np.uint8),
        )

    @cached_property
    def parent(self) -> npt.NDArray[np.int32]:
        """The innermost span that includes each span, or -1."""
        return _nesting.parents(*self._spans)

    @cached_property
    def depth(self) -> npt.NDArray[np.int32]:
        """The row on screen: the nesting level, or lower where spans overlap without nesting.

        Spans of one group and depth never overlap.
        """
        return _nesting.depths(*self._spans)

    @cached_property
    def self_ps(self) -> Ints:
        """Duration less that of the direct children, and never negative."""
        return _nesting.self_times(*self._spans)
