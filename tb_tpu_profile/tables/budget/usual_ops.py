"""How often and how long each op runs in a usual step."""

import numpy as np
import pyarrow as pa
from msgspec import Struct

from tb_tpu_profile.meaning.work import Activity, activities
from tb_tpu_profile.model.columns import Floats, make_table, no_rows, null_unless, to_numpy
from tb_tpu_profile.model.grouping import Groups, floats, ratio
from tb_tpu_profile.model.profile import Host, Profile, remembered, summary
from tb_tpu_profile.tables.ops.op_events import op_events
from tb_tpu_profile.tables.ops.op_times import rows_in
from tb_tpu_profile.tables.ops.tables import timed_ops
from tb_tpu_profile.tables.steps.merging import PART_COLUMNS, of_main_devices, same_step
from tb_tpu_profile.tables.steps.op_shares import sums_within
from tb_tpu_profile.tables.steps.summaries import steps
from tb_tpu_profile.tables.steps.usual import set_aside

# Sums over the usual steps of a host's devices. An op may have several rows.
USUAL_OPS = pa.schema(
    [
        ("module", pa.string()),
        ("name", pa.string()),  # null for computing that belongs to no op
        ("occurrences", pa.int64()),
        ("self_ps", pa.int64()),
        # The same in each row:
        ("steps", pa.int64()),  # rows of `steps`, which a CPU's devices share
        ("device_steps", pa.int64()),
        ("devices", pa.int64()),
    ]
)


def _usual_steps(host: Host) -> pa.Table:
    """The rows of `steps` that `usual_step` is the mean of."""
    table = of_main_devices(host.table(steps))
    if table["start_ps"].null_count == len(table):
        return table.slice(0, 0)
    groups = same_step(table, Groups(table["device"]).of_row)
    time, waiting = (
        np.bincount(groups.of_row, sum(to_numpy(table[part], unknown=0) for part in parts))
        / groups.sizes()
        for parts in (PART_COLUMNS, ["input_ps"])
    )
    counted = np.bincount(groups.of_row, to_numpy(table["excluded"].is_valid())) == 0
    return table.filter((counted & ~set_aside(time, waiting, counted))[groups.of_row])


@summary("usual_ops", USUAL_OPS)
def usual_ops(host: Host) -> pa.Table:
    table = _usual_steps(host)
    if not len(table) or (events := op_events(host)) is None:
        return no_rows(USUAL_OPS)
    sums = sums_within(host, table)
    kind, named = to_numpy(events.ops["kind"]), to_numpy(events.ops["attributed"])
    computes = activities(host, events.hardware)[kind] == Activity.COMPUTE
    rows = np.flatnonzero((sums[:, 0] > 0) & (named | computes))
    count, device_steps = len(table["device"].unique()), len(table)
    if events.hardware == "CPU":
        ordinals = events.recording.kinds["device_ordinal"].take(kind[rows])
        count = max(len(ordinals.unique().drop_null()), 1)
        device_steps *= count
    columns = {
        "module": events.ops["module"].take(rows),
        "name": null_unless(named, events.ops["name"]).take(rows),
        "occurrences": sums[rows, 0],
        "self_ps": sums[rows, 2],
        "steps": len(table),
        "device_steps": device_steps,
        "devices": count,
    }
    return make_table(USUAL_OPS, columns)


class OpsPerStep(Struct, frozen=True):
    """By row of `timed_ops`. Means over the traced cores, GPUs or CPU devices."""

    runs: Floats
    ps: Floats  # on a CPU, of all its devices and threads together
    nameless_ps: float
    devices: int


@remembered
def ops_per_step(profile: Profile) -> OpsPerStep | None:
    """None where no trace has ops in its steps."""
    ops = timed_ops(profile)
    occurrences, ps = np.zeros((2, len(ops) + 1))
    counts = np.zeros(3, np.int64)
    for _, table in profile.tables(usual_ops):
        if len(table):
            row = rows_in(ops, table) % len(ps)
            occurrences += np.bincount(row, floats(table, "occurrences"), len(ps))
            ps += np.bincount(row, floats(table, "self_ps"), len(ps))
            counts += [table[name][0].as_py() for name in ("steps", "device_steps", "devices")]
    timed_steps, device_steps, devices = counts.tolist()
    if not devices:
        return None
    # One run of an op may launch several kernels.
    of_run = np.nan_to_num(ratio(floats(ops, "runs"), floats(ops, "occurrences")), nan=1)
    runs = occurrences[:-1] * of_run / device_steps
    return OpsPerStep(runs, ps[:-1] / timed_steps, float(ps[-1]) / timed_steps, devices)
