"""Each host's allocators: their samples, their peaks, and what was live at each peak."""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.analyses.memory import events
from tb_tpu_profile.model.columns import table_of_rows
from tb_tpu_profile.model.profile import Host, Profile, remembered, summary
from tb_tpu_profile.model.schemas.memory import (
    ALLOCATIONS_AT_PEAK,
    ALLOCATOR_PEAKS,
    ALLOCATOR_SAMPLES,
)

ALIKE = ["allocation_bytes", "requested_bytes", *events.DESCRIPTION]
_ON_HOST = re.compile("host|cpu|pinned|collective", re.IGNORECASE)


@summary("allocator_samples", ALLOCATOR_SAMPLES)
def allocator_samples(host: Host) -> pa.Table:
    if host.recording is None:
        return ALLOCATOR_SAMPLES.empty_table()
    return events.read_samples(host.recording)


def samples_of(host: Host, allocator: str) -> pa.Table:
    samples = host.table(allocator_samples)
    return samples.filter(pc.equal(samples["allocator"], allocator))


def _allocators(host: Host) -> Iterator[tuple[str, pa.Table]]:
    for name in host.table(allocator_samples)["allocator"].unique().to_pylist():
        yield name, samples_of(host, name)


@summary("allocator_peaks", ALLOCATOR_PEAKS)
def allocator_peaks(host: Host) -> pa.Table:
    rows = []
    for _, samples in _allocators(host):
        [peak] = samples.slice(events.peak_row(samples), 1).to_pylist()
        counts = {c["values"]: c["counts"] for c in samples["activity"].value_counts().to_pylist()}
        free = peak["free_bytes"]
        peak["capacity_bytes"] = None if free is None else used_bytes(peak) + free
        peak["lifetime_peak_bytes"] = pc.max(samples["lifetime_peak_bytes"]).as_py()
        peak["allocations"] = counts.get("allocation", 0)
        peak["deallocations"] = counts.get("deallocation", 0)
        rows.append(peak)
    return table_of_rows(ALLOCATOR_PEAKS, rows)


@summary("allocations_at_peak", ALLOCATIONS_AT_PEAK)
def allocations_at_peak(host: Host) -> pa.Table:
    tables = [ALLOCATIONS_AT_PEAK.empty_table()]
    for name, samples in _allocators(host):
        before = samples.slice(0, events.peak_row(samples) + 1)
        [peak] = before.slice(len(before) - 1).to_pylist()
        live = before.take(events.live_rows(before))
        merged = live.group_by(ALIKE, use_threads=False).aggregate([([], "count_all")])
        merged = merged.rename_columns({"count_all": "count"})
        merged = merged.append_column("allocator", pa.repeat(name, len(merged)))
        merged = merged.append_column("remainder", pa.repeat(False, len(merged)))
        tables.append(merged.select(ALLOCATIONS_AT_PEAK.names))
        listed = pc.sum(live["allocation_bytes"]).as_py() or 0
        tables.append(table_of_rows(ALLOCATIONS_AT_PEAK, remainders(peak, listed)))
    return pa.concat_tables(tables)


def remainders(peak: dict[str, Any], listed_bytes: int) -> list[dict[str, Any]]:
    """What was in use at the peak besides the allocations listed."""
    rest = {
        "persist/dynamic": (peak["heap_bytes"] or 0) - listed_bytes,
        "stack": peak["stack_bytes"],
    }
    common = {"allocator": peak["allocator"], "count": 1, "remainder": True}
    return [
        {**common, "region": region, "requested_bytes": size, "allocation_bytes": size}
        for region, size in rest.items()
        if size and size > 0
    ]


SUMMARIES = (allocator_samples, allocator_peaks, allocations_at_peak)


def used_bytes(state: dict[str, Any]) -> int:
    return (state["stack_bytes"] or 0) + (state["heap_bytes"] or 0)


@remembered
def peaks(profile: Profile) -> list[dict[str, Any]]:
    """Every allocator of every host: devices' first, and among those the fullest."""
    rows = [
        {
            "host": host.name,
            **row,
            "time_ps": None if row["time_ps"] is None else row["time_ps"] + profile.offset_ps(host),
            "peak_bytes": used_bytes(row),
            "on_device": not _ON_HOST.search(row["allocator"] or ""),
        }
        for host, table in profile.tables(allocator_peaks)
        for row in table.to_pylist()
    ]
    return sorted(rows, key=lambda row: (not row["on_device"], -row["peak_bytes"]))


def device_capacity_bytes(profile: Profile) -> int | None:
    """What the fullest device's allocator can hand out, if it was recorded."""
    devices = (row for row in peaks(profile) if row["on_device"] and row["capacity_bytes"])
    return next((row["capacity_bytes"] for row in devices), None)
