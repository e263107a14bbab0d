"""The SQL table `time_spent`: the ledger, with the time of ops split by op."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.meaning.gpu_kernels import are_command_buffers
from tb_tpu_profile.meaning.text_columns import only
from tb_tpu_profile.meaning.work import Activity
from tb_tpu_profile.model.columns import Ints, make_table, no_rows, take_or_null
from tb_tpu_profile.model.grouping import Groups, sum_by
from tb_tpu_profile.model.profile import Host, Profile, summary
from tb_tpu_profile.model.schemas.ledger import TIME_SPENT
from tb_tpu_profile.tables.ledger.ledger import Entry, Ledger, entries_of
from tb_tpu_profile.tables.stepping.device_steps import DeviceSteps
from tb_tpu_profile.tables.steps.summaries import accounts

_OPS = range(Activity.SPARSE_CORE_WAIT + 1)


@summary("time_spent", TIME_SPENT, per_event=True)
def time_spent(host: Host) -> pa.Table:
    tables = [no_rows(TIME_SPENT)]
    for steps, ledger, own in accounts(host):
        pieces = list(_by_op(host, own) if own else ())
        rows = [*pieces, *_remaining(ledger, pieces, len(steps))]
        for entry, step, subject, ps in rows:
            place = {name: steps[name].take(step) for name in ("device", "step")}
            columns = {"part": entry.part, "cause": str(entry.cause), "subject": subject, "ps": ps}
            tables.append(make_table(TIME_SPENT, place | columns))
    return pa.concat_tables(tables)


_Piece = tuple[Entry, Ints, "pa.Array | str | None", Ints]  # with its steps, subjects and times


def _by_op(host: Host, own: DeviceSteps) -> Iterator[_Piece]:
    recording, last = host.recording, 2 * len(own.reasons) - 1
    assert recording is not None
    op = recording.kinds["hlo_op"]
    names = pc.coalesce(only(op, ~are_command_buffers(op)), recording.kinds["name"])
    name_of_kind = Groups(names)
    found = own.occupancy.sweep(_OPS)[2]
    by_entry: dict[Entry, list[int]] = {}
    for activity in _OPS:
        by_entry.setdefault(entries_of(own, Activity(activity))[0], []).append(activity)
    for entry, activities in by_entry.items():
        stretches = found.of(*activities)
        inside = (stretches.window >= 1) & (stretches.window <= last) & (stretches.row >= 0)
        if inside.any():
            step, kind = (stretches.window[inside] - 1) // 2, recording.kind[stretches.row[inside]]
            groups = Groups(step * len(name_of_kind) + name_of_kind.of_row[kind])
            ps = sum_by(groups.of_row, stretches.spans.lengths[inside], len(groups))
            yield entry, step[groups.first], take_or_null(names, kind[groups.first]), ps


def _remaining(ledger: Ledger, by_op: list[_Piece], count: int) -> Iterator[_Piece]:
    """The ledger's entries, less what was split by op."""
    split = {entry: sum_by(step, ps, count) for entry, step, _, ps in by_op}
    for entry, ps in ledger.entries.items():
        if (owed := split.get(entry._replace(subject=None))) is not None:
            taken = np.minimum(owed, ps)
            ps = ps - taken
            owed -= taken
        step = np.flatnonzero(ps)
        yield entry, step, entry.subject, ps[step]


def time_spent_table(profile: Profile) -> pa.Table:
    return profile.table(time_spent)
