"""One host's steps and collectives, in the form in which hosts are compared."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from tb_tpu_profile.meaning.frames import user_sources
from tb_tpu_profile.meaning.offloads import starts_of
from tb_tpu_profile.meaning.scopes import split_tf_op
from tb_tpu_profile.meaning.work import (
    COLLECTIVES,
    Activity,
    activities,
    are_among,
    collective_kinds,
)
from tb_tpu_profile.model.columns import Ints, make_table, no_rows, take_or_null, to_numpy
from tb_tpu_profile.model.grouping import Groups, sum_by
from tb_tpu_profile.model.hlo.columns import positions
from tb_tpu_profile.model.intervals import Intervals, containing, spans_of, time_by_class
from tb_tpu_profile.model.profile import Host, remembered, summary
from tb_tpu_profile.model.recording import Recording
from tb_tpu_profile.model.schemas.pod import COLLECTIVE_OPS, COLLECTIVE_RUNS, CORE_STEPS
from tb_tpu_profile.model.sequences import latest_before, nth_of
from tb_tpu_profile.model.tracks import Role
from tb_tpu_profile.tables.ops.op_events import op_events
from tb_tpu_profile.tables.stepping.device_steps import device_steps
from tb_tpu_profile.tables.stepping.devices import Device, devices_of, host_device
from tb_tpu_profile.tables.steps.merging import of_main_devices
from tb_tpu_profile.tables.steps.summaries import steps

_PARTS = {
    "compute": ("compute",),
    "copies": ("copies",),
    "collectives": ("collectives",),
    "input": ("input",),
    "idle": ("compilation", "host", "idle", "gap"),
}


class HostCollectives(Struct, frozen=True):
    ops: pa.Table
    runs: pa.Table
    end_ps: Ints
    events: Ints  # each run's first


@summary("pod_core_steps", CORE_STEPS)
def core_steps(host: Host) -> pa.Table:
    table = _steps(host)
    if not len(table):
        return no_rows(CORE_STEPS)
    met = np.full(len(table) + 1, np.iinfo(np.int64).min)  # runs outside all steps go last
    if found := host_collectives(host):
        np.maximum.at(met, to_numpy(found.runs["core_step"]), found.end_ps)
    parts = {
        f"{part}_ps": sum(to_numpy(table[f"{name}_ps"], unknown=0) for name in names)
        for part, names in _PARTS.items()
        if any(table[f"{name}_ps"].null_count < len(table) for name in names)
    }
    columns = {
        **{name: table[name] for name in ("device", "step", "label", "start_ps")},
        "position": _positions(table),
        "numbering": _numbering(host, table),
        "counted": table["excluded"].is_null(),
        "time_ps": _time(table),
        "met_ps": pa.array(met[:-1], mask=met[:-1] == np.iinfo(np.int64).min),
    }
    return make_table(CORE_STEPS, columns | parts)


@summary("pod_collective_ops", COLLECTIVE_OPS)
def collective_ops(host: Host) -> pa.Table:
    return found.ops if (found := host_collectives(host)) else no_rows(COLLECTIVE_OPS)


@summary("pod_collective_runs", COLLECTIVE_RUNS)
def collective_runs(host: Host) -> pa.Table:
    return found.runs if (found := host_collectives(host)) else no_rows(COLLECTIVE_RUNS)


@remembered
def _steps(host: Host) -> pa.Table:
    table = host.table(steps)
    if not len(table):
        return table
    table = of_main_devices(table)
    only_on_host = 0 < table["device"].null_count < len(table)
    table = table.filter(table["device"].is_valid()) if only_on_host else table
    if incomplete := _incomplete_devices(host):
        is_incomplete = pc.is_in(table["device"], pa.array(incomplete, pa.string()))
        return table.filter(pc.invert(is_incomplete))
    return table


def _incomplete_devices(host: Host) -> list[str | None]:
    """Their ops may lack names, and then waiting would pass for work. None is the host itself."""
    names = host.facts.incomplete
    recording = host.recording if names else None
    return list({t.device for t in recording.tracks if t.process in names}) if recording else []


def _time(table: pa.Table) -> Ints:
    return to_numpy(pc.coalesce(table["period_ps"], table["duration_ps"]), unknown=0)


def _positions(table: pa.Table) -> Ints:
    """Labels may recur, as in each epoch, so one core's nth goes with another's nth."""
    label = Groups(table["label"], table["step"]).of_row
    same = Groups(label, nth_of(Groups(table["device"], label).of_row))
    start = to_numpy(table["start_ps"], unknown=0)[same.first]
    return np.argsort(np.argsort(start, kind="stable"))[same.of_row]


def _numbering(host: Host, table: pa.Table) -> str:
    if table["inferred"][0].as_py():
        return "ours"
    recording = host.recording if table["source"][0].is_valid else None
    named = table["label"][0].as_py() != str(table["step"][0].as_py())
    stated = recording is not None and len(recording.stat("step_num").events) > 0
    return "program" if named and stated else "profiler"


@remembered
def host_collectives(host: Host) -> HostCollectives | None:
    recording = host.recording if host.facts.event_count else None
    if recording is None:
        return None
    devices = [d for d in devices_of(recording) if d.work and not d.is_auxiliary]
    incomplete = _incomplete_devices(host)
    devices = [d for d in devices or [host_device(recording)] if d.name not in incomplete]
    if not devices:
        return None
    classes = activities(host, devices[0].hardware)
    rows = recording.rows_of(are_among(classes, COLLECTIVES))
    owner = np.full(len(recording.tracks), -1)
    firsts = np.array([track.first for device in devices for track in device.work], np.int64)
    owner[recording.track_of(firsts)] = [n for n, d in enumerate(devices) for _ in d.work]
    device = owner[recording.track_of(rows)]
    order = np.lexsort((recording.start_ps[rows], device))
    order = order[device[order] >= 0]
    rows, device = rows[order], device[order]
    if not len(rows):
        return None

    op, ops = _identify(host, recording, rows)
    own = spans_of(recording, rows)
    started_by = starts_of(ops["module"], ops["name"], ops["text"])
    key = device * len(ops) + np.where(started_by[op] >= 0, started_by[op], op)
    opener = np.where(started_by[op] >= 0, latest_before(key, started_by[op] < 0), -1)
    is_first = opener < 0
    # A done whose start came before the capture is no whole run.
    kept = np.flatnonzero(is_first & (started_by[op] < 0))
    whole = Intervals(own.start, own.end.copy())
    whole.end[opener[~is_first]] = own.end[~is_first]

    blocked, exposed = own.end - own.start, _exposed_ps(host, rows)
    hidden = np.zeros(len(rows), np.int64)
    core_step = np.full(len(rows), -1)
    for number, each in enumerate(devices):
        mine = slice(*np.searchsorted(device, [number, number + 1]))
        if mine.start == mine.stop:
            continue
        edges = np.stack([own.start[mine], own.end[mine], whole.end[mine]])
        before, _, at_last = _compute_until(host, recording, each, edges)
        hidden[mine] = at_last - before
        core_step[mine] = _steps_around(_steps(host), each.name, own.start[mine])
    for column in (blocked, exposed):
        np.add.at(column, opener[~is_first], column[~is_first])

    runs = {
        "op": op[kept],
        "core_step": core_step[kept],
        "nth": nth_of((core_step[kept] + 1) * len(ops) + op[kept]),
        "span_ps": (whole.end - whole.start)[kept],
        "blocked_ps": blocked[kept],
        "exposed_ps": exposed[kept],
        "hidden_ps": hidden[kept],
    }
    done = np.full(len(ops) + 1, -1)
    done[started_by] = np.arange(len(ops))
    dones = take_or_null(ops, done[:-1])
    described = {name: ops[name] for name in ops.column_names}
    described |= {name: pc.coalesce(ops[name], dones[name]) for name in ("kind", "scope", "source")}
    described |= {"done": dones["name"], "done_text": dones["text"]}
    tables = make_table(COLLECTIVE_OPS, described), make_table(COLLECTIVE_RUNS, runs)
    return HostCollectives(*tables, whole.end[kept], rows[kept])


def _exposed_ps(host: Host, rows: Ints) -> Ints:
    """The ledger's own stretches, so that kernels which overlap count once."""
    found = [own.occupancy.stretches.of(*COLLECTIVES) for own in device_steps(host)]
    place = positions(rows, np.concatenate([each.row for each in found]))
    lengths = np.concatenate([each.spans.lengths for each in found])
    return sum_by(place + 1, lengths, len(rows) + 1)[1:]


def _identify(host: Host, recording: Recording, rows: Ints) -> tuple[Ints, pa.Table]:
    """Each event's op, and the ops. A kernel that names no op stands for itself."""
    events = op_events(host)
    known = np.full(len(rows), -1) if events is None else events.op_of(rows)
    distinct = Groups(known, recording.kind[rows])
    first = recording.kind[rows[distinct.first]]
    kinds = recording.kinds.select(["name", "long_name", "tf_op", "source", "source_stack"])
    kinds = kinds.take(first)
    name, module = kinds["name"], pa.nulls(len(kinds), pa.string())
    if events is not None:
        of_op = known[distinct.first]
        named = take_or_null(events.ops, of_op)
        name = pc.if_else(named["attributed"].fill_null(False), named["name"], name)
        module = named["module"]
    same = Groups(module, name)
    ops = pa.table(
        {
            "module": module,
            "name": name,
            "text": kinds["long_name"],
            "kind": collective_kinds(recording, first),
            "scope": split_tf_op(kinds["tf_op"])[0],
            "source": user_sources(kinds["source"], kinds["source_stack"]),
        }
    )
    return same.of_row[distinct.of_row], ops.take(same.first)


def _compute_until(host: Host, recording: Recording, device: Device, times: Ints) -> Ints:
    """How long the device had computed by each of these times, counting from the first."""
    # A core runs one op at a time, so only a collective in two parts has compute beside it.
    if all(track.role is Role.OPS for track in device.work) and (times[1] == times[2]).all():
        return np.zeros_like(times)
    edges, place = np.unique(times, return_inverse=True)
    if len(edges) < 2:
        return np.zeros_like(times)
    computing = np.where(activities(host, device.hardware) == Activity.COMPUTE, 0, -1)
    spent, _, _ = time_by_class(recording, device.work, computing.astype(np.int8), {}, edges, 1)
    return np.append(0, np.cumsum(spent[:, 0]))[place.reshape(times.shape)]


def _steps_around(table: pa.Table, device: str | None, times: Ints) -> Ints:
    own = table["device"].is_null() if device is None else pc.equal(table["device"], device)
    rows = np.flatnonzero(to_numpy(own, unknown=False))
    start = to_numpy(table["start_ps"], unknown=0)[rows]
    return np.append(rows, -1)[containing(Intervals(start, start + _time(table)[rows]), times)]
