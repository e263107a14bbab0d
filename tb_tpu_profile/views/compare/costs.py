"""One run's side of a comparison: what took time in it, per step and device where it has steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.meaning.op_names import program_names
from tb_tpu_profile.meaning.op_texts import plain_result_shapes
from tb_tpu_profile.model.columns import Floats, make_table, no_rows, table_of_rows
from tb_tpu_profile.model.grouping import Groups, floats, merge, ratio, with_columns
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.model.schemas.ops import HANDOFFS
from tb_tpu_profile.model.units import counted, format_share
from tb_tpu_profile.tables.capture.signs import busiest
from tb_tpu_profile.tables.hardware import hardware_of
from tb_tpu_profile.tables.ops import from_hlo, tables
from tb_tpu_profile.tables.ops.handoffs import handoff_times
from tb_tpu_profile.tables.ops.totals import totals
from tb_tpu_profile.tables.stated import stated
from tb_tpu_profile.tables.steps.merging import run_steps
from tb_tpu_profile.tables.steps.op_shares import REDUCTIONS, STEP_OPS, step_ops
from tb_tpu_profile.tables.steps.statistics import step_time

LABELS = ("name", "module", "scope", "source", "shape", "category")
COSTS = pa.schema(
    [
        *((label, pa.string()) for label in LABELS),
        ("time_ps", pa.float64()),
        ("handed_off_ps", pa.float64()),  # see tables/ops/handoffs.py
    ]
)
OPS = "ops"
BUSY_PARTS = ("compute", "collectives", "copies")


@dataclass(frozen=True)
class Costs:
    rows: pa.Table
    basis: str  # what the times were divided by, as a clause
    estimated: bool = False
    partial: bool = False  # only the costliest are known, so what is missing may still have run
    # Programs that ran in so few steps that their time per step follows the capture's length.
    rare_programs: frozenset[str] = field(default_factory=frozenset)


def _ops(profile: Profile) -> pa.Table:
    times = totals(profile)
    if times.unattributed_ps > (times.op_ps or 0):  # kernels that name no op say more
        return no_rows(COSTS)
    return pa.concat_tables([tables.timed_ops(profile), tables.unattributed_table(profile)])


def _framework_ops(profile: Profile, side: str) -> pa.Table:
    ops = tables.timed_ops(profile)
    ops = tables.labelled_ops(profile) if side == "device" and len(_ops(profile)) else ops[:0]
    table = tables.framework_ops_of(profile, ops)
    table = table.filter(pc.equal(table["side"], side))
    columns = {"name": "name", "scope": "name", "category": "type", "self_ps": "self_ps"}
    return pa.table({label: table[column] for label, column in columns.items()})


def _kernels(profile: Profile) -> pa.Table:
    table = tables.kernels_table(profile).select(["name", "op", "total_ps"])
    return table.rename_columns(["name", "scope", "self_ps"])


def _stated_ops(profile: Profile) -> pa.Table:
    """The few that an old overview lists. Their shares stand in for times."""
    ops = stated(profile, "top_ops") or []
    rows = [{"name": op["name"], "category": op["type"], "share": op["self_share"]} for op in ops]
    columns = [("name", pa.string()), ("category", pa.string()), ("share", pa.float64())]
    return table_of_rows(pa.schema([*columns, ("self_ps", pa.int64())]), rows)


# From the finest to the coarsest. Runs are compared by the first that both have.
_SOURCES: dict[str, Callable[[Profile], pa.Table]] = {
    OPS: _ops,
    "device framework ops": lambda profile: _framework_ops(profile, "device"),
    "kernels": _kernels,
    "top device ops": _stated_ops,
    "host framework ops": lambda profile: _framework_ops(profile, "host"),
    "events": lambda profile: profile.table(busiest).select(["name", "self_ps"]),
}
_ON_DEVICE = list(_SOURCES)[:4]


def common_costs(base: Profile, new: Profile, per_step: bool) -> tuple[str, Costs, Costs] | None:
    for source in _SOURCES:
        if (old := costs_of(base, source, per_step)) and (now := costs_of(new, source, per_step)):
            return source, old, now
    return None


@remembered
def costs_of(profile: Profile, source: str, per_step: bool) -> Costs | None:
    table = _SOURCES[source](profile)
    if not len(table):
        return None
    if source == "host framework ops" and len(table) < 3 and _has_events(profile):
        return None  # in a trace of some other program, a name may look like an op's by chance
    if source == OPS:
        table = _described(profile, table)
        if per_step and (measured := _within_steps(profile, table)):
            return measured
    if not np.nan_to_num(floats(table, "self_ps")).any():
        return _from_shares(profile, table) if per_step else None
    costs = _from_totals(profile, table, source, per_step)
    if source == "events":
        listed = (pc.sum(own["self_ps"]).as_py() or 0 for _, own in profile.tables(busiest))
        whole = (own["all_self_ps"][0].as_py() for _, own in profile.tables(busiest) if len(own))
        return replace(costs, partial=not np.isclose(sum(listed), sum(whole), rtol=1e-9))
    return costs


def _from_shares(profile: Profile, table: pa.Table) -> Costs | None:
    if (steps := step_time(profile)) is None:
        return None
    if "reported_time_share" in table.column_names:
        time = floats(table, "reported_time_share") * steps.mean_ps
    elif "share" in table.column_names:
        time = floats(table, "share") * steps.mean_ps * (steps.share(*BUSY_PARTS) or 0)
    else:
        return None
    rows = _rows(table, time).filter(pa.array(time > 0))
    return Costs(rows, "each op's stated share of the mean step", True, True) if len(rows) else None


def _from_totals(profile: Profile, table: pa.Table, source: str, per_step: bool) -> Costs:
    time, steps = np.nan_to_num(floats(table, "self_ps")), step_time(profile)
    devices = (totals(profile).devices if source in _ON_DEVICE else None) or len(profile.hosts)
    on = f" on {counted(devices, _device_noun(profile, source))}" if devices > 1 else ""
    if steps is None or not per_step:
        return Costs(_rows(table, time / max(devices, 1)), f"the whole capture{on}")
    if source in _ON_DEVICE and (busy := steps.share(*BUSY_PARTS)):
        basis = "each op's share of op time, applied to the device's busy time in a step"
        return Costs(_rows(table, time / time.sum() * busy * steps.mean_ps), basis, True)
    count = len(run_steps(profile))
    basis = f"the whole capture, divided by {counted(count, 'step')}{on}"
    return Costs(_rows(table, time / count / max(devices, 1)), basis, True)


def _has_events(profile: Profile) -> bool:
    return any(host.facts.event_count for host in profile.hosts)


def _device_noun(profile: Profile, source: str) -> str:
    nouns = {"TPU": "core", "GPU": "GPU"} if source in _ON_DEVICE else {}
    return nouns.get(hardware_of(profile), "host")


def _rows(table: pa.Table, time: Floats, handed_off: Floats | None = None) -> pa.Table:
    labels = {label: table[label] for label in LABELS if label in table.column_names}
    return make_table(COSTS, {**labels, "time_ps": time, "handed_off_ps": handed_off})


def _described(profile: Profile, ops: pa.Table) -> pa.Table:
    """Adds labels, and result shapes without their layouts."""
    ops = from_hlo.with_labels(profile, ops)
    return with_columns(ops, shape=plain_result_shapes(ops["shape"], ops["text"]))


def _within_steps(profile: Profile, ops: pa.Table) -> Costs | None:
    device_steps = 0

    def each_host() -> Iterator[pa.Table]:
        nonlocal device_steps
        for _, table in profile.tables(step_ops):
            device_steps += table["device_steps"][0].as_py() if len(table) else 0
            yield table

    inside = merge(each_host(), STEP_OPS, ("module", "name"), REDUCTIONS)
    steps = step_time(profile)
    if not device_steps or steps is None:
        return None
    time, runs = (_looked_up(ops, inside, column) for column in ("self_ps", "occurrences"))
    handed_off = None
    if hardware_of(profile) == "CPU":
        handoffs = profile.table(handoff_times).select(HANDOFFS.names)
        share_inside = np.nan_to_num(ratio(runs, floats(ops, "occurrences")))
        handed_off = _looked_up(ops, handoffs, "handed_off_ps") * share_inside / device_steps
    rows = _rows(ops, time / device_steps, handed_off).filter(pa.array(runs > 0))
    devices = max(round(device_steps / steps.count), 1)
    basis = f"the mean of {counted(steps.count, 'step')}"
    if devices > 1:
        basis += f" and {counted(devices, _device_noun(profile, OPS))}"
    if (outside := 1 - float(np.nan_to_num(ratio(time.sum(), totals(profile).busy_ps), nan=1))) > 0:
        basis += f", without the {format_share(outside)} of op time that lies outside them"
    return Costs(rows, basis, rare_programs=_rare(inside))


def _looked_up(ops: pa.Table, other: pa.Table, column: str) -> Floats:
    """For each op, the sum of `column` over the rows of `other` that are about it."""
    both = pa.concat_tables([table.select(["module", "name"]) for table in (ops, other)])
    groups = Groups(both["module"], both["name"])
    own, others = np.split(groups.of_row, [len(ops)])
    return np.bincount(others, floats(other, column), len(groups))[own].astype(float)


def _rare(inside: pa.Table) -> frozenset[str]:
    names = program_names(inside["module"])
    regular = names.filter(inside["regular"]).unique().to_pylist()
    return frozenset(names.drop_null().unique().to_pylist()) - set(regular)
