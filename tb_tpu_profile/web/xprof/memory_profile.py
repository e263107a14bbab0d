"""XProf's `memory_profile`, for one host. Integers are strings, and unknown is 0 or ""."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tb_tpu_profile.analyses.memory import events, summaries
from tb_tpu_profile.model.columns import to_numpy
from tb_tpu_profile.model.profile import Host, Profile
from tb_tpu_profile.model.tracks import Role

Row = dict[str, Any]
_TIMELINE_POINTS = 1000


def answer(profile: Profile, params: Mapping[str, str]) -> dict[str, Any]:
    hosts = profile.hosts[:1]
    allocators = {
        peak["allocator"]: _allocator(host, peak)
        for host in hosts
        for peak in host.table(summaries.allocator_peaks).to_pylist()
    }
    return {
        "memoryProfilePerAllocator": allocators,
        "numHosts": 1,
        "memoryIds": sorted(allocators),
        "version": 1,
        "hloModules": [module for host in hosts for module in _module_runs(host)],
    }


def _allocator(host: Host, peak: Row) -> Row:
    samples = _with_steps(summaries.samples_of(host, peak["allocator"]))
    timeline = events.described(samples, events.highest_rows(samples, _TIMELINE_POINTS))
    is_recorded = peak["allocations"] is not None
    live = _live_in_step(samples, peak) if is_recorded else _live_as_summarised(host, peak)
    lifetime_peak = peak["lifetime_peak_bytes"]
    if is_recorded:  # XProf reports the last figure in the file, which need not be the highest
        lifetime_peak = samples["lifetime_peak_bytes"][to_numpy(samples["event"]).argmax()].as_py()
    live.sort(key=_largest_first)
    snapshots: list[Row] = []
    special: list[Row] = []
    active = []
    for row in live:
        if row.get("remainder"):
            special.append(_activity({**row, **_remainder_labels(row)}))
            places = (-len(special), len(special) - 1)
        else:
            snapshots.append(_snapshot(row))
            places = (len(snapshots) - 1, -1)
        active.append(
            _strings(snapshotIndex=places[0], specialIndex=places[1], numOccurrences=row["count"])
        )
    return {
        "memoryProfileSnapshots": snapshots,
        "profileSummary": {
            "peakStats": _stats({**peak, "lifetime_peak_bytes": summaries.used_bytes(peak)}),
            **_strings(
                peakBytesUsageLifetime=lifetime_peak,
                peakStatsTimePs=peak["time_ps"],
                memoryCapacity=peak["capacity_bytes"],
                numAllocations=peak["allocations"],
                numDeallocations=peak["deallocations"],
            ),
        },
        "activeAllocations": active,
        "specialAllocations": special,
        "sampledTimelineSnapshots": [_snapshot(row) for row in timeline.to_pylist()],
    }


def _with_steps(samples: pa.Table) -> pa.Table:
    """XProf counts an event that has no step to the step after the last one known."""
    known, steps = to_numpy(samples["step"].is_valid()), to_numpy(samples["step"], unknown=-1)
    latest = np.maximum.accumulate(np.where(known, np.arange(len(samples)), 0))
    filled = pa.array(np.where(known, steps, steps[latest] + 1))
    return samples.set_column(samples.schema.get_field_index("step"), "step", filled)


def _live_in_step(samples: pa.Table, peak: Row) -> list[Row]:
    """XProf lists only what was allocated in the peak's own step."""
    before = samples.slice(0, events.peak_row(samples) + 1)
    steps = to_numpy(before["step"])
    in_step = before.filter(steps == steps[-1])
    merged: dict[tuple[Any, ...], Row] = {}
    for row in in_step.take(events.live_rows(in_step)).to_pylist():
        key = tuple(row[name] for name in summaries.ALIKE)
        merged.setdefault(key, {**row, "count": 0})["count"] += 1
    listed = sum((row["allocation_bytes"] or 0) * row["count"] for row in merged.values())
    step = {"step": int(steps[-1])}
    return [*merged.values(), *({**row, **step} for row in summaries.remainders(peak, listed))]


def _live_as_summarised(host: Host, peak: Row) -> list[Row]:
    rows = host.table(summaries.allocations_at_peak).to_pylist()
    return [{**peak, **row} for row in rows if row["allocator"] == peak["allocator"]]


def _remainder_labels(row: Row) -> Row:
    op = "stack" if row["region"] == "stack" else "unused preallocated device memory"
    return {"op": op, "shape": "unknown"}


def _largest_first(row: Row) -> tuple[Any, ...]:
    sizes = (-(row["allocation_bytes"] or 0), -(row["requested_bytes"] or 0))
    return *sizes, *(row.get(name) or "" for name in events.DESCRIPTION)


def _strings(**integers: int | None) -> dict[str, str]:
    return {key: str(value or 0) for key, value in integers.items()}


def _stats(row: Row) -> Row:
    sizes = _strings(
        stackReservedBytes=row["stack_bytes"],
        heapAllocatedBytes=row["heap_bytes"],
        freeMemoryBytes=row["free_bytes"],
        peakBytesInUse=row["lifetime_peak_bytes"],
    )
    return {**sizes, "fragmentation": row["fragmentation"] or 0}


def _activity(row: Row) -> Row:
    activity = row.get("activity") or "allocation"
    return {
        "memoryActivity": activity.upper(),
        **_strings(
            requestedBytes=row["requested_bytes"],
            allocationBytes=row["allocation_bytes"],
            address=row.get("address"),
            stepId=row.get("step"),
        ),
        "tfOpName": row["op"] or "",
        "regionType": row["region"] or "",
        "dataType": row.get("data_type") or "INVALID",
        "tensorShape": row["shape"] or "",
    }


def _snapshot(row: Row) -> Row:
    return {
        **_strings(timeOffsetPs=row["time_ps"]),
        "aggregationStats": _stats(row),
        "activityMetadata": _activity(row),
    }


def _module_runs(host: Host) -> Iterator[Row]:
    recording = host.recording
    if recording is None:
        return
    rows = recording.rows_on(recording.tracks_with(Role.MODULES))
    names, tracks = recording.names(rows).to_pylist(), recording.track_of(rows).tolist()
    starts = recording.start_ps[rows]
    ends = starts + recording.duration_ps[rows]
    for id, run in enumerate(zip(names, tracks, starts.tolist(), ends.tolist(), strict=True)):
        name, track, start, end = run
        times = _strings(startTimePs=start, endTimePs=end, id=id)
        yield {"name": name, **times, "planeName": recording.tracks[track].device}
