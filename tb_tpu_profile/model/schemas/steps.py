"""Per-host tables of steps and of the input pipeline."""

import pyarrow as pa

# Each instant of a step's period belongs to exactly one part; `gap` runs to the next step.
STEP_PARTS = ("compute", "collectives", "input", "copies", "compilation", "host", "idle", "gap")

# One row per step and device; `device` is null where the step is the host's as a whole.
STEPS = pa.schema(
    [
        ("device", pa.string()),
        ("step", pa.int64()),
        ("label", pa.string()),  # "train 10"
        ("start_ps", pa.int64()),  # null in old summaries
        ("duration_ps", pa.int64()),
        ("period_ps", pa.int64()),  # start to next start; null for the last step
        ("inferred", pa.bool_()),
        ("excluded", pa.string()),  # why the statistics leave it out
        # They sum to the period or, where that is null, to the duration.
        *[(f"{part}_ps", pa.int64()) for part in STEP_PARTS],
    ]
)

INPUT_OPS = pa.schema(
    [
        ("name", pa.string()),
        # Enqueue, Demanded file read, Advanced file read, Preprocessing or Unknown
        ("category", pa.string()),
        ("occurrences", pa.int64()),
        ("total_ps", pa.int64()),
        ("self_ps", pa.int64()),
    ]
)
