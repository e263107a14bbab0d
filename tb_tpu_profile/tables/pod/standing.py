"""How the hosts of a run stand against each other."""

from typing import Any

import numpy as np
from msgspec import Struct

from tb_tpu_profile.model.columns import Floats
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.model.sequences import whole
from tb_tpu_profile.model.units import counted, format_share, format_time
from tb_tpu_profile.tables.pod.grid import Grid, recorded_pod
from tb_tpu_profile.tables.pod.lateness import lateness
from tb_tpu_profile.tables.pod.old_files import old_grid
from tb_tpu_profile.tables.pod.stragglers import Straggler

_NOTABLE_SHIFT = 0.01  # of a step


class Standing(Struct, frozen=True):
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
        if straggler.pattern == "stall":
            first = grid.labels[int(straggler.steps.argmax())]
            return f"`{name}` stalls in {steps} ({first}): it is up to {late} behind a typical host"
        if straggler.pattern == "intermittent":
            return f"`{name}` is slow at times: it is {late} behind a typical host, in {steps}"
        return (
            f"The straggler is wandering: in {steps}, one of {straggler.hosts_in_turn:,} hosts is"
            f" {late} behind the rest, most often `{name}`"
        )

    def timeline_link(self, host: int, first: int, last: int) -> dict[str, Any] | None:
        """These steps of this host, beside a typical one, which is moved if its clock differs."""
        grid, steps = self.grid, slice(first, last + 1)
        hosts = list(dict.fromkeys([host, grid.typical_beside(host, steps)]))
        spans = np.array(
            [
                np.fmin.reduce(grid.start_ps[hosts, steps], axis=1),
                np.fmax.reduce(grid.end_ps[hosts, steps], axis=1),
            ]
        )
        shift = self._shift_ps(hosts, spans)
        spans[:, -1] += shift
        start, end = whole(np.fmin.reduce(spans[0])), whole(np.fmax.reduce(spans[1]))
        if start is None or end is None:
            return None
        names = [grid.hosts[number] for number in hosts]
        return {
            "view": "timeline",
            "host": names[0],
            **({"beside": names[1]} if names[1:] else {}),
            "start_ps": start,
            "end_ps": max(end, start + 1),
            **({"shift": f"{names[-1]}:{shift}"} if shift else {}),
        }

    def _shift_ps(self, hosts: list[int], spans: Floats) -> int:
        """What lines the last host up with the first: their collectives or, without any, steps."""
        errors = self.grid.clock_errors_ps[hosts]
        shift, (starts, ends) = errors[0] - errors[-1], spans
        if np.isnan(shift) and starts.max() > ends.min():
            shift = starts[0] - starts[-1]
        return round(shift) if abs(shift) > _NOTABLE_SHIFT * self.grid.step_ps else 0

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
