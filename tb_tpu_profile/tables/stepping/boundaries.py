"""Where each step starts and ends on a device, from the best evidence that the file has."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from tb_tpu_profile.meaning.labels import labels_of
from tb_tpu_profile.meaning.serving import Role
from tb_tpu_profile.meaning.step_names import step_numbers
from tb_tpu_profile.meaning.work import Activity, activities
from tb_tpu_profile.model.columns import Ints, Rows
from tb_tpu_profile.model.intervals import Intervals, containing, hulls, spans_of
from tb_tpu_profile.model.profile import Host, remembered
from tb_tpu_profile.model.tracks import main_device
from tb_tpu_profile.model.units import first_few
from tb_tpu_profile.tables.links import launches_of
from tb_tpu_profile.tables.programs.runs import program_runs
from tb_tpu_profile.tables.stepping.devices import Device, devices_of, host_device
from tb_tpu_profile.tables.stepping.dispatch import call_times, is_whole
from tb_tpu_profile.tables.stepping.losses import end_of_backlog
from tb_tpu_profile.tables.stepping.markers import Markers, empty_markers, markers_of
from tb_tpu_profile.tables.stepping.runs import Runs, cpu_programs, program_runs_on, runs_on
from tb_tpu_profile.tables.stepping.server_passes import ServerPasses, server_passes

INFERRED_SOURCES = ("calls", "updates", "programs", "kernels", "pass", "serving")
_COUNTED_BY_US = ("programs", "kernels", "serving")
_NAMES_SHOWN = 4
_ONE_CALL_SHARE = 0.5  # of all programs' time


class Boundaries(Struct, frozen=True):
    """One device's steps, in order and without overlap."""

    source: str
    basis: str
    spans: Intervals
    number: Ints
    name: pa.Array  # of each step's marker, or null
    passes: ServerPasses | None = None  # if these are a server's

    def __len__(self) -> int:
        return len(self.number)

    @property
    def is_inferred(self) -> bool:
        return self.source in INFERRED_SOURCES

    @property
    def labels(self) -> pa.Array:
        """Such as `train 12`."""
        number = pa.array(self.number).cast(pa.string())
        if self.is_inferred and not self.passes:
            return number
        return pc.coalesce(pc.binary_join_element_wise(self.name, number, " "), number)

    @property
    def periods(self) -> Intervals:
        """From each start to the next. The last step has only its own end."""
        return Intervals(self.spans.start, np.append(self.spans.start[1:], self.spans.end[-1:]))


@remembered
def boundaries_of(host: Host) -> list[tuple[Device, Boundaries | None]]:
    """Of each device that worked or, if none did, of the host's own processors."""
    recording = host.recording
    if recording is None or not len(recording):
        return []
    working = [each for each in devices_of(recording) if not each.is_idle]
    working = working or [host_device(recording)]
    found = [_after_backlog(host, device, device_boundaries(host, device)) for device in working]
    found = numbered_alike(found)
    by_name = {device.name: own for device, own in zip(working, found, strict=True)}
    result = []
    for device, own in zip(working, found, strict=True):
        if device.is_auxiliary and own and (leader := by_name.get(main_device(device.name or ""))):
            own = named_after(own, leader)
        result.append((device, own))
    return result


def _after_backlog(host: Host, device: Device, steps: Boundaries | None) -> Boundaries | None:
    """A copy or a small kernel on another stream may run long before the first step's turn."""
    if not steps or (end := end_of_backlog(host, device)) is None:
        return steps
    start = steps.spans.start.copy()
    start[(start < end) & (end < steps.spans.end)] = end
    return replace(steps, spans=Intervals(start, steps.spans.end))


def device_boundaries(host: Host, device: Device) -> Boundaries | None:
    markers = markers_of(host)
    if passes := server_passes(host, device.name):
        return _served(host, device, passes, markers)
    if device.steps is not None:
        return _from_steps_line(host, device, markers)
    if device.is_auxiliary:
        return None
    if markers is None:
        return _inferred(host, runs_on(host, device), device)
    if device.is_host:
        return _on_host(host, markers)
    if linked := _from_linked_work(host, device, markers):
        return linked
    return _without_links(host, device, markers)


def _served(
    host: Host, device: Device, passes: ServerPasses, markers: Markers | None
) -> Boundaries:
    """Passes keep the numbers of markers, where each decode pass has one of its own."""
    programs, number = program_runs(host).programs, np.arange(len(passes.decodes))
    if markers is not None and markers.source == "markers" and passes.decodes.any():
        model = passes.model
        if device.is_host:
            runs = Runs(model.rows, model.spans, model.program, [each.name for each in programs])
            step = markers.at(call_times(labels_of(host), runs))
        else:
            step = markers.causing(host, model.rows)
        own = step[passes.decodes]
        if own[0] >= 0 and (np.diff(own) > 0).all():
            number = markers.number[np.maximum.accumulate(step).clip(min=0)]
    names = dict.fromkeys(programs[index].name for index in np.unique(passes.model.program))
    role = pa.array([Role.PREFILL.value, Role.DECODE.value]).take(passes.decodes.astype(np.int8))
    return Boundaries("serving", ", ".join(names), passes.spans, number, role, passes)


def marker_boundaries(markers: Markers, chosen: Rows, spans: Intervals) -> Boundaries:
    """Those of the marked steps, with a span for each."""
    name = markers.name.take(chosen)
    basis = ", ".join(name.unique().to_pylist()[:_NAMES_SHOWN])
    return _ordered(markers.source, basis, spans, markers.number[chosen], name)


def _ordered(source: str, basis: str, spans: Intervals, number: Ints, name: pa.Array) -> Boundaries:
    order = np.argsort(spans.start, kind="stable")
    start, end = spans.start[order], spans.end[order]
    end[:-1] = np.minimum(end[:-1], start[1:])
    return Boundaries(source, basis, Intervals(start, end), number[order], name.take(order))


def _marked_hulls(markers: Markers, spans: Intervals, step: Ints) -> Boundaries | None:
    start, end = hulls(spans, step, len(markers))
    used = np.flatnonzero(end >= start)
    if not len(used):
        return None
    return marker_boundaries(markers, used, Intervals(start[used], end[used]))


def _from_steps_line(host: Host, device: Device, markers: Markers | None) -> Boundaries:
    recording = host.recording
    assert recording is not None and device.steps is not None
    rows = recording.rows_on([device.steps])
    spans = spans_of(recording, rows)

    def as_recorded() -> Boundaries:
        stated = step_numbers(recording.names(rows))
        number = np.arange(len(rows)) if stated is None else stated
        name = pa.nulls(len(rows), pa.string())
        return _ordered("steps-line", "Steps", spans, number, name)

    if markers is None or markers.source != "markers":
        runs = program_runs_on(host, device)
        inferred = _inferred(host, runs, device) if _hold_unlike_programs(spans, runs) else None
        return inferred or as_recorded()
    step = markers.causing(host, rows)
    program = np.zeros(len(rows), np.int64)
    if device.modules is not None:
        runs = runs_on(host, device)
        around = containing(spans, (runs.spans.start + runs.spans.end) // 2)
        caused = markers.causing(host, runs.rows)
        linked = (around >= 0) & (caused >= 0)
        step[around[linked][::-1]] = caused[linked][::-1]
        program[around[around >= 0]] = runs.identity[around >= 0]
    # A host step that runs several programs has an event for each, which become one step.
    merged = _marked_hulls(markers, spans, step)
    if merged is None:
        return as_recorded()
    linked_rows = np.flatnonzero(step >= 0)
    first, last = linked_rows[0], linked_rows[-1]
    if len(merged) == len(linked_rows):
        # Steps at the edges ran in the capture, but their markers began or ended outside it.
        position = np.arange(len(rows))
        nearest = position.clip(first, last)
        kept = np.flatnonzero((step >= 0) | ((position != nearest) & (program == program[nearest])))
        own = step[nearest[kept]]
        merged = marker_boundaries(markers, own, Intervals(spans.start[kept], spans.end[kept]))
        merged = replace(merged, number=markers.number[own] + (position - nearest)[kept])
    return replace(merged, source="steps-line")


def _hold_unlike_programs(steps: Intervals, runs: Runs) -> bool:
    """A core may count each program that it runs as a step, however small."""
    around = containing(steps, (runs.spans.start + runs.spans.end) // 2)
    inside = around >= 0
    one_each = len(np.unique(around[inside])) == inside.sum()
    return bool(one_each) and len(np.unique(runs.identity[inside])) > 1


def _from_linked_work(host: Host, device: Device, markers: Markers) -> Boundaries | None:
    recording = host.recording
    assert recording is not None
    rows = recording.rows_on([device.modules] if device.modules else device.work)
    if device.modules is None:
        rows = rows[activities(host, device.hardware)[recording.kind[rows]] >= 0]
    step = markers.causing(host, rows)
    if device.hardware == "GPU" and markers.source == "markers" and (step < 0).any():
        # PyTorch launches the backward pass from a thread that nothing links to the step.
        launch = launches_of(host, rows)
        stray = (step < 0) & (launch >= 0)
        step[stray] = markers.at(recording.start_ps[launch[stray]])
    return _marked_hulls(markers, spans_of(recording, rows), step)


def _without_links(host: Host, device: Device, markers: Markers) -> Boundaries | None:
    """As many iterations as markers are those steps. Else work belongs to the step it ran in."""
    runs = runs_on(host, device)
    inferred = _inferred(host, runs, device)
    if inferred is not None and len(inferred) == len(markers):
        return marker_boundaries(markers, np.arange(len(markers)), inferred.spans)
    step = markers.at((runs.spans.start + runs.spans.end) // 2)
    by_time = _marked_hulls(markers, runs.spans, step)
    if inferred is None or (by_time is not None and len(by_time) == len(markers)):
        return by_time
    return inferred


def _on_host(host: Host, markers: Markers) -> Boundaries:
    """A step lasts until its marker and its work have both ended, and then the next can start."""
    recording = host.recording
    assert recording is not None
    runs = cpu_programs(host)
    if len(runs.rows) and markers.source == "markers":
        work, step = runs.spans, markers.at(call_times(labels_of(host), runs))
    else:
        working = activities(host, "CPU")
        rows = recording.rows_of((working >= 0) & (working <= Activity.FRAMEWORK_OP))
        work, step = spans_of(recording, rows), markers.causing(host, rows)
    end = np.maximum.accumulate(np.maximum(markers.spans.end, hulls(work, step, len(markers)).end))
    start = markers.spans.start.copy()
    start[1:] = np.maximum(start[1:], end[:-1])
    return marker_boundaries(markers, np.arange(len(markers)), Intervals(start, end))


def _inferred(host: Host, runs: Runs, device: Device) -> Boundaries | None:
    from tb_tpu_profile.tables.stepping.passes import infer_steps

    found = infer_steps(host, runs, device.modules is not None) if len(runs.rows) else None
    if found is None:
        return _one_call(host, device)
    names, count = [name for name in dict.fromkeys(found.names) if name], found.total
    basis = first_few(names, _NAMES_SHOWN)
    spans = hulls(runs.spans, found.of_run, count)
    return _ordered(found.source, basis, spans, np.arange(count), pa.nulls(count, pa.string()))


def _one_call(host: Host, device: Device) -> Boundaries | None:
    """A trace around one call of a program. The call and its end must both be in it."""
    labels, (programs, by_device) = labels_of(host), program_runs(host)
    # Markers that fired only in tracing say that the steps were meant to be within the call.
    if (runs := by_device.get(device.name)) is None or empty_markers(host):
        return None
    longest = int(runs.spans.lengths.argmax())
    span, name = runs.spans.only(np.array([longest])), programs[runs.program[longest]].name
    if span.total < _ONE_CALL_SHARE * runs.spans.total or not is_whole(labels, name, span):
        return None
    return _ordered("pass", name, span, np.arange(1), pa.nulls(1, pa.string()))


def named_after(own: Boundaries, leader: Boundaries) -> Boundaries:
    """A SparseCore's steps have no link to the host, but run within its TensorCore's."""
    around = containing(leader.spans, (own.spans.start + own.spans.end) // 2)
    used = np.unique(around[around >= 0])
    if not len(used):
        return own
    start, end = hulls(own.spans, around, len(leader))
    spans = Intervals(start[used], end[used])
    return _ordered(own.source, leader.basis, spans, leader.number[used], leader.name.take(used))


def numbered_alike(found: list[Boundaries | None]) -> list[Boundaries | None]:
    """Gives inferred steps that ran together one number, though a core may have missed one."""
    inferred = [b for b in found if b is not None and b.source in _COUNTED_BY_US]
    if not inferred:
        return found
    reference = max(inferred, key=len)

    def renumbered(own: Boundaries | None) -> Boundaries | None:
        if own is None or own.source != reference.source or len(own) == len(reference):
            return own
        middle = len(own) // 2
        nearest = int(np.argmin(np.abs(reference.spans.start - own.spans.start[middle])))
        return replace(own, number=own.number + max(nearest - middle, 0))

    return [renumbered(own) for own in found]
