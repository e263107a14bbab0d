"""The step time of a run: its median, its spread and its parts."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from tb_tpu_profile.model.columns import Ints, to_numpy
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.model.schemas.steps import STEP_PARTS
from tb_tpu_profile.tables.steps.merging import run_steps


class StepTime(Struct, frozen=True):
    """Over the steps that are not excluded, each from its start to the next one's."""

    count: int
    median_ps: int
    mean_ps: int
    deviation_ps: int | None  # of the sample; unknown for one step
    minimum_ps: int
    p10_ps: int
    p90_ps: int
    maximum_ps: int
    parts_ps: dict[str, int | None]  # the mean of each of STEP_PARTS; None if a file omits it

    def share(self, *parts: str) -> float | None:
        known = [time for part in parts if (time := self.parts_ps[part]) is not None]
        return sum(known) / self.mean_ps if known and self.mean_ps else None


@remembered
def counted_steps(profile: Profile) -> pa.Table:
    """The rows of `run_steps` that statistics use."""
    table = run_steps(profile)
    return table.filter(table["excluded"].is_null())


@remembered
def step_time(profile: Profile) -> StepTime | None:
    return statistics_of(counted_steps(profile))


def statistics_of(counted: pa.Table) -> StepTime | None:
    """For rows of `merging.MERGED`."""
    if not len(counted):
        return None
    times: Ints = to_numpy(counted["time_ps"])
    p10, median, p90 = np.quantile(times, [0.1, 0.5, 0.9]).tolist()
    totals = {part: pc.sum(counted[f"{part}_ps"]).as_py() for part in STEP_PARTS}
    return StepTime(
        count=len(times),
        median_ps=round(median),
        mean_ps=round(float(times.mean())),
        deviation_ps=round(float(times.std(ddof=1))) if len(times) > 1 else None,
        minimum_ps=int(times.min()),
        p10_ps=round(p10),
        p90_ps=round(p90),
        maximum_ps=int(times.max()),
        parts_ps={p: None if t is None else round(t / len(times)) for p, t in totals.items()},
    )
