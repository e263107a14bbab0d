"""How much time ops took in all, how much the devices idled, and how much each module took.

Times are summed over cores and hosts, so two cores that are busy for a second count two seconds.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.analyses.ops.grouping import Groups, column_sum
from tb_tpu_profile.analyses.ops.op_events import (
    OpEvents,
    Runs,
    device_spans,
    op_events,
)
from tb_tpu_profile.analyses.ops.tables import timed_ops, unattributed_table
from tb_tpu_profile.model.columns import Ints, table_of_rows
from tb_tpu_profile.model.profile import Host, Profile, remembered, summary
from tb_tpu_profile.model.schemas.ops import OP_WINDOWS
from tb_tpu_profile.model.schemas.reported import reported
from tb_tpu_profile.model.tracks import Role, Track


@dataclass(frozen=True)
class Totals:
    """None where an old summary gives shares only, or does not give the figure."""

    op_ps: int | None  # the sum of `self_ps` over `ops_table`
    unattributed_ps: int
    idle_ps: int | None
    devices: int | None  # that ran an op

    @property
    def busy_ps(self) -> int | None:
        return None if self.op_ps is None else self.op_ps + self.unattributed_ps

    @property
    def total_ps(self) -> int | None:
        """From each device's first op or step to its last."""
        busy = self.busy_ps
        return None if busy is None or self.idle_ps is None else busy + self.idle_ps


@remembered
def totals(profile: Profile) -> Totals:
    idle: list[int] = []
    devices = 0
    for host, windows in profile.tables(op_windows):
        stated = reported(host.facts).get("op_idle_ps")
        devices += len(windows)
        if stated is not None or len(windows):
            idle.append(column_sum(windows, "idle_ps") if stated is None else stated)
    return Totals(
        op_ps=column_sum(timed_ops(profile), "self_ps") if len(timed_ops(profile)) else 0,
        unattributed_ps=column_sum(unattributed_table(profile), "self_ps") or 0,
        idle_ps=sum(idle) if idle else None,
        devices=devices or None,
    )


@remembered
def module_times(profile: Profile) -> dict[str, int]:
    """The self time of each module's ops, the costliest module first. Parses no HLO."""
    ops = timed_ops(profile).select(["module", "self_ps"]).drop_null()
    modules = Groups(ops["module"]).collapse(ops, {"self_ps": "sum"})
    modules = modules.sort_by([("self_ps", "descending"), ("module", "ascending")])
    return dict(zip(modules["module"].to_pylist(), modules["self_ps"].to_pylist(), strict=True))


@summary("op_windows", OP_WINDOWS)
def op_windows(host: Host) -> pa.Table:
    events = op_events(host)
    if events is None:
        return OP_WINDOWS.empty_table()
    if events.hardware == "CPU":
        return table_of_rows(OP_WINDOWS, _thread_pool_window(events))
    by_device: dict[str | None, list[Track]] = {}
    for track in events.tracks:
        by_device.setdefault(track.device, []).append(track)
    return table_of_rows(OP_WINDOWS, [_window(events, tracks) for tracks in by_device.values()])


def _window(events: OpEvents, tracks: list[Track]) -> dict[str, object]:
    busy, edges = 0, []
    for runs in map(events.runs_on, tracks):
        busy += int(runs.self_ps.sum())
        edges += _edges(runs.start_ps, runs.duration_ps) + _edges_by_host_clock(events, runs)
    for track in events.recording.tracks_with(Role.STEPS, hardware="TPU"):
        if track.device == tracks[0].device:
            edges += _edges(*device_spans(events.recording, track))
    idle = max(0, max(edges) - min(edges) - busy)
    return {"device": tracks[0].device, "busy_ps": busy, "idle_ps": idle}


def _edges(start: Ints, duration: Ints) -> list[int]:
    return [int(start.min()), int((start + duration).max())] if len(start) else []


def _edges_by_host_clock(events: OpEvents, runs: Runs) -> list[int]:
    """XProf's window also covers where the timeline draws the framework ops, some µs away."""
    recording = events.recording
    if events.hardware != "TPU" or not pc.any(recording.kinds["program_id"].is_valid()).as_py():
        return []  # in trace JSON the two clocks can be far apart
    rows = runs.track.rows
    named = recording.kinds_matching(".", "tf_op")[recording.kind[rows]]
    return _edges(recording.start_ps[rows][named], recording.duration_ps[rows][named])


def _thread_pool_window(events: OpEvents) -> list[dict[str, object]]:
    """Threads run ops side by side, so the pool is idle only while none of them has one."""
    busy, starts, ends = 0, [], []
    for runs in events.runs():
        busy += int(runs.self_ps.sum())
        starts.append(runs.start_ps)
        ends.append(runs.start_ps + runs.duration_ps)
    if not starts:
        return []
    start, end = np.concatenate(starts), np.concatenate(ends)
    start.sort(kind="stable")
    end.sort(kind="stable")
    # With both sorted, nothing runs between the nth end and the start after the nth.
    gaps = np.subtract(start[1:], end[:-1], out=start[1:])
    return [{"device": None, "busy_ps": busy, "idle_ps": int(gaps.clip(min=0, out=gaps).sum())}]
