"""Setting aside times that cannot be true, so that analyses can add times up in 64 bits."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.model import limits
from tb_tpu_profile.model.columns import Ints, Rows
from tb_tpu_profile.model.contents import Notice
from tb_tpu_profile.model.units import PS_PER_S

HOUR_PS = 3600 * PS_PER_S  # the slices of a shorter trace are not worth adding up to check
_OP_COLUMNS = ("long_name", "hlo_op", "tf_op", "_r", "step_name", "_ipl_stage_name")
_OP_NAMES = ":|^(train|test|TraceContext|Memcpy|Iterator|Eager|Function|Pjit)"
_DURATION = (0, 24 * HOUR_PS)
_STAT_RANGES = {
    "device_offset_ps": (-(2**61), 2**61),
    "device_duration_ps": _DURATION,
    "dma_stall_duration_ps": _DURATION,
}


def possible_stats(
    stats: Mapping[str, tuple[Rows, Ints]], notices: list[Notice]
) -> dict[str, tuple[Rows, Ints]]:
    kept = dict(stats)
    for name, (low, high) in _STAT_RANGES.items():
        if name not in stats:
            continue
        rows, values = stats[name]
        if values.min(initial=0) < low or values.max(initial=0) > high:
            possible = (values >= low) & (values <= high)
            kept[name] = rows[possible], values[possible]
            message = f"Values of {name} that cannot be true were ignored."
            notices.append(Notice("impossible-value", message, int((~possible).sum())))
    return kept


def has_ops_or_steps(tracks: pa.Table, kinds: pa.Table) -> bool:
    """Only those are summed in integers, so other traces keep whatever durations they state.

    Real Horovod timelines state slices of nine days each.
    """
    return (
        any(hardware != "CPU" for hardware in tracks["hardware"].to_pylist())
        or any(kinds[column].null_count < len(kinds) for column in _OP_COLUMNS)
        or bool(pc.any(pc.match_substring_regex(kinds["name"], _OP_NAMES)).as_py())
    )


def shorten_to_fit(duration_ps: Ints, notices: list[Notice]) -> bool:
    """Makes instants of the longest slices until the rest can be summed. Whether there were any."""
    if duration_ps.sum(dtype=np.float64) <= limits.SUMMED_PS:
        return False
    order = np.argsort(duration_ps, kind="stable")
    longest = order[np.cumsum(duration_ps[order], dtype=np.float64) > limits.SUMMED_PS]
    duration_ps[longest] = 0
    message = "The slices add up to over 53 days, so the longest are shown as instants."
    notices.append(Notice("impossible-time", message, len(longest)))
    return True
