"""Matmuls run in float32, on a chip that is faster in a narrower type."""

import numpy as np
import pyarrow.compute as pc

from tb_tpu_profile.findings.finding import Evidence, Finding, NotChecked, Outcome, Passed
from tb_tpu_profile.findings.op_costs import NO_OPS, op_costs
from tb_tpu_profile.meaning import gpu_kernels
from tb_tpu_profile.meaning.signs import Advice
from tb_tpu_profile.model.columns import Floats, Mask, to_numpy
from tb_tpu_profile.model.grouping import floats, ratio
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.model.units import PS_PER_S
from tb_tpu_profile.tables import thresholds
from tb_tpu_profile.tables.framework import advice
from tb_tpu_profile.tables.hardware import hardware_of
from tb_tpu_profile.tables.ops.efficiency import rated_ops
from tb_tpu_profile.tables.ops.labels import types_inside
from tb_tpu_profile.tables.ops.peaks import peaks
from tb_tpu_profile.tables.ops.physics import running_ps

_MOST_PASSES = 6  # of a TPU's matrix unit, at the highest precision


def narrowing(profile: Profile) -> str:
    return advice(profile, Advice.NARROWER_TYPE).format(half=peaks(profile).half)


@remembered
def _wide(profile: Profile) -> tuple[Mask, Floats]:
    """The float32 matmuls, and the part of each op's time that 16 bits might save."""
    ops, peak = rated_ops(profile), peaks(profile).flops_per_second
    wide = to_numpy(pc.and_(ops["is_matmul"], pc.equal(ops["dtype"], "f32")), unknown=False).copy()
    if hardware_of(profile) == "TPU" and wide.any():  # a fusion may convert what it reads
        inside = types_inside(profile, ops.select(["module", "name"]).filter(wide))
        wide[wide] = to_numpy(pc.equal(inside, "f32"), unknown=True)
    if hardware_of(profile) == "GPU":  # without HLO, only a kernel's name tells
        wide |= to_numpy(ops["module"].is_null()) & gpu_kernels.multiply_float32(ops["name"])
    # Half the bytes take half the time, but no op gets past the 16-bit peak.
    least = ratio(ratio(floats(ops, "flops"), peak) * PS_PER_S, running_ps(ops))
    left = np.where(_without_tf32(profile), 0.25, 0.5)
    return wide, wide * (1 - np.fmax(least, left)).clip(min=0)


def _without_tf32(profile: Profile) -> Mask:
    """Float32 kernels that leave unused the tensor cores which this GPU has for that type."""
    names, speedups = rated_ops(profile)["name"], peaks(profile).speedups or {}
    if hardware_of(profile) != "GPU" or speedups.get("f32") != 1 / 2:
        return np.zeros(len(names), bool)
    return gpu_kernels.multiply_without_matrix_units(names)


def _speaks(profile: Profile) -> bool:
    if (costs := op_costs(profile)) is None or not peaks(profile).half:
        return False
    wide, saved = _wide(profile)
    worth_it = costs.share @ saved >= thresholds.NAMED_SHARE
    return bool(costs.share[wide].sum() >= thresholds.WIDE_DTYPE_SHARE and worth_it)


def explained_by_type(profile: Profile) -> Mask:
    """A TPU has no published float32 peak, so these may be as fast as that type allows."""
    ops = rated_ops(profile)
    if not peaks(profile).matrix_unit or not _speaks(profile):
        return np.zeros(len(ops), bool)
    return _wide(profile)[0] & (floats(ops, "flop_utilization") >= 0.75 / _MOST_PASSES)


def check(profile: Profile) -> Outcome:
    if (costs := op_costs(profile)) is None:
        return NO_OPS
    limits = peaks(profile)
    if not limits.half:
        return NotChecked("The chip is unknown, or has no faster type than float32.")
    ops, (wide, saved) = rated_ops(profile), _wide(profile)
    if not wide.any() and not pc.any(pc.and_(ops["is_matmul"], ops["dtype"].is_valid())).as_py():
        return NotChecked("No matmul has a known type.")
    share, lost = costs.share * wide, costs.share * saved
    summary = f"Matmuls in float32 take {costs.amount(share.sum())}"
    if not _speaks(profile) or (culprit := costs.culprit(share)) is None:
        return Passed(f"{summary}.")
    by_name = culprit.op["module"] is None and share.sum() < thresholds.WIDE_BY_NAME_SHARE
    guessed = by_name or hardware_of(profile) == "CPU"
    tf32 = f" {advice(profile, Advice.USE_TF32)}" * bool(_without_tf32(profile)[culprit.row])
    one_pass = (
        " At the default precision a TPU rounds float32 operands to bfloat16 anyway, but moves"
        " twice the bytes; at a higher one it takes three or six passes."
    )
    return [
        Finding(
            "wide-dtype",
            "info" if guessed else thresholds.severity_of(min(lost.sum(), 0.49)),
            culprit.subject,
            f"{summary}, most of all {culprit.described}; this chip is faster in {limits.half}.",
            narrowing(profile) + one_pass * bool(limits.matrix_unit) + tf32,
            costs.per_step(lost.sum()),
            [
                *costs.evidence("In float32 matmuls", share, culprit),
                Evidence("16-bit peak", limits.flops_per_second, "flop/s"),
            ],
            culprit.link(),
        )
    ]
