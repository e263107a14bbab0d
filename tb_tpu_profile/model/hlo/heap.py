"""One memory space of one module, as the compiler planned it or reported on it."""

import numpy as np
import pyarrow as pa
from msgspec import Struct, field

from tb_tpu_profile.model.columns import Ints

GROUPS = PARAMETER, OUTPUT, THREAD_LOCAL, CONSTANT, TEMPORARY = (
    "Parameter",
    "Output",
    "Thread-local",
    "Constant",
    "Temporary",
)

HEAP_BUFFERS = pa.schema(
    [
        ("id", pa.int64()),  # null for a row that stands for several
        ("name", pa.string()),  # of the instruction that defines it
        ("element", pa.string()),  # its place in the instruction's tuple: "1,0"
        ("group", pa.string()),  # what its allocation is for: one of GROUPS, if that is known
        ("bytes", pa.int64()),
        ("unpadded_bytes", pa.int64()),
        ("at_peak", pa.bool_()),  # these sum to the peak
        # The heap events that take and free its memory; null if no trace covers it.
        ("start", pa.int64()),
        ("end", pa.int64()),
        ("shape", pa.large_string()),
        ("opcode", pa.string()),
        ("scope", pa.string()),
        ("source", pa.string()),
    ]
)


def _none() -> Ints:
    return np.empty(0, np.int64)


class Heap(Struct):
    """Positions count heap events. Entry i of the sizes is before event i, so there is one more."""

    peak_bytes: int
    buffers: pa.Table  # of HEAP_BUFFERS
    peak_position: int = 0  # the event that reaches the peak
    sizes: Ints = field(default_factory=_none)
    # Only temporaries lose their padding in these two.
    unpadded_peak_bytes: int | None = None
    unpadded_sizes: Ints = field(default_factory=_none)
    instruction_names: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    # Rows of the id, start and end of each temporary that added to the heap.
    spans: Ints = field(default_factory=lambda: np.empty((0, 3), np.int64))
    # Sums of allocations. None is unknown.
    parameter_bytes: int | None = None
    output_bytes: int | None = None
    non_reusable_bytes: int | None = None
    lifelong_bytes: int | None = None  # parameters, outputs and constants
    allocated_bytes: int | None = None  # those and the temporaries' arenas, gaps included
    ran_out: bool = False  # it comes from an out-of-memory message
    limit_bytes: int | None = None  # which says that there was this much
    caveats: list[str] = field(default_factory=list)

    @property
    def needed_bytes(self) -> int:
        """What one run takes from the device. Thread-local temporaries are not allocated."""
        return max(self.peak_bytes, self.allocated_bytes or 0)
