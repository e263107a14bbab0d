"""Ready-made tables of pod_viewer.json. One file covers the cores of every host.

The topology and the core counts are in `Facts.reported`.
"""

import pyarrow as pa

# They sum to `duration_ps`. `other_compute` is the remainder: compute with few FLOPs.
POD_PARTS = (
    "high_flops_compute",
    "other_compute",
    "infeed",
    "outfeed",
    "all_reduce_compute",  # all of the all-reduce time, in files that do not split it
    "all_reduce_sync",
    "send",
    "recv",
)

# "pod_steps": one row per step and core. A part that the file does not give is null.
POD_STEPS = pa.schema(
    [
        ("step", pa.int64()),
        ("core", pa.int64()),  # unique in the pod; channels refer to it
        ("hostname", pa.string()),
        ("chip", pa.int64()),
        ("node", pa.int64()),  # the core's place on its chip
        ("replica", pa.int64()),
        ("duration_ps", pa.int64()),
        *[(f"{part}_ps", pa.int64()) for part in POD_PARTS],
        ("bottleneck", pa.string()),  # in the file's words
    ]
)

# "pod_all_reduces": one row per step and op.
POD_ALL_REDUCES = pa.schema(
    [
        ("step", pa.int64()),
        ("name", pa.string()),
        ("occurrences", pa.int64()),  # over all cores
        ("mean_ps", pa.int64()),  # of one occurrence
        ("bytes", pa.int64()),  # of one occurrence
        ("replica_groups", pa.list_(pa.list_(pa.int64()))),
        ("text", pa.large_string()),  # the HLO instruction
    ]
)

# "pod_channels": one row per step and send/recv channel.
POD_CHANNELS = pa.schema(
    [
        ("step", pa.int64()),
        ("channel", pa.int64()),
        ("source_cores", pa.list_(pa.int64())),
        ("target_cores", pa.list_(pa.int64())),
        ("ops", pa.list_(pa.string())),
        ("occurrences", pa.int64()),
        ("mean_ps", pa.int64()),
        ("send_delay_ps", pa.int64()),
        ("bytes", pa.int64()),
        ("utilization", pa.float64()),  # of the link; fraction of 1
    ]
)
