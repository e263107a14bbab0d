"""Per-host tables of allocator activity."""

import pyarrow as pa

# The allocator's state after each allocation or release, by allocator and time.
ALLOCATOR_SAMPLES = pa.schema(
    [
        ("allocator", pa.string()),
        ("time_ps", pa.int64()),
        ("stack_bytes", pa.int64()),
        ("heap_bytes", pa.int64()),
        ("free_bytes", pa.int64()),
        ("fragmentation", pa.float64()),
        ("lifetime_peak_bytes", pa.int64()),
    ]
)
