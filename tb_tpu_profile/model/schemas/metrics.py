"""PyTorch/XLA's metrics, as read from event files."""

import pyarrow as pa

TABLE = "xla_metrics"

# One row per file. The lists but `tags` have one item per scalar, in the order written.
METRICS = pa.schema(
    [
        ("file", pa.string()),
        ("tags", pa.list_(pa.string())),
        ("tag", pa.large_list(pa.int32())),  # index into tags
        ("step", pa.large_list(pa.int64())),
        ("wall_time", pa.large_list(pa.float64())),  # Unix seconds
        ("value", pa.large_list(pa.float64())),
    ]
)
