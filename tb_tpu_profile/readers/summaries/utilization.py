"""The overview's percentages and top ops, the same from JSON and from protobuf."""

from collections.abc import Callable, Iterable

from tb_tpu_profile.model.schemas.reported import TopOp
from tb_tpu_profile.readers.summaries.figures import Summary

# Key of `Reported` -> the files' name. A profiler leaves 0 where it measured nothing, so a 0 is
# believed only if another figure of its group is not 0.
_GROUPS = (
    {"mxu_utilization": "mxu_utilization_percent"},
    {"flop_utilization_of_roofline": "flop_rate_utilization_relative_to_roofline"},
    {"memory_bandwidth_utilization": "memory_bw_utilization_relative_to_hw_limit"},
    {"device_duty_cycle": "device_duty_cycle_percent"},
    {"outside_compilation_share": "device_op_time_outside_compilation_percent"},
    {"device_idle_share": "device_idle_time_percent", "host_idle_share": "host_idle_time_percent"},
    {
        "compute_16bit_share": "device_compute_16bit_percent",
        "compute_32bit_share": "device_compute_32bit_percent",
    },
    {
        "host_op_placement_share": "host_tf_op_percent",
        "device_op_placement_share": "device_tf_op_percent",
    },
    {"host_eager_share": "host_op_time_eager_percent"},
    {"device_eager_share": "device_op_time_eager_percent"},
)


def add_percentages(summary: Summary, percent: Callable[[str], float | None]) -> None:
    for group in _GROUPS:
        shares = {key: summary.share(percent(name), 100) for key, name in group.items()}
        if any(shares.values()):
            summary.state(**shares)


def add_top_ops(
    summary: Summary, ops: Iterable[tuple[str, str, float | None, float | None]]
) -> None:
    """From (name, type, share of self time, GFLOP/s)."""
    top_ops = [
        TopOp(
            name=name,
            type=kind or None,
            self_share=summary.share(share),
            flops_per_second=summary.amount(gigaflops and gigaflops * 1e9),
        )
        for name, kind, share, gigaflops in ops
    ]
    summary.state(top_ops=top_ops)
