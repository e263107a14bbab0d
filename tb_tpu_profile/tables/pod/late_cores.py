"""A chip that holds up the others of its own host."""

import numpy as np
from msgspec import Struct

from tb_tpu_profile.model.columns import Floats, to_numpy
from tb_tpu_profile.model.grouping import Groups, floats
from tb_tpu_profile.model.profile import Host, Profile, remembered
from tb_tpu_profile.model.sequences import median_known
from tb_tpu_profile.model.units import counted, format_share, format_time
from tb_tpu_profile.tables.pod.stragglers import Straggler, above_typical, constantly_late
from tb_tpu_profile.tables.steps.merging import of_main_devices, same_step
from tb_tpu_profile.tables.steps.summaries import steps


class LateCore(Struct, frozen=True):
    host: Host
    device: str
    late: Straggler
    step_ps: float
    step_count: int
    work_ps: float
    typical_work_ps: float
    collectives_ps: float  # its own, in which it waits for nobody

    @property
    def sentence(self) -> str:
        """Without a full stop."""
        share = format_share(self.late.late_ps / self.step_ps)
        late = f"{format_time(self.late.late_ps)} ({share} of a step)"
        return (
            f"`{self.device}` holds up the other chips: it is {late} behind a typical one, in"
            f" {self.late.late_steps:,} of {counted(self.step_count, 'step')}"
        )


@remembered
def late_cores(profile: Profile) -> list[LateCore] | None:
    """For a run with one host that has several. In a pod, such a chip makes its host late."""
    hosts = [host for host in profile.hosts if host.facts.device_count]
    if len(hosts) != 1:
        return None
    table = of_main_devices(hosts[0].table(steps))
    table = table.filter(table["device"].is_valid())
    cores = Groups(table["device"])
    if len(cores) < 2:
        return None
    columns = same_step(table, cores.of_row)
    compared = np.bincount(columns.of_row, to_numpy(table["excluded"].is_null())) == len(cores)
    if not compared.any():
        return None

    def grid(*parts: str) -> Floats:
        cells = np.zeros((len(cores), len(columns)))
        cells[cores.of_row, columns.of_row] = sum(floats(table, f"{part}_ps") for part in parts)
        return cells[:, compared]

    work, collectives = grid("compute", "copies", "input"), grid("collectives")
    waiting = collectives + grid("idle")
    step_ps = float(np.median(work + waiting + grid("compilation", "host", "gap")))
    # A chip with more work is late only if the others wait for it that long.
    late = np.minimum(above_typical(work), above_typical(-waiting))
    names, usual_work = table["device"].take(cores.first).to_pylist(), median_known(work, 1)
    return [
        LateCore(
            hosts[0],
            names[each.host],
            each,
            step_ps,
            int(compared.sum()),
            usual_work[each.host],
            float(np.median(np.delete(usual_work, each.host))),
            float(np.median(collectives[each.host])),
        )
        for each in constantly_late(late, step_ps, on_cpu=False)
    ]
