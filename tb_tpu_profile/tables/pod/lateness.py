"""Which hosts hold the others up. The Pod view and the straggler rule share these bounds."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from tb_tpu_profile.model.columns import Floats
from tb_tpu_profile.model.sequences import mean_known, median_known
from tb_tpu_profile.model.units import PS_PER_MS
from tb_tpu_profile.tables.pod.grid import INPUT, TRANSFER, Grid
from tb_tpu_profile.tables.pod.stragglers import (
    CONSTANT_IN,
    LEAST_ON_CPU_PS,
    Straggler,
    above_typical,
    chance_deviations,
    constantly_late,
    spread,
)

# Shares are of step time. Processes on a CPU compete for its cores, so they need far more.
STALL_LEAST_ON_CPU_PS = 250 * PS_PER_MS
WANDERING_SHARE = 0.10
WANDERING_SHARE_ON_CPU = 0.30
WANDERING_IN = 0.30
WANDERING_LEAST_STEPS = 3
STALL_SHARE = 0.5  # a single step in which a host is this late


class Lateness(Struct, frozen=True):
    late_ps: Floats  # by host and step: how long after a typical host
    stragglers: list[Straggler]  # the worst first


def lateness(grid: Grid, on_cpu: bool) -> Lateness:
    first = None
    for late in _signs(grid, on_cpu):
        found = Lateness(late, _stragglers(grid, late, on_cpu))
        if found.stragglers:
            return found
        first = first or found
    assert first is not None
    return Lateness(first.late_ps, _stalls(grid, first.late_ps, on_cpu))


def _stalls(grid: Grid, late: Floats, on_cpu: bool) -> list[Straggler]:
    if len(grid.hosts) < 2 or not grid.compared.any():
        return []
    late = grid.of_compared(late)
    steps = late >= max(STALL_SHARE * grid.step_ps * (1 + on_cpu), STALL_LEAST_ON_CPU_PS * on_cpu)
    lost = np.where(steps, late, 0).sum(axis=1)
    compared = int(grid.compared.any(axis=0).sum())
    return [
        Straggler(
            "stall",
            h,
            float(late[h, steps[h]].max()),
            steps[h],
            lost[h] / compared,
            int(steps[h].sum()),
        )
        for h in np.argsort(-lost, kind="stable")[: np.count_nonzero(lost)].tolist()
    ]


def _signs(grid: Grid, on_cpu: bool) -> Iterator[Floats]:
    """Ways to tell lateness, the surest first. The late host is the one that does not wait."""
    in_step = bool((grid.parts_ps[TRANSFER] > 0).any())
    if in_step and not np.isnan(grid.least_waiting_ps).all():
        yield above_typical(-grid.least_waiting_ps)
        if on_cpu and np.nansum(grid.least_waiting_ps):  # else no collective could be matched
            return
    yield above_typical(grid.most_work_ps)  # where the others wait outside any collective
    if not in_step:
        yield above_typical(grid.time_ps)


def _stragglers(grid: Grid, late: Floats, on_cpu: bool) -> list[Straggler]:
    if len(grid.hosts) < 2 or not grid.compared.any() or not grid.step_ps > 0:
        return []
    late = grid.of_compared(late)
    if constant := constantly_late(late, grid.step_ps, on_cpu):
        return constant
    if on_cpu:  # there, only lateness with a cause is told from the scheduler's whims
        late = np.minimum(late, above_typical(grid.parts_ps[INPUT]))
    return _changing(grid, late, on_cpu, chance_deviations(late))


def _changing(grid: Grid, late: Floats, on_cpu: bool, beyond_chance: float) -> list[Straggler]:
    last = np.nan_to_num(late, nan=-np.inf).argmax(axis=0)
    columns = np.arange(late.shape[1])
    worst, others = late[last, columns], late.copy()
    others[last, columns] = np.nan
    # The other hosts' disagreement is the noise. With few of them, their own steps' is.
    noise = spread(others.ravel(), 0)
    if len(grid.hosts) < 5:
        work = grid.of_compared(grid.most_work_ps).copy()
        work[last, columns] = np.nan
        noise = spread(work.ravel() - median_known(work.ravel()), 0) * (not on_cpu)
    least = (WANDERING_SHARE_ON_CPU if on_cpu else WANDERING_SHARE) * grid.step_ps
    steps = worst >= max(least, LEAST_ON_CPU_PS * on_cpu, beyond_chance * float(noise))
    compared = int(grid.compared.any(axis=0).sum())
    if steps.sum() < max(WANDERING_IN * compared, WANDERING_LEAST_STEPS):
        return []
    turns = np.bincount(last[steps])
    host, count = int(turns.argmax()), int(steps.sum())
    alone = turns[host] >= CONSTANT_IN * count
    return [
        Straggler(
            "intermittent" if alone else "wandering",
            host,
            float(mean_known(worst[steps])),
            steps & (last == host),
            float(worst[steps].sum()) / compared,
            count,
            int((turns > 0).sum()),
        )
    ]
