"""How a host drives its steps, and where in its code each wait of the device is best seen."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from tb_tpu_profile.meaning import host_names, step_names
from tb_tpu_profile.meaning.signs import Sign
from tb_tpu_profile.model.columns import Ints, no_rows, table_of_rows
from tb_tpu_profile.model.intervals import (
    Intervals,
    count_within,
    covered,
    shared_by,
    union,
    without,
)
from tb_tpu_profile.model.profile import Host, summary
from tb_tpu_profile.model.schemas.ledger import BUSY, INPUT, USEFUL, Cause
from tb_tpu_profile.model.tracks import Role
from tb_tpu_profile.tables import thresholds
from tb_tpu_profile.tables.ledger.claims import WORTH_NAMING, claims
from tb_tpu_profile.tables.ledger.ledger import Ledger, ledgers
from tb_tpu_profile.tables.ledger.thread import main_thread
from tb_tpu_profile.tables.stepping.device_steps import Stepping, stepping
from tb_tpu_profile.tables.steps.usual import set_aside

_SPOT = pa.struct(
    [
        ("cause", pa.string()),
        ("chain", pa.list_(pa.string())),  # the user's spans around it, outermost first
        ("start_ps", pa.int64()),  # of a step that shows it well
        ("end_ps", pa.int64()),
    ]
)
# One row per host. Counts are for a usual step.
HABITS = pa.schema(
    [
        ("inferred", pa.bool_()),
        ("launches", pa.float64()),  # calls on the host
        ("runs", pa.float64()),  # programs or, where `programs` is empty, kernels or ops
        ("replays", pa.float64()),  # launches of a GPU graph
        ("reads", pa.float64()),
        ("blocks", pa.float64()),
        ("frames", pa.float64()),  # Python calls that a tracer recorded
        ("programs", pa.list_(pa.string())),  # the most frequent first
        ("spots", pa.list_(_SPOT)),
        ("has_threads", pa.bool_()),  # the host itself was traced
        ("lazy", pa.bool_()),  # it traces each step anew in Python
        # A call that kept the host for longer than a step just before the first, with no work.
        ("held_in", pa.string()),
        ("held_ps", pa.int64()),
    ]
)
_IN_OWN_CODE = (Cause.ALLOCATOR, Cause.READ, Cause.WAIT, Cause.DISPATCH, Cause.UNEXPLAINED)


def ledger_of(host: Host, steps: Stepping) -> Ledger:
    return next(ledger for own, ledger in ledgers(host) if own is steps.own)


@summary("habits", HABITS)
def habits(host: Host) -> pa.Table:
    steps = stepping(host)
    return no_rows(HABITS) if steps is None else table_of_rows(HABITS, [_Habits(host, steps).row()])


class _Habits:
    def __init__(self, host: Host, steps: Stepping) -> None:
        self.host, self.steps, self.thread = host, steps, main_thread(host)
        self.ledger = ledger_of(host, steps)
        slow = set_aside(steps.windows.lengths, self.ledger.cause(*INPUT), steps.counted)
        self.usual = steps.counted & ~slow
        self.windows = steps.windows.only(self.usual)

    def _per_step(self, times: Ints) -> float:
        return float(count_within(times, self.windows).mean())

    def _reads_per_step(self) -> float:
        reads = self._per_step(self.thread.time_in(Sign.READ).start)
        if not self.steps.on_cpu or reads >= thresholds.MANY_READS:
            return reads
        # One a step may as well be the loader's.
        converted = self._per_step(self.thread.conversions_after_launches())
        return converted if converted >= thresholds.MANY_READS else reads

    def row(self) -> dict[str, Any]:
        steps, thread = self.steps, self.thread
        threads = thread.labels.recording.tracks_with(Role.THREAD)
        blocks = without(thread.time_in(Sign.BLOCK), thread.time_in(Sign.READ))
        return {
            "inferred": steps.boundaries.is_inferred,
            "launches": self._per_step(thread.launches.start),
            "runs": self._per_step(steps.work.start),
            "replays": self._per_step(thread.labels.time_in(Sign.GRAPH_LAUNCH).start),
            "reads": self._reads_per_step(),
            "blocks": self._per_step(blocks.start),
            "frames": self._per_step(thread.frames.start),
            "programs": _frequent_programs(steps),
            "spots": [self._spot(cause) for cause in Cause if cause not in USEFUL],
            "has_threads": any(track.end > track.first for track in threads),
            "lazy": thread.labels.has(Sign.LAZY_SYNC),
            **self._held_before_start(),
        }

    def _spot(self, cause: Cause) -> dict[str, Any]:
        lost = self.ledger.cause(cause)[self.usual]
        at = int(np.argmin(np.abs(lost - lost.mean())))
        # A read takes no idle time itself, but causes that which follows it.
        if cause in (Cause.READ, Cause.WAIT):
            lost = self.windows.lengths - self.ledger.cause(*BUSY)[self.usual]
        matters = lost.sum() >= WORTH_NAMING * self.windows.total
        return {
            "cause": str(cause),
            "chain": self._chain(cause) if matters else [],
            "start_ps": int(self.windows.start[at]),
            "end_ps": int(self.windows.end[at]),
        }

    def _chain(self, cause: Cause) -> list[str]:
        own = [claim for claim in claims(self.host) if claim.cause is cause]
        if cause is Cause.PYTHON_TRACER:
            own = [claim for claim in claims(self.host) if claim.cause is Cause.HOST_CODE]
        if not own:
            return []
        waited = (covered(claim.spans, self.steps.idle) for claim in own)
        usual = covered(union(self.windows), self.steps.idle) > 0
        claim = own[int(np.argmax([time[usual].sum() for time in waited]))]
        if cause is Cause.UNEXPLAINED:
            return self.thread.around(without(self.steps.idle.only(usual), *self._explained()))
        if cause in _IN_OWN_CODE:
            return self.thread.around(shared_by(claim.spans, union(self.windows)))
        return list(claim.chain)

    def _explained(self) -> list[Intervals]:
        return [claim.spans for claim in claims(self.host)[:-1]]

    def _held_before_start(self) -> dict[str, Any]:
        """With a single step, what comes just before it may be most of what the user waited for."""
        thread, start = self.thread, self.steps.windows.start[0]
        if len(self.steps.counted) > 1:
            return {}
        waits = () if self.steps.on_cpu else (Sign.READ, Sign.BLOCK, Sign.ALLOCATOR)
        rows = thread.rows_with(Sign.COMPILE, *waits)
        spans = thread.spans.only(rows)
        held = (spans.lengths - covered(union(self.steps.work), spans)) * (spans.start < start)
        if not held.any() or held.max() < self.windows.total:
            return {}
        name = thread.name_at(int(rows[held.argmax()]))
        return {"held_in": host_names.short(name), "held_ps": int(held.max())}


def _frequent_programs(steps: Stepping) -> list[str]:
    counts: Counter[str] = Counter()
    runs = steps.programs
    for name, count in zip(runs.names, np.bincount(runs.identity).tolist(), strict=False):
        counts[step_names.function_of(name)] += count
    frequent = counts.most_common(3)
    return [name for name, count in frequent if name and 10 * count >= frequent[0][1]]
