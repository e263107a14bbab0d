"""The ledger's time for computing, collectives and copies, shared out among the ops."""

import numpy as np
import pyarrow as pa
from msgspec import Struct

from tb_tpu_profile.meaning.work import COLLECTIVES, COPIES, Activity, are_among
from tb_tpu_profile.model.columns import Floats, to_numpy
from tb_tpu_profile.model.grouping import floats, ratio
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.model.schemas.ledger import Cause
from tb_tpu_profile.tables.budget.usual_ops import ops_per_step
from tb_tpu_profile.tables.hardware import hardware_of
from tb_tpu_profile.tables.ops.left_out import left_out_ops
from tb_tpu_profile.tables.ops.physics import running_ps
from tb_tpu_profile.tables.ops.tables import checked_ops
from tb_tpu_profile.tables.steps.usual import usual_step

_ACTIVITIES = {
    Cause.OPS: (Activity.COMPUTE,),
    Cause.SPARSE_CORE: (Activity.SPARSE_CORE_WAIT,),
    Cause.COLLECTIVE: COLLECTIVES,
    Cause.COPY: COPIES,
}
# A usual step is scaled to the median by up to this much. Beyond it, the time is not these ops'.
_MOST_STRETCH = 1.12


class OpTime(Struct, frozen=True):
    """Per step and device. The arrays are by row of `timed_ops`."""

    ps: dict[Cause, Floats]
    unplaced_ps: dict[Cause, float]  # the rest of the ledger's time

    @property
    def total_ps(self) -> Floats:
        return np.sum(list(self.ps.values()), axis=0)


def _weights(profile: Profile, ops: pa.Table) -> tuple[Floats, float, bool]:
    """Of each op and of nameless work, and whether they are times of a step."""
    if (step := ops_per_step(profile)) is not None:
        handed_off = np.nan_to_num(ratio(running_ps(ops), floats(ops, "self_ps")), nan=1)
        return step.ps * handed_off, step.nameless_ps, True
    if any(host.facts.event_count for host in profile.hosts):
        return np.zeros(len(ops)), 0, True
    column = "self_ps" if ops["self_ps"].null_count < len(ops) else "reported_time_share"
    pruned = float(np.nansum(floats(left_out_ops(profile), column)))
    return np.nan_to_num(floats(ops, column)), pruned, False


@remembered
def op_time(profile: Profile) -> OpTime:
    """Where ops overlap, as on a GPU's streams or a CPU's threads, each gives up the same share."""
    step, ops = usual_step(profile), checked_ops(profile).ops
    assert step is not None
    activity, (weights, nameless, are_times) = to_numpy(ops["activity"]), _weights(profile, ops)
    found = OpTime({}, {})
    for cause, activities in _ACTIVITIES.items():
        own, ledger_ps = weights * are_among(activity, activities), step.ps(cause)
        whole = own.sum() + nameless * (cause is Cause.OPS)
        scale = ledger_ps / whole if whole else 0
        ps = own * (min(scale, _MOST_STRETCH) if are_times else scale)
        if cause is Cause.OPS and hardware_of(profile) == "CPU":
            # A loop's own thread waits while others run its ops, so it gets only what is left.
            loops = weights * (activity == Activity.CONTROL_FLOW)
            ps += loops * min(max(ledger_ps - ps.sum(), 0) / max(loops.sum(), 1), 1)
        found.ps[cause], found.unplaced_ps[cause] = ps, max(ledger_ps - float(ps.sum()), 0)
    return found
