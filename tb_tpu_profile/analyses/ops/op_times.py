"""One host's ops, with what its events record about them. The HLO is not needed for this."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.analyses.ops import names
from tb_tpu_profile.analyses.ops.eager import launched_eagerly
from tb_tpu_profile.analyses.ops.grouping import Groups, Reduction, with_columns
from tb_tpu_profile.analyses.ops.op_events import (
    OpEvents,
    Runs,
    framework_op_of_kinds,
    op_events,
)
from tb_tpu_profile.model.columns import Floats, Ints, make_table, to_numpy
from tb_tpu_profile.model.profile import Host, summary
from tb_tpu_profile.model.schemas.ops import OPS, UNATTRIBUTED

ON_CHIP_BYTES = ("cmem_read_bytes", "cmem_write_bytes", "vmem_read_bytes", "vmem_write_bytes")
COSTS = ("flops", "model_flops", "bytes", "hbm_bytes", *ON_CHIP_BYTES)
_TIMES = ("occurrences", "runs", "total_ps", "self_ps", "normalized_ps", "dma_stall_ps")
KEY = ("module", "name", "parent")
REDUCTIONS: dict[str, Reduction] = {**dict.fromkeys(_TIMES + COSTS, "sum"), "eager": "max"}


@summary("ops", OPS)
def op_times(host: Host) -> pa.Table:
    events = op_events(host)
    if events is None:
        return OPS.empty_table()
    sums = RunSums(events, len(events.ops))
    for runs in events.runs():
        sums.add(runs, runs.op)
    ops = described(events, np.arange(len(events.ops)), sums)
    if events.hardware != "GPU":
        return by_op(ops)
    kernels = events.recording.kinds["name"].take(events.ops["kind"])
    return _gpu_by_op(with_columns(ops, eager=_eager_ops(events)), kernels)


class RunSums:
    """Occurrences and times, summed into `count` rows."""

    def __init__(self, events: OpEvents, count: int) -> None:
        self._stalls = events.recording.stat("dma_stall_duration_ps")
        self.occurrences, self.total_ps, self.self_ps, self.dma_stall_ps = np.zeros(
            (4, count), np.int64
        )

    def add(self, runs: Runs, row: Iterable[int]) -> None:
        row = np.asarray(row, np.intp)
        self.occurrences += np.bincount(row, minlength=len(self.occurrences))
        np.add.at(self.total_ps, row, runs.duration_ps)
        np.add.at(self.self_ps, row, runs.self_ps)
        stalls = self._stalls.within(runs.track)
        if len(stalls.events):
            np.add.at(self.dma_stall_ps, row, stalls.at(runs.rows, 0))


def described(events: OpEvents, op: Ints, sums: RunSums) -> pa.Table:
    """Rows of OPS for these rows of `events.ops`."""
    ops = events.ops.take(op)
    kinds = events.recording.kinds.take(ops["kind"])
    scope, op_type = names.split_tf_op(framework_op_of_kinds(kinds))
    on_tpu = events.hardware in ("TPU", "SparseCore")
    facts = {
        "scope": scope,
        "op_type": op_type,
        "category": kinds["hlo_category"] if on_tpu else op_type,
        "source": names.blank_as_null(kinds["source"]),
        "source_stack": names.blank_as_null(kinds["source_stack"]),
        "deduplicated_name": names.blank_as_null(kinds["deduplicated_name"]),
    }
    if on_tpu:
        speed = to_numpy(kinds["Time Scale Multiplier"], unknown=1.0)
        scaled = np.where(speed == 1, sums.total_ps, (sums.total_ps * speed).astype(np.int64))
        facts |= {
            "text": kinds["long_name"],
            "shape": kinds["shape_with_layout"],
            "normalized_ps": pa.array(scaled),
            "dma_stall_ps": pa.array(sums.dma_stall_ps),
            **_recorded_costs(kinds, sums.occurrences.astype(np.float64)),
        }
    attributed = ops["attributed"]
    if not pc.all(attributed).as_py():
        facts = {name: pc.if_else(attributed, values, None) for name, values in facts.items()}
        facts["category"] = pc.if_else(attributed, facts["category"], UNATTRIBUTED)
    times = {
        "occurrences": sums.occurrences,
        "runs": sums.occurrences,
        "total_ps": sums.total_ps,
        "self_ps": sums.self_ps,
    }
    identity = {name: ops[name] for name in ("module", "program_id", "name")}
    return make_table(OPS, {**identity, **facts, **times, "costs_estimated": False})


def _recorded_costs(kinds: pa.Table, occurrences: Floats) -> dict[str, pa.Array]:
    def total(name: str) -> Floats:
        return to_numpy(kinds[name].cast(pa.float64(), safe=False)) * occurrences

    flops, model_flops = total("flops"), total("model_flops")
    flops = np.where(np.isnan(flops), model_flops, flops)  # trace JSON has only the latter
    model_flops = np.where(model_flops > 0, model_flops, flops)
    # The compiler cannot see into a custom call, such as a Pallas kernel, and reports no FLOPs.
    opaque = names.matches(kinds["hlo_category"], "^custom-call") & (flops == 0)
    costs = {
        "flops": np.where(opaque, np.nan, flops),
        "model_flops": np.where(opaque & (model_flops == 0), np.nan, model_flops),
        "bytes": total("bytes_accessed"),
    }
    by_memory = np.array([total(n) for n in ("hbm_read_bytes", "hbm_write_bytes", *ON_CHIP_BYTES)])
    by_memory = np.where(np.isnan(by_memory).all(axis=0), np.nan, np.nan_to_num(by_memory))
    costs["hbm_bytes"] = by_memory[0] + by_memory[1]
    costs |= zip(ON_CHIP_BYTES, by_memory[2:], strict=True)
    return {name: pa.array(values, mask=np.isnan(values)) for name, values in costs.items()}


def by_op(ops: pa.Table) -> pa.Table:
    ops = ops.filter(pc.greater(ops["occurrences"], 0))
    return Groups(*(ops[key] for key in KEY)).collapse(ops, REDUCTIONS)


def _gpu_by_op(ops: pa.Table, kernels: pa.ChunkedArray) -> pa.Table:
    """An op that launches several kernels ran as often as the rarest of them."""
    ops = Groups(ops["module"], ops["name"], kernels).collapse(ops, REDUCTIONS)
    return Groups(ops["module"], ops["name"]).collapse(ops, {**REDUCTIONS, "runs": "min"})


def _eager_ops(events: OpEvents) -> pa.Array:
    rows = events.recording.rows_on(events.tracks)
    eager = np.zeros(len(events.ops), bool)
    eager[events.op_of(rows[launched_eagerly(events.recording, rows)])] = True
    return pa.array(eager)
