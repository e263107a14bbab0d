"""Each run of each compiled program, on whatever hardware. No HLO is parsed for this."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from tb_tpu_profile.meaning import step_names
from tb_tpu_profile.meaning.labels import labels_of
from tb_tpu_profile.meaning.op_names import program_id_in
from tb_tpu_profile.meaning.serving import annotated_pass
from tb_tpu_profile.meaning.signs import Sign
from tb_tpu_profile.meaning.work import Activity, activities
from tb_tpu_profile.model.columns import Ints, to_numpy
from tb_tpu_profile.model.grouping import Groups
from tb_tpu_profile.model.intervals import NOTHING, Intervals, containing, hulls, spans_of
from tb_tpu_profile.model.profile import Host, remembered
from tb_tpu_profile.model.recording import Recording
from tb_tpu_profile.model.tracks import Role, Track, is_auxiliary
from tb_tpu_profile.native import _steps
from tb_tpu_profile.tables.links import launches_of

# JAX numbers the runs of each program in turn, from a hash of the program.
_RUN_IDS_APART = 1 << 16


class Program(NamedTuple):
    module: str  # jit_f(12)
    name: str  # jit_f
    program_id: int | None
    variant: int = 0  # tells apart those of one name that have no id
    details: str | None = None  # what an engine's annotation says of its size


class DeviceRuns(NamedTuple):
    """In order of start."""

    rows: Ints  # an event of each
    spans: Intervals
    program: Ints


class ProgramRuns(NamedTuple):
    programs: list[Program]
    by_device: dict[str | None, DeviceRuns]  # None is the host's own processors


class _Unnamed(NamedTuple):
    """Runs whose events' kinds, and `variant`, say which program they are of."""

    rows: Ints
    spans: Intervals
    kind: Ints
    variant: Ints


@remembered
def program_runs(host: Host) -> ProgramRuns:
    if (recording := host.recording) is None:
        return ProgramRuns([], {})
    modules = _by_device(recording, Role.MODULES)
    streams = _by_device(recording, Role.STREAM)
    found: dict[str | None, _Unnamed]
    if modules:
        found = {device: _whole(recording, tracks[0]) for device, tracks in modules.items()}
    elif streams:
        on_gpu = _compiled if recording.kinds_with("hlo_module").any() else _annotated
        found = {device: on_gpu(host, tracks) for device, tracks in streams.items()}
    else:
        found = {None: _on_cpu(host)}
    found = {device: runs for device, runs in found.items() if len(runs.rows)}
    return _named(host, found, are_modules=bool(modules)) if found else ProgramRuns([], {})


def _by_device(recording: Recording, role: Role) -> dict[str, list[Track]]:
    found: dict[str, list[Track]] = {}
    for track in recording.tracks_with(role):
        if track.device and not is_auxiliary(track.device) and track.end > track.first:
            found.setdefault(track.device, []).append(track)
    return found


def _plain(recording: Recording, rows: Ints, spans: Intervals) -> _Unnamed:
    return _Unnamed(rows, spans, recording.kind[rows].astype(np.int64), np.zeros_like(rows))


def _whole(recording: Recording, track: Track) -> _Unnamed:
    rows = recording.rows_on([track])
    return _plain(recording, rows, spans_of(recording, rows))


def _gathered(rows: Ints, spans: Intervals, run: Ints) -> tuple[Ints, Intervals]:
    """A row and the hull of each run's events, in order of start."""
    _, sample, run = np.unique(run, return_index=True, return_inverse=True)
    whole = hulls(spans, run, len(sample))
    order = np.argsort(whole.start, kind="stable")
    return rows[sample[order]], whole.only(order)


@remembered
def cpu_runs(host: Host) -> tuple[Ints, Intervals]:
    """XLA:CPU spreads a run's ops over its threads, and gives them all the run's id."""
    recording = host.recording
    assert recording is not None
    working = activities(host, "CPU")
    is_op = ((working >= 0) & (working != Activity.FRAMEWORK_OP)).view(np.uint8)
    # A thread stays with one run for many ops, so reduce those stretches before sorting.
    columns = recording.start_ps, recording.duration_ps, recording.kind
    rows, ids, *stretches = _steps.stretches(*columns, is_op, *recording.stat("run_id"))
    rows, spans = _gathered(rows, Intervals(*stretches), ids)
    if len(rows) == 1 and labels_of(host).has(Sign.ONE_RUN_ID):
        return rows[:0], NOTHING  # TensorFlow gives every run the same id
    return rows, spans


def _on_cpu(host: Host) -> _Unnamed:
    """Trace JSON drops program ids, but the ids of one program's runs lie together."""
    recording = labels_of(host).recording
    runs = _plain(recording, *cpu_runs(host))
    unknown = ~recording.kinds_with("program_id")[runs.kind]
    ids = recording.stat("run_id").at(runs.rows[unknown])
    known = np.unique(ids)
    firsts = known[1:][np.diff(known) > _RUN_IDS_APART]
    runs.variant[unknown] = np.searchsorted(firsts, ids, side="right")
    return runs


def _launched_within(host: Host, rows: Ints, sign: Sign) -> Ints:
    """For each kernel, the span of this sign around its launch, or -1."""
    labels, launch = labels_of(host), launches_of(host, rows)
    recording, marks, found = labels.recording, labels.rows(sign), np.full(len(rows), -1)
    thread, marked = recording.track_of(launch), recording.track_of(marks)
    for track in np.unique(marked).tolist():
        own, here = marks[marked == track], (thread == track) & (launch >= 0)
        around = containing(spans_of(recording, own), recording.start_ps[launch[here]])
        found[here] = np.where(around >= 0, own[around], -1)
    return found


def _compiled(host: Host, tracks: list[Track]) -> _Unnamed:
    """Kernels name their program. Where no launch tells the run, its first kernel begins one."""
    recording = labels_of(host).recording
    rows = recording.rows_on(tracks)
    is_run = recording.kinds_with("hlo_module") & (activities(host, "GPU") != Activity.COMPILING)
    rows = rows[is_run[recording.kind[rows]]]
    rows = rows[np.argsort(recording.start_ps[rows], kind="stable")]
    run = _launched_within(host, rows, Sign.GPU_PROGRAM)
    if (loose := np.flatnonzero(run < 0)).size:
        kind, kinds = recording.kind[rows[loose]], recording.kinds
        program = Groups(Groups(kinds["hlo_module"], kinds["program_id"]).of_row[kind])
        kernel = Groups(kinds["name"], kinds["hlo_op"]).of_row[kind]
        begins = kernel == kernel[program.first][program.of_row]
        order = np.argsort(program.of_row, kind="stable")
        run[loose[order]] = -np.cumsum(begins[order])
    return _plain(recording, *_gathered(rows, spans_of(recording, rows), run))


def _annotated(host: Host, tracks: list[Track]) -> _Unnamed:
    """A serving engine that compiles nothing still says which kernels are one pass."""
    labels = labels_of(host)
    recording = labels.recording
    rows = recording.rows_on(tracks if labels.has(Sign.ENGINE_PASS) else [])
    rows = rows[activities(host, "GPU")[recording.kind[rows]] >= 0]
    mark = _launched_within(host, rows, Sign.ENGINE_PASS)
    # Two engines' annotations may mark one pass, and the inner one marks it more closely.
    marks = labels.rows(Sign.ENGINE_PASS)
    start, end = spans_of(recording, marks)
    outer = marks[:-1][(start[1:] < end[:-1]) & (np.diff(recording.track_of(marks)) == 0)]
    inside = (mark >= 0) & ~np.isin(mark, outer)
    rows, mark = rows[inside], mark[inside]
    sample, spans = _gathered(np.arange(len(rows)), spans_of(recording, rows), mark)
    return _plain(recording, mark[sample], spans)._replace(rows=rows[sample])


def _named(host: Host, found: dict[str | None, _Unnamed], are_modules: bool) -> ProgramRuns:
    kinds = labels_of(host).recording.kinds
    kind, variant = (np.concatenate([runs[at] for runs in found.values()]) for at in (2, 3))
    seen = Groups(kind * (variant.max() + 1) + variant)
    described = kinds.select(["name", "hlo_module", "program_id"]).take(kind[seen.first])
    name = described["name"]
    name = name if are_modules else pc.coalesce(described["hlo_module"], name)
    alike = Groups(name, described["program_id"], variant[seen.first])
    is_annotation = to_numpy(described["hlo_module"].is_null()) & (not are_modules)
    numbers: dict[Program, int] = {}
    number = np.zeros(len(alike), np.int64)
    variants: dict[str, int] = {}
    for at in np.argsort(variant[seen.first][alike.first], kind="stable").tolist():
        first = int(alike.first[at])
        text, stated = name[first].as_py(), described["program_id"][first].as_py()
        program = _of_annotation(text) if is_annotation[first] else _of_module(host, text, stated)
        if program.program_id is None:
            variants[text] = variants.get(text, -1) + 1
            program = program._replace(variant=variants[text])
        number[at] = numbers.setdefault(program, len(numbers))
    ends = np.cumsum([len(runs.rows) for runs in found.values()])
    programs = np.split(number[alike.of_row][seen.of_row], ends[:-1])
    by_device = {
        device: DeviceRuns(runs.rows, runs.spans, own)
        for (device, runs), own in zip(found.items(), programs, strict=True)
    }
    return ProgramRuns(list(numbers), by_device)


def _of_annotation(text: str) -> Program:
    name, details = annotated_pass(text)
    return Program(text, name, None, details=details)


def _of_module(host: Host, text: str, stated_id: int | None) -> Program:
    """Named as the op tables name it."""
    named_id = program_id_in(text)
    program_id = stated_id if named_id is None else named_id
    module = text if named_id is not None or program_id is None else f"{text}({program_id})"
    module = module if program_id is None else host.module_names.get(program_id, module)
    return Program(module, step_names.program_stem(text), program_id)
