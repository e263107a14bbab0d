import numpy as np
import numpy.typing as npt

_Ints = npt.NDArray[np.int64]
_Rows = npt.NDArray[np.int32]

def merge_spans(
    start: _Ints,
    duration: _Ints,
    kind: _Rows,
    node_of_kind: _Rows,
    parent: _Rows,
    breaks: _Ints,
    slack: int,
    out_start: _Ints | None,
    out_duration: _Ints | None,
    out_node: _Rows | None,
) -> int:
    """Writes a span for each node on the path of each op, in recording order; returns how many.

    A span goes on through the next op that has its node, unless a time in `breaks` lies between
    them, or a gap longer than both `slack` and twice the span. Ops without a node are passed over.
    With no outputs, it only counts.
    """
