"""The Pod view."""

import statistics
from typing import Literal

import numpy as np
from msgspec.structs import asdict

from tb_tpu_profile.model.columns import Floats
from tb_tpu_profile.model.errors import UnavailableError, UsageError
from tb_tpu_profile.model.profile import Profile
from tb_tpu_profile.model.sequences import median_known, whole
from tb_tpu_profile.model.units import counted
from tb_tpu_profile.tables.budget.devices import doubt_about_the_rest
from tb_tpu_profile.tables.communication.collective import Collective
from tb_tpu_profile.tables.communication.table import traced_rows
from tb_tpu_profile.tables.pod import old_files
from tb_tpu_profile.tables.pod.grid import PARTS as STEP_PARTS
from tb_tpu_profile.tables.pod.host_tables import core_steps
from tb_tpu_profile.tables.pod.late_cores import LateCore, late_cores
from tb_tpu_profile.tables.pod.slices import slice_traffic
from tb_tpu_profile.tables.pod.standing import Standing, standing
from tb_tpu_profile.tables.pod.stragglers import Straggler
from tb_tpu_profile.views.pod.absent import absent_hosts
from tb_tpu_profile.views.pod.heat_map import PodHeat, heat_map
from tb_tpu_profile.views.pod.replies import (
    PodCollective,
    PodHost,
    PodLink,
    PodStraggler,
    PodSummary,
    PodTopology,
    PodView,
)
from tb_tpu_profile.views.replies import Place

TABLE = "hosts"
COLUMNS = {
    "heat_map": [],
    "topology": [],
    "hosts": ["host", "late_ps", "time_ps", *(f"{part}_ps" for part in STEP_PARTS)],
    "stragglers": ["host", "device", "pattern", "late_ps", "late_steps"],
    "collectives": [
        "name",
        "axes",
        "bytes",
        "group_size",
        "transfer_ps",
        "waiting_ps",
        "hidden_share",
    ],
    "slices": ["rendezvous", "transfer_type", "bytes", "slack_ps", "stall_ps", "occurrences"],
    "channels": ["channel", "source_cores", "target_cores", "bytes", "mean_ps"],
}
_MOST_STRAGGLERS = 16
_NO_STEPS = "Hosts are compared step by step, and no steps were found. Capture several steps."
_ALONE = (
    "This view compares hosts and cores, and the run has only one. Capture every host of the job,"
    " by giving all their addresses or by letting each write to the same log directory."
)


def unavailable(profile: Profile) -> str | None:
    several = len(profile.hosts) > 1
    if old_files.old_grid(profile):
        return None
    if not several and not any((host.facts.device_count or 0) > 1 for host in profile.hosts):
        return None if slice_traffic(profile) else _ALONE
    if any(len(table) for _, table in profile.tables(core_steps)) or slice_traffic(profile):
        return None
    return _NO_STEPS


def view(
    profile: Profile,
    *,
    by: Literal["host", "core"] = "host",
    first: int = 0,
    last: int | None = None,
) -> PodView:
    """Hosts side by side. The heat map has a row per host or core, and covers the steps at
    positions `first` to `last`."""
    found = standing(profile)
    heat = heat_map(found, by, first, last) if found else None
    return PodView(**asdict(_summary(profile)), heat_map=heat)


def _summary(profile: Profile) -> PodSummary:
    found, cores = standing(profile), late_cores(profile)
    grid = found.grid if found else None
    stragglers = _stragglers(found, cores or []) if found else []
    absent = absent_hosts(profile, grid, old_files.old_grid(profile) is not None)
    compared = found and found.step_count and (len(found.grid.hosts) > 1 or cores is not None)
    mesh = old_files.topology(profile)
    doubt = doubt_about_the_rest(profile) if compared and not stragglers else None
    return PodSummary(
        verdict=_verdict(found, cores) + (f" {doubt}" if doubt else ""),
        verdict_level="warning"
        if stragglers
        else "clear"
        if compared and not absent and not doubt
        else "unknown",
        host_count=len(grid.hosts) if grid else len(profile.hosts),
        core_count=int(grid.core_counts.sum()) if grid else None,
        step_ps=whole(grid.step_ps) if grid else None,
        steps_compared=found.step_count if found else 0,
        matched_by=grid.methods if grid and len(grid.hosts) > 1 else [],
        typical_host=grid.hosts[grid.by_typicality[0]] if grid else None,
        stragglers=stragglers,
        absent_hosts=absent,
        hosts=_hosts(profile, found) if found else [],
        collectives=[_collective(row, found is not None) for row in traced_rows(profile)],
        channels=old_files.channels(profile),
        slices=slice_traffic(profile),
        topology=PodTopology(**mesh) if mesh else None,
    )


def _collective(row: Collective, has_steps: bool) -> PodCollective:
    """Times are the mean of one run on one core; `per_step_ps` is what no compute hides."""
    times = row.times
    return PodCollective(
        module=row.module,
        name=row.name,
        kind=row.kind,
        axes=row.axes,
        bytes=row.bytes,
        group_count=row.group_count,
        group_size=row.group_size,
        groups=row.pattern,
        occurrences=row.occurrences,
        mean_ps=row.mean_ps,
        transfer_ps=row.transfer_ps,
        waiting_ps=round(times.waiting_ps / times.matched_runs)
        if times and times.matched_runs
        else None,
        hidden_share=row.hidden_ps / row.total_ps
        if row.hidden_ps is not None and row.total_ps
        else None,
        bytes_per_second=row.bytes_per_second,
        per_step_ps=round(row.step.exposed_ps) if row.step and has_steps else None,
    )


def _with_steps(profile: Profile) -> Standing:
    if found := standing(profile):
        return found
    raise UnavailableError(_NO_STEPS)


def _heat_map(
    profile: Profile,
    *,
    by: Literal["host", "core"] = "host",
    first: int = 0,
    last: int | None = None,
) -> PodHeat:
    return heat_map(_with_steps(profile), by, first, last)


def _link(profile: Profile, *, host: str, first: int, last: int) -> PodLink:
    found = _with_steps(profile)
    if host not in found.grid.hosts or not 0 <= first <= last < len(found.grid.labels):
        raise UsageError(f"There are no steps {first} to {last} of a host {host!r}.")
    return PodLink(found.timeline_link(found.grid.hosts.index(host), first, last))


PARTS = {"summary": _summary, "heat-map": _heat_map, "link": _link}


def _verdict(found: Standing | None, cores: list[LateCore] | None) -> str:
    if found is None:
        return _NO_STEPS
    if found.stragglers:
        more = len(found.stragglers) - 1
        others = (
            f" So {'is' if more == 1 else 'are'} {counted(more, 'other host')}." if more else ""
        )
        return f"{found.sentence(found.stragglers[0])}.{others}"
    if cores is not None:
        return f"{cores[0].sentence}." if cores else "No chip of this one host holds the others up."
    if len(found.grid.hosts) == 1:
        return "There is one host with steps, so only its cores can be compared."
    if not found.step_count:
        return "The hosts have no whole step in common. Capture them together, or for longer."
    hosts = counted(len(found.grid.hosts), "host")
    return f"None of the {hosts} holds the others up, over {counted(found.step_count, 'step')}."


def _stragglers(found: Standing, cores: list[LateCore]) -> list[PodStraggler]:
    def row(host: str, device: str | None, late: Straggler, link: Place | None) -> PodStraggler:
        return PodStraggler(host, device, late.pattern, whole(late.late_ps), late.late_steps, link)

    hosts = found.stragglers[:_MOST_STRAGGLERS]
    return [
        *(row(found.grid.hosts[each.host], None, each, found.link_to(each)) for each in hosts),
        *(row(core.host.name, core.device, core.late, None) for core in cores),
    ]


def _unaligned_ps(profile: Profile, names: list[str]) -> Floats:
    """How far each host's clock is from where it is drawn: 0, unless it is hours from the rest."""
    zeros = {
        host.name: host.facts.wall_ns * 1000 - profile.offset_ps(host)
        for host in profile.hosts
        if host.facts.wall_ns is not None
    }
    usual = statistics.median_low(zeros.values() or [0])
    return np.array([zeros.get(name, usual) - usual for name in names], float)


def _hosts(profile: Profile, found: Standing) -> list[PodHost]:
    """The latest first."""
    grid = found.grid
    several = len(grid.hosts) > 1
    late = median_known(grid.of_compared(found.late_ps), 1)
    steps = (~np.isnan(grid.time_ps)).sum(axis=1)
    clock_errors = grid.clock_errors_ps + _unaligned_ps(profile, grid.hosts)
    return [
        PodHost(
            host=grid.hosts[host],
            late_ps=whole(late[host]) if several else None,
            time_ps=whole(np.nansum(usual := grid.usual_ps[:, host])),
            **{f"{part}_ps": whole(time) for part, time in zip(STEP_PARTS, usual, strict=True)},
            cores=int(grid.core_counts[host]),
            steps=int(steps[host]),
            clock_error_ps=whole(clock_errors[host]) if several else None,
        )
        for host in np.argsort(-late, kind="stable").tolist()
    ]
