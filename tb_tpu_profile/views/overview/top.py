"""What took most time, from the finest source that a run has."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from tb_tpu_profile.meaning.op_names import op_stems
from tb_tpu_profile.meaning.text_columns import first_known, only
from tb_tpu_profile.model.columns import to_numpy
from tb_tpu_profile.model.grouping import Groups, column_sum, distinct_values, with_columns
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.model.schemas.reported import reported
from tb_tpu_profile.tables.capture.signs import busiest
from tb_tpu_profile.tables.hlo.modules import is_dump
from tb_tpu_profile.tables.ops import tables
from tb_tpu_profile.tables.ops.totals import totals
from tb_tpu_profile.views.replies import Reply

COUNT = 10
TELLING_SHARE = 0.5


class TopRow(Reply):
    name: str
    occurrences: int | None
    self_ps: int | None
    share: float | None
    link: dict[str, str | None] | None
    category: str | None = None
    scope: str | None = None
    module: str | None = None
    source: str | None = None
    part: str | None = None
    phase: str | None = None
    ops: int | None = None


class Top(Struct, frozen=True):
    of: str | None  # what the rows are
    share_of: str | None
    rows: list[TopRow]


@remembered
def top(profile: Profile) -> Top:
    for source in (_ops, _device_framework_ops, _reported, _kernels, _host_framework_ops, _names):
        if (found := source(profile)) and found.rows:
            return found
    return Top(None, None, [])


def _row(
    row: dict[str, Any], whole: float | None, link: dict[str, Any] | None, **more: Any
) -> TopRow:
    time = row.get("self_ps")
    more.setdefault("share", time / whole if whole and time is not None else None)
    return TopRow(row["name"], row.get("occurrences"), time and round(time), link=link, **more)


def _ops(profile: Profile) -> Top | None:
    ops, times = tables.top_ops(profile, COUNT).to_pylist(), totals(profile)
    timed = times.op_ps is not None
    # Kernels that name no op, or a pruned op profile, say less than what comes next.
    if times.unattributed_ps > (times.op_ps or 0) or (not timed and _reported(profile).rows):
        return None
    flops = is_dump(profile) and column_sum(tables.timed_ops(profile), "flops")
    for op in ops if flops else ():
        op["reported_time_share"] = op["flops"] and op["flops"] / flops
    rows = [
        _row(
            op,
            times.busy_ps,
            {"view": "ops", "module": op["module"], "op": op["name"]},
            **{key: op[key] for key in ("category", "scope", "module", "source", "part", "phase")},
            **({} if timed else {"share": op["reported_time_share"]}),
        )
        for op in ops
    ]
    return Top("ops", "op time" if timed else "FLOPs" if flops else "all device time", rows)


def top_groups(profile: Profile, found: Top) -> list[TopRow]:
    """Where the top ops are a sliver of the time, the same op of every layer taken together."""
    is_telling = sum(row.share or 0 for row in found.rows) > TELLING_SHARE
    return [] if found.of != "ops" or is_telling else _costliest_groups(profile)


@remembered
def _costliest_groups(profile: Profile) -> list[TopRow]:
    ops = tables.timed_ops(profile)
    if ops["scope"].null_count == len(ops) or ops["self_ps"].null_count:
        return []
    kernels = tables.kernels_of_ops(profile)
    ops = ops.select(["module", "name", "category", "scope", "occurrences", "self_ps"])
    scopes, place = tables.folding_of_ops(profile).of(slice(None))
    place[to_numpy(kernels.is_valid())] = -1
    others = np.flatnonzero(place < 0)
    stem = op_stems(only(ops["name"], to_numpy(ops["scope"].is_null())).take(others))
    named = first_known(kernels.take(others), stem, ops["name"].take(others))
    place[others] = len(scopes) + np.arange(len(others))
    labels, number = distinct_values(pa.concat_arrays([scopes, named]))
    groups = Groups(label := number[place], ops["category"])
    sums = {name: groups.reduce(ops[name]) for name in ("occurrences", "self_ps")}
    best = np.argsort(-to_numpy(sums["self_ps"]), kind="stable")[:COUNT]
    rows = with_columns(
        ops.take(groups.first[best]),
        **{name: each.take(best) for name, each in sums.items()},
        label=labels.take(label[groups.first[best]]),
        ops=groups.sizes()[best],
    )
    return [
        _row(
            {**row, "name": row["label"]},
            totals(profile).busy_ps,
            {"view": "ops", "module": row["module"], "op": row["name"]},
            category=row["category"],
            ops=row["ops"],
        )
        for row in rows.to_pylist()
    ]


def _framework_ops(profile: Profile, side: str) -> Top:
    table = tables.framework_ops_of(profile, tables.timed_ops(profile).slice(0, 0))
    table = table.filter(pc.equal(table["side"], side))
    whole = column_sum(table, "self_ps")
    rows = [
        _row(op, whole, {"view": "framework-ops", "row": op["name"]}, category=op["type"])
        for op in table.slice(0, COUNT).to_pylist()
    ]
    return Top(f"{side} ops", f"{side} op time", rows)


def _device_framework_ops(profile: Profile) -> Top:
    return _framework_ops(profile, "device")


def _host_framework_ops(profile: Profile) -> Top | None:
    found = _framework_ops(profile, "host")
    # In a trace of some other program, a name or two may look like a framework op by chance.
    by_chance = len(found.rows) < 3 and any(host.facts.event_count for host in profile.hosts)
    return None if by_chance else found


def _reported(profile: Profile) -> Top:
    stated = (reported(host.facts).get("top_ops") for host in profile.hosts)
    rows = [
        _row(dict(op), None, None, category=op["type"], share=op["self_share"])
        for op in next(filter(None, stated), [])[:COUNT]
    ]
    return Top("device ops", "device op time", rows)


def _kernels(profile: Profile) -> Top:
    table = tables.kernels_table(profile).select(["name", "occurrences", "total_ps"])
    table = _by_name(table.rename_columns(["name", "occurrences", "self_ps"]))
    whole = column_sum(table, "self_ps")
    rows = [
        _row(row, whole, {"view": "kernels", "filter": row["name"]})
        for row in table.slice(0, COUNT).to_pylist()
    ]
    return Top("kernels", "kernel time", rows)


def _names(profile: Profile) -> Top:
    whole = sum(table["all_self_ps"][0].as_py() for _, table in profile.tables(busiest) if table)
    table = _by_name(profile.table(busiest).select(["name", "occurrences", "self_ps"]))
    rows = [
        _row(row, whole, {"view": "timeline", "search": row["name"], "exact": "true"})
        for row in table.slice(0, COUNT).to_pylist()
    ]
    return Top("events", "the time of all events", rows)


def _by_name(table: pa.Table) -> pa.Table:
    summed = Groups(table["name"]).collapse(table, {"occurrences": "sum", "self_ps": "sum"})
    return summed.sort_by([("self_ps", "descending"), ("occurrences", "descending")])
