"""Which recorded events are runs of HLO ops, and of which op.

A TPU has a track of ops per core. XLA:CPU runs its ops on host threads. A GPU's kernels name the
op that launched them, except in command buffers: only for those is any HLO parsed.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from tb_tpu_profile.meaning import gpu_kernels
from tb_tpu_profile.meaning import scopes as names
from tb_tpu_profile.meaning.labels import labels_of
from tb_tpu_profile.meaning.op_names import program_id_in, program_name
from tb_tpu_profile.meaning.signs import Sign
from tb_tpu_profile.meaning.text_columns import Texts
from tb_tpu_profile.meaning.work import Activity, activities
from tb_tpu_profile.model.columns import Ints, Mask, Rows, only_where, take_or_null, to_numpy
from tb_tpu_profile.model.grouping import Groups
from tb_tpu_profile.model.nesting import Nesting
from tb_tpu_profile.model.profile import Host, remembered
from tb_tpu_profile.model.recording import Recording, Stat
from tb_tpu_profile.model.tracks import Role, Track
from tb_tpu_profile.native import _nesting

# Why some device time belongs to no op.
COMMAND_BUFFERS = "kernels inside command buffers"
COPIES = "memory copies and fills"
AUTOTUNING = "kernels that the compiler tried out"
UNNAMED = "work that names no op"

BY_MEMORY = tuple(f"{m}_{way}_bytes" for m in ("hbm", "cmem", "vmem") for way in ("read", "write"))
COST_STATS = ("Time Scale Multiplier", "flops", "model_flops", "bytes_accessed", *BY_MEMORY)


# Marks the events of a device, or of the host, that count, by their starts.
Counts = Callable[[str | None, Ints], Mask]


class Runs(Struct, frozen=True, dict=True):
    """The op runs of one track, in order. On a TPU the times are the device's own."""

    track: Track
    rows: Ints
    op: npt.NDArray[np.int32]  # a row of `OpEvents.ops`
    start_ps: Ints
    duration_ps: Ints

    @cached_property
    def self_ps(self) -> Ints:
        """Less the ops inside it, as in a loop. Kernels contain nothing, even if they overlap."""
        if self.track.role is Role.STREAM:
            return self.duration_ps
        order = nesting_order(self.start_ps, self.duration_ps)
        self_ps = np.empty_like(self.duration_ps)
        self_ps[order] = Nesting(self.start_ps[order], self.duration_ps[order]).self_ps
        return self_ps


class OpEvents(Struct, frozen=True):
    """
    `ops` has a row per op and kind of event, so an op recurs where it has several kernels or
    costs. Its columns are `module`, `program_id`, `name`, `kind` (the row of
    `recording.kinds`) and `attributed`; where that is false, `name` is the cause.
    """

    recording: Recording
    hardware: str  # "TPU", "SparseCore", "GPU" or "CPU"
    tracks: list[Track]
    ops: pa.Table
    op_of_kind: npt.NDArray[np.int32]
    op_of_event: Stat  # overrides `op_of_kind` where only an event's time tells its module

    def op_of(self, rows: Rows) -> npt.NDArray[np.int32]:
        """The row of `ops` for events of `tracks`, or -1 for those that are not op runs."""
        op = self.op_of_kind[self.recording.kind[rows]]
        return self.op_of_event.at(rows, op).astype(np.int32) if len(self.op_of_event[0]) else op

    def runs_on(self, track: Track) -> Runs:
        recording = self.recording
        if self.hardware == "CPU":
            is_op = (self.op_of_kind >= 0).view(np.uint8)
            rows = _nesting.rows_of_kinds(recording.kind[track.rows], is_op)
            rows += track.first
            spans = recording.start_ps[rows], recording.duration_ps[rows]
        else:
            rows = np.arange(track.first, track.end)
            spans = device_spans(recording, track)
        return Runs(track, rows, self.op_of(rows), *spans)

    def runs(self) -> Iterator[Runs]:
        """Track by track, so that only one track's columns exist at a time."""
        return (runs for runs in map(self.runs_on, self.tracks) if len(runs.rows))


def nesting_order(start: Ints, duration: Ints) -> Ints | slice:
    """By start, the longer first. By a TPU's own clock, that is not always the track's order."""
    unsorted, _, _ = _nesting.check_order(start, duration, np.array([0, len(start)]))
    return np.lexsort((-duration, start)) if unsorted[0] else slice(None)


def device_spans(recording: Recording, track: Track) -> tuple[Ints, Ints]:
    """Starts and durations by the device's own clock, for the events that record it."""
    start, duration = recording.start_ps[track.rows], recording.duration_ps[track.rows]
    offsets = recording.stat("device_offset_ps").within(track)
    durations = recording.stat("device_duration_ps").within(track)
    if len(offsets.events) == len(durations.events) == len(start):
        return offsets.values, durations.values
    if not len(offsets.events) or not len(durations.events):
        return start, duration
    both, first, second = np.intersect1d(offsets.events, durations.events, True, True)
    start, duration = start.copy(), duration.copy()
    start[both - track.first] = offsets.values[first]
    duration[both - track.first] = durations.values[second]
    return start, duration


def enclosing(recording: Recording, outer: Track, rows: Rows) -> Ints:
    """For each row, the event of `outer` during which its midpoint falls, or -1."""
    if outer.first == outer.end:
        return np.full(len(rows), -1)
    middle = recording.start_ps[rows] + recording.duration_ps[rows] // 2
    found = np.searchsorted(recording.start_ps[outer.rows], middle, side="right") - 1
    row = found.clip(min=0) + outer.first
    inside = (found >= 0) & (middle <= recording.start_ps[row] + recording.duration_ps[row])
    return np.where(inside, row, -1)


def modules_track(recording: Recording, track: Track) -> Track | None:
    """The track of program runs on the same core."""
    tracks = recording.tracks_with(Role.MODULES)
    place = (track.process, track.process_id)
    return next((t for t in tracks if (t.process, t.process_id) == place), None)


@remembered
def op_events(host: Host) -> OpEvents | None:
    """The ops of the host's accelerators or, if those recorded none, of XLA:CPU."""
    recording = host.recording
    if recording is None:
        return None
    if tracks := _used(recording.tracks_with(Role.OPS, hardware="TPU")):
        return _tpu_ops(host, recording, tracks)
    if tracks := _used(recording.tracks_with(Role.STREAM)):
        return _gpu_ops(host, recording, tracks)
    return _cpu_ops(host, recording)


@remembered
def sparse_core_op_events(host: Host) -> OpEvents | None:
    """SparseCores work beside the TensorCores, so their ops add to no total."""
    recording = host.recording
    if recording is None:
        return None
    tracks = _used(recording.tracks_with(Role.OPS, hardware="SparseCore"))
    return _tpu_ops(host, recording, tracks) if tracks else None


def _used(tracks: list[Track]) -> list[Track]:
    return [track for track in tracks if track.end > track.first]


def kinds_on(recording: Recording, tracks: list[Track]) -> Mask:
    used = np.zeros(len(recording.kinds), bool)
    for track in tracks:
        _nesting.mark_kinds(recording.kind[track.rows], used.view(np.uint8))
    return used


def _tpu_ops(host: Host, recording: Recording, tracks: list[Track]) -> OpEvents:
    used = kinds_on(recording, tracks)
    if not (used & recording.kinds_with("program_id")).any():
        return _tpu_ops_by_time(recording, tracks)
    kind = np.flatnonzero(used)
    kinds = recording.kinds.select(["name", "hlo_module", "program_id", "symbol_id"]).take(kind)
    attributed = to_numpy(kinds["program_id"].is_valid())
    if kinds["symbol_id"].null_count < len(kinds):
        attributed = attributed & (to_numpy(kinds["symbol_id"], unknown=0) != 0)
    name = kinds["name"] if attributed.all() else pc.if_else(attributed, kinds["name"], UNNAMED)
    return _by_kind(host, recording, tracks, kind, kinds, name, attributed)


def _tpu_ops_by_time(recording: Recording, tracks: list[Track]) -> OpEvents:
    """Trace JSON drops program ids, so an op belongs to the program that was running."""
    rows = recording.rows_on(tracks)
    around = [
        np.full(track.end - track.first, -1)
        if (outer := modules_track(recording, track)) is None
        else enclosing(recording, outer, np.arange(track.first, track.end))
        for track in tracks
    ]
    run = np.concatenate(around)
    module_kind = np.where(run >= 0, recording.kind[run], -1)
    groups = Groups(module_kind, recording.kind[rows])
    kind, module_kind = recording.kind[rows[groups.first]], module_kind[groups.first]
    module = take_or_null(recording.kinds["name"], module_kind)
    ids = [program_id_in(name) for name in module.unique().to_pylist()]
    ops = {
        "module": module,
        "program_id": pa.array(ids, pa.uint64()).take(pc.index_in(module, module.unique())),
        "name": recording.kinds["name"].take(kind),
        "kind": kind.astype(np.int64),
        "attributed": np.ones(len(kind), bool),
    }
    nothing = np.full(len(recording.kinds), -1, np.int32)
    of_event = Stat(rows.astype(np.int32), groups.of_row)
    return OpEvents(recording, tracks[0].hardware, tracks, pa.table(ops), nothing, of_event)


def _gpu_ops(host: Host, recording: Recording, tracks: list[Track]) -> OpEvents:
    kind = np.flatnonzero(kinds_on(recording, tracks))
    wanted = ["name", "hlo_op", "hlo_module", "program_id", "tf_op", "level 0"]
    kinds = take_or_null(recording.kinds.select(wanted), kind)
    hlo_op = gpu_kernels.innermost_ops(kinds["hlo_op"])
    nameless = np.where(hlo_op.is_null(), np.arange(len(kind)), -1)
    scope, _ = names.split_tf_op(take_or_null(gpu_kernels.framework_ops_of(kinds), nameless))
    buffered = gpu_kernels.are_command_buffers(hlo_op)
    name = pc.coalesce(hlo_op, pc.binary_join_element_wise(scope, kinds["name"], "/"))
    copies, tried = (
        activities(host, "GPU")[kind] == a for a in (Activity.COPY, Activity.COMPILING)
    )
    attributed = to_numpy(name.is_valid()) & ~buffered & ~tried
    # A command buffer's kernels may carry their module and nothing else.
    buffered = (buffered | to_numpy(kinds["hlo_module"].is_valid())) & ~(
        copies | tried | attributed
    )
    causes = pa.array([UNNAMED, COPIES, COMMAND_BUFFERS, AUTOTUNING])
    cause = causes.take(np.select([copies, buffered, tried], [1, 2, 3]))
    name = pc.if_else(pa.array(attributed), name, cause)
    events = _by_kind(host, recording, tracks, kind, kinds, name, attributed)
    return _unbuffered(host, events, kinds, buffered) if buffered.any() else events


def _unbuffered(host: Host, events: OpEvents, kinds: pa.Table, buffered: Mask) -> OpEvents:
    """Gives the kernels of command buffers the ops that their modules' schedules show."""
    from tb_tpu_profile.tables.hlo.modules import readable_module
    from tb_tpu_profile.tables.ops.command_buffers import instructions_of

    recording, (modules, ids) = events.recording, _modules(host, events.recording, kinds)
    rows = recording.rows_on(events.tracks)
    rows = rows[activities(host, "GPU")[recording.kind[rows]] != Activity.COPY]
    launch = recording.stat("correlation_id").at(rows)
    # In a buffer that was built during the capture some kernels name their op, and keep it.
    replayed = np.isin(launch, launch[buffered[events.op_of(rows)] & (launch >= 0)])
    rows, launch = rows[replayed], launch[replayed]
    order = np.lexsort((recording.start_ps[rows], launch))
    rows, launch, old = rows[order], launch[order], events.op_of(rows[order])
    programs, tables, new = Groups(modules), [events.ops], np.full(len(rows), -1)
    for program in np.unique(programs.of_row[old]).tolist():
        if (module := readable_module(host, modules[programs.first[program]].as_py())) is None:
            continue
        own = np.flatnonzero(programs.of_row[old] == program)
        turn = np.unique(launch[own], return_inverse=True)[1]
        found = instructions_of(module.columns, kinds["name"].combine_chunks(), old[own], turn)
        wanted = (found >= 0) & buffered[old[own]]
        own, found = own[wanted], found[wanted]
        pairs = Groups(old[own], found)
        new[own] = sum(map(len, tables)) + pairs.of_row
        was = old[own[pairs.first]]
        ops = {
            "module": modules.take(was),
            "program_id": ids.take(was),
            "name": module.columns.names.take(found[pairs.first]),
            "kind": events.ops["kind"].take(was),
            "attributed": np.ones(len(was), bool),
        }
        tables.append(pa.table(ops).cast(events.ops.schema))
    placed = np.flatnonzero(new >= 0)
    placed = placed[np.argsort(rows[placed])]
    of_event = Stat(rows[placed].astype(np.int32), new[placed])
    return replace(events, ops=pa.concat_tables(tables).combine_chunks(), op_of_event=of_event)


def _cpu_ops(host: Host, recording: Recording) -> OpEvents | None:
    kind = np.flatnonzero(recording.kinds_with("hlo_op") & ~labels_of(host).kinds(Sign.OP_END))
    kinds = recording.kinds.select(["name", "hlo_op", "hlo_module", "program_id"]).take(kind)
    tracks = _used(recording.tracks_with(Role.THREAD))
    if not len(kind) or not tracks:
        return None
    attributed = np.ones(len(kind), bool)
    return _by_kind(host, recording, tracks, kind, kinds, kinds["hlo_op"], attributed)


def _by_kind(
    host: Host,
    recording: Recording,
    tracks: list[Track],
    kind: Ints,
    kinds: pa.Table,
    name: Texts,
    attributed: Mask,
) -> OpEvents:
    module, program_id = _modules(host, recording, kinds)
    ops = {
        "module": only_where(module, attributed),
        "program_id": only_where(program_id, attributed),
        "name": name,
        "kind": kind,
        "attributed": attributed,
    }
    op_of_kind = np.full(len(recording.kinds), -1, np.int32)
    op_of_kind[kind] = np.arange(len(kind))
    none = Stat(np.empty(0, np.int32), np.empty(0, np.int64))
    return OpEvents(recording, tracks[0].hardware, tracks, pa.table(ops), op_of_kind, none)


def _modules(host: Host, recording: Recording, kinds: pa.Table) -> tuple[pa.Array, pa.Array]:
    """The full module name and the program id of each kind."""
    run_kinds = np.flatnonzero(kinds_on(recording, recording.tracks_with(Role.MODULES)))
    ran, with_hlo = recording.kinds["name"].take(run_kinds), set(host.module_names.values())
    known = {program_id_in(name): name for name in ran.to_pylist() if name not in with_hlo}
    known.update(host.module_names.items())
    ids_by_name: dict[str, list[int]] = {}
    for id_, name in host.module_names.items() if kinds["program_id"].null_count else ():
        ids_by_name.setdefault(program_name(name), []).append(id_)

    def identify(id_: int | None, short: str | None) -> tuple[str | None, int | None]:
        if id_ is None:
            candidates = ids_by_name.get(short or "", [])
            return (known[candidates[0]], candidates[0]) if len(candidates) == 1 else (short, None)
        return known.get(id_) or f"{short or 'program'}({id_})", id_

    groups = Groups(kinds["program_id"], kinds["hlo_module"])
    pairs = (
        kinds[column].take(groups.first).to_pylist() for column in ("program_id", "hlo_module")
    )
    found = [identify(*pair) for pair in zip(*pairs, strict=True)]
    modules = pa.array([module for module, _ in found], pa.string())
    ids = pa.array([id_ for _, id_ in found], pa.uint64())
    return modules.take(groups.of_row), ids.take(groups.of_row)
