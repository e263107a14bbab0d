"""Setting aside times that cannot be true, so that analyses can add times up in 64 bits."""

from collections.abc import Mapping

import numpy as np

from tb_tpu_profile.model import limits
from tb_tpu_profile.model.columns import Ints, Rows
from tb_tpu_profile.model.contents import Notice
from tb_tpu_profile.model.units import PS_PER_S

_HOUR_PS = 3600 * PS_PER_S
_DURATION = (0, 24 * _HOUR_PS)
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


def shorten_to_fit(duration_ps: Ints, span_ps: int, notices: list[Notice]) -> bool:
    """Makes instants of the longest slices until the rest can be summed. Whether there were any."""
    if span_ps < _HOUR_PS or duration_ps.sum(dtype=np.float64) <= limits.SUMMED_PS:
        return False
    order = np.argsort(duration_ps, kind="stable")
    longest = order[np.cumsum(duration_ps[order], dtype=np.float64) > limits.SUMMED_PS]
    duration_ps[longest] = 0
    message = "The slices add up to over 53 days, so the longest are shown as instants."
    notices.append(Notice("impossible-time", message, len(longest)))
    return True
