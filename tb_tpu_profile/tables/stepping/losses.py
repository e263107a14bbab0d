"""When a device was at work, but the capture lost the events. That is no idleness."""

import numpy as np

from tb_tpu_profile.meaning.labels import Labels, labels_of
from tb_tpu_profile.meaning.signs import Sign
from tb_tpu_profile.model.columns import Ints
from tb_tpu_profile.model.intervals import (
    NOTHING,
    Intervals,
    count_within,
    covered,
    spans_of,
    union,
)
from tb_tpu_profile.model.profile import Host, remembered
from tb_tpu_profile.model.recording import Recording
from tb_tpu_profile.model.tracks import Role
from tb_tpu_profile.model.units import PS_PER_MS
from tb_tpu_profile.tables.links import launches, launches_of
from tb_tpu_profile.tables.stepping.devices import Device

# A loop that ends early has fewer ops too, but then its program ends early with it.
_THINNED_OUT = 0.8
_BACKLOG_PS = PS_PER_MS  # far longer than an idle GPU takes to start a kernel


def beside_ops(labels: Labels, device: Device, sign: Sign) -> Intervals:
    """The device's events of this sign on the tracks that hold no ops."""
    if not labels.has(sign):
        return NOTHING
    rows = labels.recording.rows_on(device.others)
    return union(spans_of(labels.recording, rows[labels.kinds(sign)[labels.recording.kind[rows]]]))


def unrecorded(host: Host, device: Device, work: Ints, launched: Ints) -> Intervals:
    """`work` is the device's events whose launch was recorded, and `launched` those launches."""
    labels = labels_of(host)
    dropped = beside_ops(labels, device, Sign.DROPPED)
    if device.modules is not None:
        return union(dropped, _thinned_runs(labels.recording, device))
    if not len(work) or not len(lost := launches_without_kernels(host)):
        return dropped
    # A lost kernel ran before the next one that was launched.
    start = labels.recording.start_ps
    order = np.argsort(start[launched], kind="stable")
    following = np.searchsorted(start[launched][order], start[lost])
    until = np.append(start[work[order]], labels.recording.start_ps[work].max())
    return union(dropped, Intervals(start[lost], until[following]))


def end_of_backlog(host: Host, device: Device) -> int | None:
    """Until when a GPU ran work that was launched before the capture, and so is not in it.

    A stream's first kernel then waits long, though the trace shows nothing ahead of it.
    """
    labels = labels_of(host)
    recording, firsts = (
        labels.recording,
        np.array([t.first for t in device.work if t.end > t.first]),
    )
    if device.hardware != "GPU" or not len(firsts):
        return None
    launch = launches_of(host, firsts)
    firsts, launch = firsts[launch >= 0], launch[launch >= 0]
    waits = Intervals(spans_of(recording, launch).end, recording.start_ps[firsts])
    if not len((waits := waits.only(waits.lengths > _BACKLOG_PS)).start):
        return None
    # A wait for the device that has returned leaves no backlog.
    drained = labels.time_in(Sign.BLOCK, Sign.READ).end.min(initial=np.iinfo(np.int64).max)
    seen = covered(union(spans_of(recording, recording.rows_on(device.work))), waits)
    ends = waits.end[(waits.start < drained) & (2 * seen < waits.lengths)]
    return int(ends.min()) if len(ends) else None


def _thinned_runs(recording: Recording, device: Device) -> Intervals:
    """The program runs that lack ops which another run of the same program has."""
    if not device.work or device.modules is None:
        return NOTHING
    runs, program = spans_of(recording, device.modules.rows), recording.kind[device.modules.rows]
    ops = np.sum([count_within(recording.start_ps[t.rows], runs) for t in device.work], axis=0)
    density = ops / runs.lengths.clip(min=1)
    most, densest = np.zeros((2, len(recording.kinds)))
    np.maximum.at(most, program, ops.astype(np.float64))
    is_whole = ops == most[program]
    densest[program[is_whole]] = np.inf
    np.minimum.at(densest, program[is_whole], density[is_whole])
    return runs.only((ops == 0) | (density < _THINNED_OUT * densest[program]) & ~is_whole)


@remembered
def launches_without_kernels(host: Host) -> Ints:
    """Not those that the capture's start or end explains."""
    labels = labels_of(host)
    recording = labels.recording
    if not recording.tracks_with(Role.STREAM) or not len(source := launches(host).source):
        return np.empty(0, np.int64)
    rows, ids = labels.rows(Sign.GPU_LAUNCH), recording.stat("correlation_id")
    own, times = ids.at(rows), recording.start_ps[source]
    rows = rows[(own >= 0) & ~np.isin(own, ids.at(source))]
    rows = rows[times.min() < recording.start_ps[rows]]
    between = recording.start_ps[rows] < times.max()
    # A few more at the end were most likely lost as those were.
    return rows if 2 * between.sum() > len(rows) else rows[between]
