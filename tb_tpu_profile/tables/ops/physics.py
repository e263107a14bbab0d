"""Holds each op's FLOPs and bytes to what its hardware can do.

A rate above the peak means that an input is wrong. If the peak is the profile's own, the op's
figure is left out. If the user gave the peak and the compiler's counts refute it, the peak is.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from tb_tpu_profile.meaning import dtypes, op_classes
from tb_tpu_profile.meaning.op_texts import hbm_shares
from tb_tpu_profile.meaning.work import COLLECTIVES, Activity, are_among
from tb_tpu_profile.model.columns import Floats, Mask, take_or_null, to_numpy
from tb_tpu_profile.model.grouping import floats, ratio, with_columns
from tb_tpu_profile.model.units import PS_PER_S
from tb_tpu_profile.tables.ops.peaks import Peaks

# Published peaks are rounded, and clocks boost. Up to here, a rate is the peak itself.
TOLERANCE = 1.05
# Where the peaks are unknown: several times what any chip does.
MOST_PER_SECOND = {"flops": 5e16, "bytes": 5e13}
_WAITS = (
    *(Activity.COLLECTIVE_WAIT, Activity.TRANSFER_WAIT, Activity.INFEED),
    *(Activity.SPARSE_CORE_WAIT, Activity.BARRIER),
)
_REFUTING_SHARE = 0.01  # of the time that ops ran


class Excess(NamedTuple):
    """Ops whose figures are above a peak."""

    resource: str  # "flops" or "bytes"
    rows: Mask
    refutes_peak: bool


class Checked(Struct, frozen=True):
    """`ops` has the columns of OPS, `handed_off_ps`, `activity` and these:

    - `speedup`: its own type's peak over the 16-bit one; null if that is not known
    - `is_matmul`, `is_container`, `is_start`, `is_wait`, `is_collective`
    """

    ops: pa.Table
    peaks: Peaks  # less any that the ops refute
    excesses: list[Excess]


def running_ps(rows: pa.Table) -> Floats:
    own, late = floats(rows, "self_ps"), rows["handed_off_ps"]
    return (
        own if late.null_count == len(late) else own + np.nan_to_num(floats(rows, "handed_off_ps"))
    )


def checked(
    ops: pa.Table, peaks: Peaks, hardware: str, given: Collection[str] = (), sharers: int = 1
) -> Checked:
    """`given` has the resources whose peaks the user gave. An op may borrow the peaks of all
    `sharers`, the devices that run on the same cores."""
    category, name = ops["category"], ops["name"]
    estimated = to_numpy(ops["costs_estimated"], unknown=False)
    # An op that only contains others has no costs of its own: they are theirs.
    container = op_classes.are_control_flow(category)
    container |= ~estimated & (floats(ops, "total_ps") > floats(ops, "self_ps"))
    activity, start = to_numpy(ops["activity"]), op_classes.are_starts(category, name)
    wait = (op_classes.are_ends(category, name) | are_among(activity, _WAITS)) & ~start
    custom = op_classes.are_custom_calls(category) & ~estimated
    # The compiler cannot see into a custom call, such as a Pallas kernel, so 0 means unknown.
    flops, written, moved = (
        np.where(container | (custom & (values == 0)), np.nan, values)
        for values in (floats(ops, column) for column in ("flops", "model_flops", "bytes"))
    )
    written = np.where(np.isnan(written), flops, written)
    hbm, hbm_estimated = _hbm_bytes(ops, moved, hardware, start, wait)
    is_matmul = op_classes.are_matmuls(category)
    if "holds_matmul" in ops.column_names:  # off a TPU, it may be any fusion or library call
        is_matmul = is_matmul | to_numpy(ops["holds_matmul"], unknown=False)
    speedup = _speedups(ops, flops, written, is_matmul, peaks)

    ps = running_ps(ops)
    # The bytes of an asynchronous op move while other ops run, not in its own time.
    amounts = {"flops": written / speedup, "bytes": np.where(start | wait, np.nan, hbm)}
    limits = {"flops": peaks.flops_per_second, "bytes": peaks.hbm_bytes_per_second}
    excesses, wrong = [], {}
    for resource, amount in amounts.items():
        rate, most = ratio(amount * PS_PER_S, ps), MOST_PER_SECOND[resource]
        over = rate > TOLERANCE * sharers * (limits[resource] or most)
        # Off a TPU, bytes are counted from shapes, and a cache may serve them.
        counted = over & ~custom & (resource == "flops" or hardware == "TPU")
        refutes = resource in given and np.nansum(ps[counted]) > _REFUTING_SHARE * np.nansum(ps)
        if over.any():
            excesses.append(Excess(resource, over, bool(refutes)))
        peaks = peaks.without(resource) if refutes else peaks
        wrong[resource] = rate > most if refutes else over

    # Without a cost estimate a kernel has no bytes, and FLOPs that count its loops' bodies once.
    no_flops = wrong["flops"] | (custom & np.isnan(moved))
    # An estimate of traffic is an upper bound, and the peak is a tighter one.
    bounded = wrong["bytes"] & (estimated | hbm_estimated)
    no_bytes = wrong["bytes"] & ~bounded
    hbm = np.where(bounded, ps / PS_PER_S * (peaks.hbm_bytes_per_second or np.nan), hbm)
    impossible = pa.array(["flops", "bytes", "both"])
    ops = with_columns(
        ops,
        flops=np.where(no_flops, np.nan, flops),
        model_flops=np.where(no_flops, np.nan, written),
        bytes=np.where(no_bytes, np.nan, moved),
        hbm_bytes=np.where(no_bytes, np.nan, hbm),
        reported_flop_utilization=_reported(ops, "flop", no_flops | custom),
        reported_bandwidth_utilization=_reported(ops, "bandwidth", wrong["bytes"] | start | wait),
        handed_off_ps=pc.if_else(container, None, ops["handed_off_ps"]),
        costs_claimed=custom & ~np.isnan(moved),
        hbm_estimated=hbm_estimated,
        impossible=take_or_null(impossible, wrong["flops"] + 2 * no_bytes - 1),
        speedup=speedup,
        is_matmul=is_matmul,
        is_container=container,
        is_start=start,
        is_wait=wait,
        is_collective=are_among(activity, COLLECTIVES),
    )
    return Checked(ops, peaks, excesses)


def _reported(ops: pa.Table, name: str, void: Mask) -> Floats:
    stated = floats(ops, f"reported_{name}_utilization")
    return np.where(void | (stated > TOLERANCE), np.nan, stated.clip(max=1))


def _hbm_bytes(
    ops: pa.Table, moved: Floats, hardware: str, start: Mask, wait: Mask
) -> tuple[Floats, Mask]:
    """Where a TPU's file counts all memories together, an op's text says where its arrays lie."""
    hbm, estimated = (
        np.where(np.isnan(moved), np.nan, floats(ops, "hbm_bytes")),
        np.zeros_like(wait),
    )
    if hardware != "TPU":
        return moved, estimated
    rows = np.flatnonzero(np.isnan(hbm) & ~np.isnan(moved))
    share = hbm_shares(ops["text"].take(rows))
    estimated[rows] = share < 1
    # A copy between memories passes through HBM once, which is put down to its start.
    share = np.select([~estimated[rows], start[rows], wait[rows]], [share, share > 0, 0], share)
    hbm[rows] = np.where(moved[rows] == 0, 0, moved[rows] * share)
    return hbm, estimated


def _speedups(
    ops: pa.Table, flops: Floats, written: Floats, multiplies: Mask, peaks: Peaks
) -> Floats:
    unknown = dict.fromkeys(dtypes.NARROW, np.nan)
    known = unknown if peaks.speedups is None else peaks.speedups
    family = dtypes.families(ops["dtype"])
    place = to_numpy(pc.index_in(family, pa.array(list(known), pa.string())), unknown=-1)
    by_type = np.array([*known.values(), 1.0])[place]
    # A TPU's compiler states both FLOPs as written and as 16-bit work.
    stated = (flops > 0) & (flops != written) & ~to_numpy(ops["costs_estimated"], unknown=False)
    return np.where(stated & (written > 0), ratio(written, flops), np.where(multiplies, by_type, 1))
