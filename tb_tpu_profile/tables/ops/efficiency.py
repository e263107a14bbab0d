"""Measured time against the roofline: how long an op would take at the hardware's peaks."""

from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.model.columns import (
    Floats,
    Mask,
    Rows,
    only_where,
    table_of_rows,
    take_or_null,
    to_numpy,
)
from tb_tpu_profile.model.grouping import Groups, Reduction, floats, ratio, with_columns
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.model.schemas.ops import OPS
from tb_tpu_profile.model.units import PS_PER_S
from tb_tpu_profile.tables.hardware import hardware_of
from tb_tpu_profile.tables.ops import physics
from tb_tpu_profile.tables.ops.doubts import doubts
from tb_tpu_profile.tables.ops.left_out import left_out_ops
from tb_tpu_profile.tables.ops.peaks import Peaks
from tb_tpu_profile.tables.ops.physics import running_ps
from tb_tpu_profile.tables.ops.tables import checked_ops
from tb_tpu_profile.tables.ops.totals import totals

# The columns of `rated` that add up: those that grow with an op's time, and with its runs.
TIMES = (
    *("self_ps", "handed_off_ps", "wasted_ps", "judged_ps", "unknown_flops_ps", "claimed_ps"),
    *("weight", "flop_work", "bandwidth_work"),
)
AMOUNTS = ("occurrences", "flops", "half_flops", "hbm_bytes", "own_hbm_bytes", "roofline_ps")
SUMS: dict[str, Reduction] = dict.fromkeys(TIMES + AMOUNTS, "sum")


@remembered
def rated_ops(profile: Profile) -> pa.Table:
    """`checked_ops`, row for row, with the columns of `rated`."""
    checked = checked_ops(profile)
    return rated(checked.ops, checked.peaks)


def rated_others(profile: Profile, rows: pa.Table) -> pa.Table:
    """The same for rows of OPS that are no ops, such as idle time."""
    limits = checked_ops(profile).peaks
    rows = with_columns(
        rows, handed_off_ps=pa.nulls(len(rows), pa.int64()), activity=np.zeros(len(rows), np.int8)
    )
    return rated(physics.checked(rows, limits, hardware_of(profile)).ops, limits)


def rated(ops: pa.Table, limits: Peaks) -> pa.Table:
    """Checked ops with the columns of `with_rates` and these, null where they cannot be known:

    - `flops` as written, and `half_flops`: the 16-bit work that would take as long
    - `roofline_ps`: the longest of computing at peak and of moving each memory's bytes at peak
    - `wasted_ps`: the time beyond that, and `judged_ps`: the time of which that is known
    - `bound`: compute, HBM, CMEM read and so on; or interconnect, or wait
    """
    container, start, wait, collective, claimed = (
        to_numpy(ops[name])
        for name in ("is_container", "is_start", "is_wait", "is_collective", "costs_claimed")
    )
    written, own, time = floats(ops, "model_flops"), floats(ops, "self_ps"), running_ps(ops)
    half_flops = written / floats(ops, "speedup")
    ops = with_columns(ops, flops=written, half_flops=half_flops)
    # A claim may be several times off, so nothing is called wasted on its word.
    roofline, bounds, bound = _roofline(ops, limits, ~(start | wait | collective | claimed))
    bound[wait], bound[collective] = len(bounds), len(bounds) + 1
    # A wait could be hidden behind other work altogether.
    roofline = np.where(wait & ~collective & ~np.isnan(time), 0, np.minimum(roofline, time))
    weight = np.where(np.isnan(own), floats(ops, "reported_time_share"), own)
    stated = {n: floats(ops, f"reported_{n}_utilization") for n in ("flop", "bandwidth")}
    unknown = np.isnan(half_flops) & np.isnan(stated["flop"]) & ~(container | start | wait)
    ops = with_columns(
        ops,
        own_hbm_bytes=np.where(start | wait, np.nan, floats(ops, "hbm_bytes")),
        roofline_ps=whole(roofline),
        wasted_ps=whole(time - roofline),
        judged_ps=whole(np.where(np.isnan(roofline), 0, own)),
        unknown_flops_ps=whole(np.where(unknown, own, 0)),
        claimed_ps=whole(np.where(claimed, own, 0)),
        weight=weight,
        **{f"{name}_work": use * weight for name, use in stated.items()},
        bound=take_or_null(pa.array([*bounds, "wait", "interconnect"]), bound),
    )
    return with_rates(ops, limits)


def whole(ps: Floats) -> pa.Array:
    unknown = ~(np.abs(ps) < 2.0**62)
    return only_where(pa.array(np.where(unknown, 0, ps).round().astype(np.int64)), ~unknown)


def possible(amount: Floats, ps: Floats, resource: str, peak: float | None) -> Floats:
    """The rate, or NaN if it is above the peak."""
    rate = ratio(amount * PS_PER_S, ps)
    most = physics.TOLERANCE * peak if peak else physics.MOST_PER_SECOND[resource]
    return np.where(rate <= most, rate, np.nan)


def with_rates(rows: pa.Table, limits: Peaks, whole_programs: bool = False) -> pa.Table:
    """Rates, intensity and utilizations, for ops or for sums of them.

    Only over whole programs do the bytes of asynchronous ops move within the rows' own time.
    """
    ps, flops, half = running_ps(rows), floats(rows, "flops"), floats(rows, "half_flops")
    moved = floats(rows, "hbm_bytes" if whole_programs else "own_hbm_bytes")
    byte_rate = possible(moved, ps, "bytes", limits.hbm_bytes_per_second)
    uses = {
        "flop": ratio(
            possible(half, ps, "flops", limits.flops_per_second), limits.flops_per_second
        ),
        "bandwidth": ratio(byte_rate, limits.hbm_bytes_per_second),
    }
    for name, use in uses.items():
        # Where a file states utilizations but no peaks, they are averaged over time.
        if rows[f"{name}_work"].null_count < len(rows):
            stated = ratio(floats(rows, f"{name}_work"), floats(rows, "weight"))
            use = np.where(np.isnan(use), stated, use)
        uses[name] = use.clip(max=1)
    return with_columns(
        rows,
        flops_per_second=possible(flops, ps, "flops", None),
        peak_flops_per_second=np.where(half > 0, ratio(flops, half), 1)
        * (limits.flops_per_second or np.nan),
        bytes_per_second=byte_rate,
        intensity=ratio(flops, floats(rows, "hbm_bytes")),
        **{f"{name}_utilization": use for name, use in uses.items()},
    )


def _roofline(ops: pa.Table, limits: Peaks, applies: Mask) -> tuple[Floats, list[str], Rows]:
    """The least time, what may limit an op, and which of those does, or -1."""
    seconds = {
        "compute": ratio(floats(ops, "half_flops"), limits.flops_per_second),
        "HBM": ratio(floats(ops, "hbm_bytes"), limits.hbm_bytes_per_second),
    }
    for memory, peak in limits.on_chip_bytes_per_second.items():
        kind, access = memory.split("_")
        seconds[f"{kind.upper()} {access}"] = np.nan_to_num(floats(ops, f"{memory}_bytes")) / peak
    longest, slowest = seconds["compute"], np.zeros(len(ops), np.int32)
    for place, each in enumerate(seconds.values()):
        slowest[each > longest] = place
        longest = np.maximum(longest, each)  # unknown if any one is
    longest = np.where(applies & (longest > 0), longest, np.nan)
    slowest[np.isnan(longest)] = -1
    return longest * PS_PER_S, list(seconds), slowest


class HardwarePeaks(msgspec.Struct):
    device_type: str | None
    flops_per_second: float | None
    flops_source: str | None
    hbm_bytes_per_second: float | None
    hbm_source: str | None
    cores_per_chip: int
    megacore: bool
    speedups: dict[str, float] | None
    ridge: float | None


class OpUtilization(msgspec.Struct):
    """`*_utilization` is over the time that ops ran; `*_utilization_with_idle` over all time."""

    flops: float | None
    hbm_bytes: float | None
    busy_ps: int | None
    total_ps: int | None
    flops_per_second: float | None
    peak_flops_per_second: float | None  # for this mix of types
    bytes_per_second: float | None
    flop_utilization: float | None
    flop_utilization_with_idle: float | None
    bandwidth_utilization: float | None
    bandwidth_utilization_with_idle: float | None
    unknown_flops_ps: int
    claimed_ps: int  # in kernels whose costs are their authors' claims
    wasted_ps: int | None
    judged_ps: int
    estimated: bool
    hbm_estimated: bool
    doubts: list[str]  # what was left out as impossible
    peaks: HardwarePeaks

    def when_busy(self, share: float) -> "OpUtilization":
        """With the figures that count idle time, where ops run for this share of all time."""
        flop, bandwidth = self.flop_utilization, self.bandwidth_utilization
        return msgspec.structs.replace(
            self,
            total_ps=self.busy_ps and round(self.busy_ps / share),
            flop_utilization_with_idle=flop and flop * share,
            bandwidth_utilization_with_idle=bandwidth and bandwidth * share,
        )


@remembered
def utilization(profile: Profile) -> OpUtilization:
    """The whole run's FLOPs and HBM bytes against the peaks, with every figure that goes in."""
    checked, times = checked_ops(profile), totals(profile)
    ops = rated_ops(profile)
    rest = [{"self_ps": times.unattributed_ps}] if times.unattributed_ps else []
    others = pa.concat_tables([left_out_ops(profile), table_of_rows(OPS, rest)])
    parts = (ops, rated_others(profile, others)) if len(others) else (ops,)
    rows = pa.concat_tables(each.select(list(SUMS)) for each in parts)
    total = Groups(np.zeros(len(rows), np.int8)).collapse(rows, SUMS)
    sums: dict[str, Any] = dict.fromkeys(OpUtilization.__struct_fields__)
    sums |= next(iter(with_rates(total, checked.peaks, whole_programs=True).to_pylist()), {})
    busy = sums.get("self_ps") and (sums["self_ps"] or 0) + (sums["handed_off_ps"] or 0)
    sums |= {
        **{name: sums[name] or 0 for name in ("unknown_flops_ps", "claimed_ps", "judged_ps")},
        "busy_ps": busy,
        "estimated": bool(pc.any(ops["costs_estimated"]).as_py()),
        "hbm_estimated": bool(pc.any(ops["hbm_estimated"]).as_py()),
        "doubts": doubts(profile),
        "peaks": msgspec.convert(checked.peaks, HardwarePeaks, from_attributes=True),
    }
    found = OpUtilization(**{name: sums[name] for name in OpUtilization.__struct_fields__})
    if busy and times.idle_ps is not None:  # work in the thread pool goes on between the events
        return found.when_busy(busy / max(sums["self_ps"] + times.idle_ps, busy))
    return found.when_busy(times.stated_busy_share) if times.stated_busy_share else found
