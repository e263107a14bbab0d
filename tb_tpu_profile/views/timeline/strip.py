"""The overview strip."""

from collections.abc import Sequence

import numpy as np

from tb_tpu_profile.model.columns import Floats, Ints
from tb_tpu_profile.model.profile import Profile
from tb_tpu_profile.model.tracks import Role
from tb_tpu_profile.tables.timeline.layers import LaneSet, Layer, layers_of, shifted, shown_hosts
from tb_tpu_profile.views.timeline.layout import time_range
from tb_tpu_profile.views.timeline.replies import RunActivity
from tb_tpu_profile.views.timeline.sampling import Sample, sample

BINS = 400
_SLICES = 200_000
_KERNEL_LANES = 4


def _edges(profile: Profile) -> Ints:
    start_ps, end_ps = time_range(profile)
    return np.array([start_ps + (end_ps - start_ps) * i // BINS for i in range(BINS + 1)])


def density(profile: Profile, layers: Sequence[Layer]) -> list[int]:
    """How many events start in each of `BINS` equal parts of the run."""
    edges = _edges(profile)
    counts = (layer.index.lanes.count_starts(edges - layer.offset_ps) for layer in layers)
    return sum(counts, np.zeros(BINS, np.int64)).tolist()


def strip(profile: Profile, *, loaded: list[str] | None = None, shift: str = "") -> RunActivity:
    """The events' density, and how busy the devices are: as exactly as a picture needs."""
    profile = shifted(profile, shift)
    layers = layers_of(profile, shown_hosts(profile, loaded), derived=False)
    edges = _edges(profile)
    busy_by_device: dict[tuple[int, str | None], Floats] = {}
    for found in sample(list(map(_device_lanes, layers)), *time_range(profile), 4 * BINS, _SLICES):
        layer, bounds = found.source.layer, np.append(0, np.cumsum(found.sizes))
        for lane, number in enumerate(np.repeat(found.source.tracks, found.source.depth_counts)):
            device = layer.host.index, layer.recording.tracks[number].device
            busy = _busy_share(found, slice(bounds[lane], bounds[lane + 1]), edges)
            busy_by_device[device] = busy_by_device.get(device, 0) + busy
    shares = [busy.clip(0, 1) for busy in busy_by_device.values()]
    device_busy = np.mean(shares, axis=0).round(3).tolist() if shares else None
    return RunActivity(density(profile, layers), device_busy)


def _device_lanes(layer: Layer) -> LaneSet:
    """The top lane of ops, which nest. A kernel that overlaps the last is in a lower one."""
    working = [
        track.role in (Role.OPS, Role.STREAM) and track.hardware != "SparseCore"
        for track in layer.recording.tracks
    ]
    depths = np.diff(layer.index.track_lanes)
    tracks = np.flatnonzero(working & (depths > 0))
    most = [_KERNEL_LANES if layer.recording.tracks[n].role is Role.STREAM else 1 for n in tracks]
    return LaneSet(
        layer, tracks, np.zeros_like(tracks), np.minimum(depths[tracks], np.array(most, np.int64))
    )


def _busy_share(found: Sample, lane: slice, edges: Ints) -> Floats:
    if lane.start == lane.stop:
        return np.zeros(BINS)
    after = np.cumsum(found.busy_ps[lane])
    times = np.column_stack([found.start_ps[lane], found.end_ps[lane]]).ravel()
    so_far = np.column_stack([after - found.busy_ps[lane], after]).ravel()
    return np.diff(np.interp(edges, times, so_far)) / np.maximum(np.diff(edges), 1)
