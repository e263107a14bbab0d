"""Telling a late host or chip from noise, by how late each one is in each step."""

import math
from typing import Literal

import numpy as np
from msgspec import Struct

from tb_tpu_profile.model.columns import Floats, Mask
from tb_tpu_profile.model.sequences import median_known, middle_pair
from tb_tpu_profile.model.units import PS_PER_MS

# Shares are of step time. Processes on a CPU compete for its cores, so they need far more.
CONSTANT_SHARE = 0.03
CONSTANT_SHARE_ON_CPU = 0.20
LEAST_ON_CPU_PS = 3 * PS_PER_MS
CONSTANT_IN = 0.75  # of the steps
FEW_STEPS = 3  # fewer need twice the share
_MARGIN = 3  # deviations beyond what the unluckiest of so many equal hosts would show
_DEVIATIONS_PER_MAD = 1.4826


class Straggler(Struct, frozen=True):
    """`constant`: late in nearly every step. `intermittent`: in some. `wandering`: hosts take
    turns, and this one most often. `stall`: far behind, in a step or two."""

    pattern: Literal["constant", "intermittent", "wandering", "stall"]
    host: int
    late_ps: float  # in a step in which it is late
    steps: Mask  # in which it is late
    lost_ps: float  # per step, over all steps
    late_steps: int  # in which any host is late
    hosts_in_turn: int = 1


def above_typical(values: Floats) -> Floats:
    return values - middle_pair(values, 0)[0]


def spread(deviations: Floats, axis: int) -> Floats:
    return _DEVIATIONS_PER_MAD * median_known(np.abs(deviations), axis)


def chance_deviations(late: Floats) -> float:
    return math.sqrt(2 * math.log(len(late))) + _MARGIN


def constantly_late(late: Floats, step_ps: float, on_cpu: bool) -> list[Straggler]:
    """`late` has a row for each host, or for each core of one."""
    counts = (~np.isnan(late)).sum(axis=1)
    usual = median_known(late, 1)
    least_ps = (CONSTANT_SHARE_ON_CPU if on_cpu else CONSTANT_SHARE) * step_ps
    least = max(least_ps, LEAST_ON_CPU_PS * on_cpu) * np.where(counts < FEW_STEPS, 2, 1)
    if counts.max() < FEW_STEPS:
        noise = spread(usual, 0) * (len(late) > 2) * np.ones(len(usual))
    else:
        own = spread(late - usual[:, None], 1)
        noise = np.fmax(own, median_known(own)) / np.sqrt(counts.clip(min=1))
    steps = late >= least[:, None] / 2
    is_constant = (usual >= least) & (usual >= chance_deviations(late) * noise)
    is_constant &= steps.sum(axis=1) >= CONSTANT_IN * counts
    hosts = np.flatnonzero(is_constant)
    return [
        Straggler("constant", h, usual[h], steps[h], usual[h], int(steps[h].sum()))
        for h in hosts[np.argsort(-usual[hosts], kind="stable")].tolist()
    ]
