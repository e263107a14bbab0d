"""How the hosts of a run stand against each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tb_tpu_profile.analyses.pod.grid import Grid, recorded_pod
from tb_tpu_profile.analyses.pod.lateness import Straggler, lateness
from tb_tpu_profile.analyses.pod.old_files import old_grid
from tb_tpu_profile.analyses.pod.sequences import whole
from tb_tpu_profile.model.columns import Floats
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.model.units import counted, format_share, format_time


@dataclass(frozen=True)
class Standing:
    grid: Grid
    late_ps: Floats
    stragglers: list[Straggler]

    @property
    def step_count(self) -> int:
        return int(self.grid.compared.any(axis=0).sum())

    def sentence(self, straggler: Straggler) -> str:
        """Without a full stop."""
        grid, name = self.grid, self.grid.hosts[straggler.host]
        share = format_share(straggler.late_ps / grid.step_ps)
        late = f"{format_time(straggler.late_ps)} ({share} of a step)"
        steps = f"{straggler.late_steps:,} of {counted(self.step_count, 'step')}"
        if straggler.pattern == "constant":
            return f"`{name}` is constantly slow: it is {late} behind a typical host, in {steps}"
        if straggler.pattern == "intermittent":
            return f"`{name}` is slow at times: it is {late} behind a typical host, in {steps}"
        return (
            f"The straggler is wandering: in {steps}, one of {straggler.hosts_in_turn:,} hosts is"
            f" {late} behind the rest, most often `{name}`"
        )

    def timeline_link(self, host: int, first: int, last: int) -> dict[str, Any] | None:
        """These steps of this host, beside a typical one."""
        grid = self.grid
        hosts = list(dict.fromkeys([host, grid.typical_beside(host)]))
        starts = np.fmin.reduce(grid.start_ps[hosts, first : last + 1], axis=1)
        ends = np.fmax.reduce(grid.end_ps[hosts, first : last + 1], axis=1)
        # Where clocks are far apart, a range that took in both would show neither.
        shown = slice(1 if starts.max() > ends.min() else None)
        start, end = whole(np.fmin.reduce(starts[shown])), whole(np.fmax.reduce(ends[shown]))
        if start is None or end is None:
            return None
        names = ",".join(grid.hosts[number] for number in hosts)
        return {
            "view": "timeline",
            "hosts": names,
            "start_ps": start,
            "end_ps": max(end, start + 1),
        }

    def link_to(self, straggler: Straggler) -> dict[str, Any] | None:
        """A step in which it is as late as it usually is."""
        distance = np.abs(self.late_ps[straggler.host] - straggler.late_ps)
        step = int(np.where(straggler.steps, distance, np.inf).argmin())
        return self.timeline_link(straggler.host, step, step)


@remembered
def standing(profile: Profile) -> Standing | None:
    grid = old_grid(profile) or recorded_pod(profile).grid
    if grid is None:
        return None
    on_cpu = all(host.facts.hardware == "CPU" for host in profile.hosts)
    found = lateness(grid, on_cpu)
    return Standing(grid, found.late_ps, found.stragglers)
