"""The overview strip, and the steps to jump between."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from tb_tpu_profile.analyses.timeline.layers import LaneSet, layers_of, shown_hosts
from tb_tpu_profile.analyses.timeline.layout import time_range
from tb_tpu_profile.analyses.timeline.sampling import Sample, sample
from tb_tpu_profile.model.columns import Floats, to_numpy
from tb_tpu_profile.model.profile import Profile
from tb_tpu_profile.model.tracks import Role

BINS = 400
_SLICES = 40_000


def strip(profile: Profile, *, expand: list[str] | None = None) -> dict[str, Any]:
    """For each of `BINS` parts of the run: how busy the devices are, and how many events start.

    Both are read from sampled slices, so they are only as exact as a picture needs.
    """
    start_ps, end_ps = time_range(profile)
    edges = np.linspace(start_ps, end_ps, BINS + 1)
    sets = [LaneSet.whole(x) for x in layers_of(profile, shown_hosts(profile, expand), False)]
    events = np.zeros(BINS)
    busy_by_device: dict[tuple[int, str | None], Floats] = {}
    for found in sample(sets, start_ps, end_ps, 2 * BINS, _SLICES):
        events += np.histogram(found.start_ps, BINS, (start_ps, end_ps), weights=found.count)[0]
        layer, counts = found.source.layer, found.source.depth_counts
        bounds = np.append(0, np.cumsum(found.sizes))
        for number, lane in zip(found.source.tracks, np.cumsum(counts) - counts, strict=True):
            track = layer.recording.tracks[number]
            if track.role in (Role.OPS, Role.STREAM) and track.hardware != "SparseCore":
                busy = busy_by_device.setdefault((layer.host.index, track.device), np.zeros(BINS))
                busy += _busy_share(found, slice(bounds[lane], bounds[lane + 1]), edges)
    shares = [busy.clip(0, 1) for busy in busy_by_device.values()]
    return {
        "events": events.astype(np.int64),
        "device_busy": np.mean(shares, axis=0).round(3) if shares else None,
    }


def _busy_share(found: Sample, lane: slice, edges: Floats) -> Floats:
    if lane.start == lane.stop:
        return np.zeros(BINS)
    after = np.cumsum(found.busy_ps[lane])
    times = np.column_stack([found.start_ps[lane], found.end_ps[lane]]).ravel()
    so_far = np.column_stack([after - found.busy_ps[lane], after]).ravel()
    return np.diff(np.interp(edges, times, so_far)) / max(edges[1] - edges[0], 1)


def steps(profile: Profile) -> dict[str, Any]:
    """The steps of the first device, or else host, that has any."""
    from tb_tpu_profile.analyses.steps.summaries import steps as host_steps

    for host in shown_hosts(profile, None):
        table = host.table(host_steps)
        table = table.filter(table["start_ps"].is_valid())
        if table.num_rows:
            table = table.filter(pc.is_in(table["device"], table["device"].slice(0, 1)))
            table = table.sort_by("start_ps")
            return {
                "label": pc.coalesce(table["label"], table["step"].cast("string")),
                "start_ps": to_numpy(table["start_ps"]) + profile.offset_ps(host),
                "duration_ps": to_numpy(table["duration_ps"], unknown=0),
            }
    return {"label": [], "start_ps": [], "duration_ps": []}
