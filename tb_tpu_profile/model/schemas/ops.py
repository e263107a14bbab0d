"""Per-host tables of HLO ops, framework ops and GPU kernels. Times and costs are totals."""

import pyarrow as pa

# Op text can be most of a file, so rows only point to it; see `columns.shared_rows`.
OP_TEXT = pa.dictionary(pa.int32(), pa.large_string())

# One row per HLO op of a module, summed over the host's devices. No idle row.
OPS = pa.schema(
    [
        ("module", pa.string()),  # jit_f(12)
        ("program_id", pa.uint64()),
        ("name", pa.string()),  # fusion.3
        ("category", pa.string()),
        ("scope", pa.string()),  # jit(f)/mlp/dot_general
        ("op_type", pa.string()),
        # These four are filled in for the whole run; see tables/ops/labels.py.
        ("kernel", pa.string()),  # the Pallas kernel that it runs
        ("phase", pa.string()),  # forward, backward, recompute, optimizer or other
        ("part", pa.string()),  # of the model: layers_*/mlp
        ("dtype", pa.string()),  # of a matmul's operands, or else of the result
        ("source", pa.string()),  # file:line; for the whole run, in the user's own code
        ("source_stack", pa.large_string()),
        ("text", OP_TEXT),  # the HLO instruction
        ("shape", pa.large_string()),
        ("deduplicated_name", pa.string()),
        ("parent", pa.string()),  # of a SparseCore op: the TensorCore op that started it
        ("occurrences", pa.int64()),  # on a GPU, each kernel counts
        ("runs", pa.int64()),  # fewer than `occurrences` where one run launches several kernels
        ("total_ps", pa.int64()),
        ("self_ps", pa.int64()),
        ("normalized_ps", pa.int64()),  # total time, had the clock not been scaled
        ("dma_stall_ps", pa.int64()),
        ("flops", pa.float64()),  # as bf16 work: an int8 multiply counts half
        ("model_flops", pa.float64()),  # as written
        ("bytes", pa.float64()),  # all memories together
        # By memory; all null where the file gives no breakdown.
        ("hbm_bytes", pa.float64()),
        ("cmem_read_bytes", pa.float64()),
        ("cmem_write_bytes", pa.float64()),
        ("vmem_read_bytes", pa.float64()),
        ("vmem_write_bytes", pa.float64()),
        ("eager", pa.bool_()),
        ("costs_estimated", pa.bool_()),  # from the HLO, not recorded
        # These three too; see tables/ops/physics.py.
        ("costs_claimed", pa.bool_()),  # by a kernel's author
        ("hbm_estimated", pa.bool_()),  # from where its arrays lie
        ("impossible", pa.string()),  # what was left out for that reason: flops, bytes or both
        # What op_profile.json gives, at times with no absolute figure. Fractions of 1.
        ("reported_time_share", pa.float64()),  # of all time, idle included
        ("reported_flop_utilization", pa.float64()),
        ("reported_bandwidth_utilization", pa.float64()),
        ("reported_fused", pa.large_string()),  # JSON: [{name, category, text, scope}]
    ]
)

# Device time that belongs to no op. In a host's `ops` summary it is one row per cause, with this
# category and the cause as its name; the merged table leaves those rows out.
UNATTRIBUTED = "Unattributed"

# One row per device, or per host for work on the host's processors.
OP_WINDOWS = pa.schema(
    [
        ("device", pa.string()),
        ("idle_ps", pa.int64()),
        ("busy_ps", pa.int64()),  # self time of all ops, the unattributed included
    ]
)

# XLA:CPU ops that went on running in the thread pool after their events ended.
HANDOFFS = pa.schema(
    [("module", pa.string()), ("name", pa.string()), ("handed_off_ps", pa.int64())]
)

# One row per framework op and side. No idle row.
FRAMEWORK_OPS = pa.schema(
    [
        ("side", pa.string()),  # "host" or "device"
        ("type", pa.string()),
        ("name", pa.string()),
        ("stage", pa.string()),  # of an input pipeline, whose stages share a few names
        ("occurrences", pa.int64()),
        ("total_ps", pa.int64()),
        ("self_ps", pa.int64()),
        ("flops", pa.float64()),
        ("model_flops", pa.float64()),
        ("bytes", pa.float64()),
        ("bound_by", pa.string()),  # only where a summary file states it
        ("eager", pa.bool_()),
        ("tensor_core_share", pa.float64()),
        ("costs_estimated", pa.bool_()),
        ("module", pa.string()),  # with `op_name`, its costliest row in OPS
        ("op_name", pa.string()),
    ]
)

# The inside of each op that is a Pallas kernel. The row without a region is the op itself, in
# those of its runs that have regions.
REGIONS = pa.schema(
    [
        ("module", pa.string()),
        ("name", pa.string()),
        ("region", pa.string()),
        ("within", pa.string()),  # the region around it
        ("input", pa.int64()),  # which one a wait is for, from 1
        ("occurrences", pa.int64()),
        ("total_ps", pa.int64()),
        ("self_ps", pa.int64()),
        ("unavoidable_ps", pa.int64()),  # while the pipeline fills or drains
    ]
)

# How full the compiler keeps each unit during a kernel.
KERNEL_UNITS = pa.schema(
    [
        ("module", pa.string()),
        ("name", pa.string()),
        ("unit", pa.string()),
        ("sampled_ps", pa.float64()),
        ("used_ps", pa.float64()),
    ]
)

# One row per GPU kernel configuration.
KERNELS = pa.schema(
    [
        ("name", pa.string()),
        ("op", pa.string()),  # the framework op
        ("module", pa.string()),
        ("op_name", pa.string()),  # its row in OPS
        ("grid", pa.string()),  # "x,y,z"
        ("block", pa.string()),
        ("registers", pa.int64()),
        ("static_shared_bytes", pa.int64()),
        ("dynamic_shared_bytes", pa.int64()),
        ("occupancy", pa.float64()),  # fraction of 1
        ("uses_tensor_cores", pa.bool_()),
        ("tensor_core_eligible", pa.bool_()),
        ("occurrences", pa.int64()),
        ("total_ps", pa.int64()),
        ("min_ps", pa.int64()),
        ("max_ps", pa.int64()),
    ]
)
