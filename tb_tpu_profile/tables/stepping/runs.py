"""The runs of programs on a device, whether the file has an event for each or only its ops."""

import numpy as np
from msgspec import Struct

from tb_tpu_profile.meaning import step_names
from tb_tpu_profile.meaning.labels import labels_of
from tb_tpu_profile.meaning.signs import Sign
from tb_tpu_profile.meaning.work import Activity, activities
from tb_tpu_profile.model.columns import Ints, Mask, Rows
from tb_tpu_profile.model.grouping import Groups
from tb_tpu_profile.model.intervals import NOTHING, Intervals, hulls, spans_of
from tb_tpu_profile.model.profile import Host, remembered
from tb_tpu_profile.model.recording import Recording
from tb_tpu_profile.model.tracks import Role, Track
from tb_tpu_profile.tables.programs.runs import cpu_runs, program_runs
from tb_tpu_profile.tables.stepping.devices import Device


class Runs(Struct, frozen=True):
    """In order of start. `identity` indexes `names`, and `rows` has an event of each run."""

    rows: Ints
    spans: Intervals
    identity: Ints
    names: list[str]
    kernels: bool = False  # single kernels or ops, for want of whole programs


_IN_TURN_SHARE = 0.8
_COMPILED_SHARE = 0.9
_NO_ROWS = np.empty(0, np.int64)
NO_RUNS = Runs(_NO_ROWS, NOTHING, _NO_ROWS, [])


def runs_on(host: Host, device: Device) -> Runs:
    recording = host.recording
    assert recording is not None
    if device.modules is not None:
        return _programs_on(host, device.modules)
    if len((programs := program_runs_on(host, device)).rows):
        return programs
    working = activities(host, device.hardware)
    wanted = (working >= 0) & (working <= Activity.COLLECTIVE)
    if device.name is None:
        rows = recording.rows_of(wanted)
        rows = rows if len(rows) else _eager_ops(recording, working == Activity.FRAMEWORK_OP)
        return _kernels(recording, rows[np.argsort(recording.start_ps[rows], kind="stable")])
    streams = [np.flatnonzero(wanted[recording.kind[t.rows]]) + t.first for t in device.work]
    return _kernels(recording, max(streams, key=len, default=_NO_ROWS))


def program_runs_on(host: Host, device: Device) -> Runs:
    """None if the file has only kernels or ops."""
    if device.modules is not None:
        return runs_on(host, device)
    if device.name is None:
        return cpu_programs(host)
    return _gpu_programs(host, device.name) if device.hardware == "GPU" else NO_RUNS


@remembered
def _gpu_programs(host: Host, device: str) -> Runs:
    """Where XLA's launches tell its runs apart, and those are nearly all that the GPU computes."""
    labels = labels_of(host)
    recording = labels.recording
    if not labels.has(Sign.GPU_PROGRAM) or not (runs := program_runs(host).by_device.get(device)):
        return NO_RUNS
    rows = recording.rows_on([t for t in recording.tracks_with(Role.STREAM) if t.device == device])
    rows = rows[activities(host, "GPU")[recording.kind[rows]] == Activity.COMPUTE]
    time, compiled = recording.duration_ps[rows], recording.kinds_with("hlo_module")
    if time[compiled[recording.kind[rows]]].sum() <= _COMPILED_SHARE * time.sum():
        return NO_RUNS
    return _programs(recording, runs.rows, runs.spans, ("hlo_module", "program_id"))


def _eager_ops(recording: Recording, is_op: Mask) -> Ints:
    """Those that the busiest thread called itself, without the ops that they call."""
    if not len(rows := recording.rows_of(is_op)):
        return rows
    track = recording.track_of(rows)
    rows = rows[track == np.bincount(track).argmax()]
    start, end = spans_of(recording, rows)
    return rows[np.append(True, start[1:] >= np.maximum.accumulate(end)[:-1])]


@remembered
def _programs_on(host: Host, track: Track) -> Runs:
    recording = labels_of(host).recording
    rows = recording.rows_on([track])
    return _programs(recording, rows, spans_of(recording, rows), ("name",))


@remembered
def cpu_programs(host: Host) -> Runs:
    rows, spans = cpu_runs(host)
    if not len(rows):
        return NO_RUNS
    return _programs(labels_of(host).recording, rows, spans, ("hlo_module", "program_id"))


def identify(recording: Recording, rows: Rows, columns: tuple[str, ...]) -> tuple[Ints, list[str]]:
    """A number for each row that is equal where `columns` are, and the first column's texts."""
    kind = recording.kind[rows]
    used = np.flatnonzero(np.bincount(kind, minlength=len(recording.kinds)))
    described = recording.kinds.select(columns).take(used)
    groups = Groups(*described.columns)
    of_kind = np.zeros(len(recording.kinds), np.int64)
    of_kind[used] = groups.of_row
    return of_kind[kind], described[0].take(groups.first).fill_null("").to_pylist()


def _kernels(recording: Recording, rows: Ints) -> Runs:
    if not len(rows):
        return NO_RUNS
    identity, names = identify(recording, rows, ("hlo_module", "name", "hlo_op", "tf_op"))
    return Runs(rows, spans_of(recording, rows), identity, names, kernels=True)


def _programs(recording: Recording, rows: Ints, spans: Intervals, columns: tuple[str, ...]) -> Runs:
    """Compiled again, a function has a new id, yet is the same part of the iteration.

    Programs of one name stay apart only if they take turns, as two lambdas in one step do.
    """
    identity, names = identify(recording, rows, columns)
    names = [step_names.program_stem(name) for name in names]
    if len(set(names)) == len(names):
        return Runs(rows, spans, identity, names)
    counts = np.bincount(identity, minlength=len(names))
    first, last = hulls(Intervals(spans.start, spans.start), identity, len(names))
    namesakes: dict[str, list[int]] = {}
    for program, name in enumerate(names):
        namesakes.setdefault(name, []).append(program)
    merged = np.arange(len(names))
    for programs in (np.array(same) for same in namesakes.values() if len(same) > 1):
        usual = programs[np.argmax(counts[programs])]
        during = (first[programs] < last[usual]) & (last[programs] > first[usual])
        take_turns = during & (counts[programs] >= max(counts[usual] - 1, 2))
        turns = np.flatnonzero(identity == usual)
        for at in np.flatnonzero(take_turns).tolist():
            # Batches of several lengths come in no order.
            between = np.diff(np.searchsorted(np.flatnonzero(identity == programs[at]), turns))
            take_turns[at] = (between == 1).mean() >= _IN_TURN_SHARE
        merged[programs[~take_turns]] = usual
    return Runs(rows, spans, merged[identity], names)
