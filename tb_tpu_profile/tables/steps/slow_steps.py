"""The steps that took far longer than the others, and what ran in them."""

from typing import Any

import numpy as np
import pyarrow as pa

from tb_tpu_profile.meaning import host_names as names
from tb_tpu_profile.meaning import step_names
from tb_tpu_profile.meaning.signs import Sign
from tb_tpu_profile.meaning.work import Activity
from tb_tpu_profile.model.columns import no_rows, table_of_rows
from tb_tpu_profile.model.intervals import (
    NOTHING,
    Intervals,
    containing,
    count_within,
    covered,
    shared_by,
    without,
)
from tb_tpu_profile.model.profile import Host, summary
from tb_tpu_profile.model.schemas.ledger import INPUT, Cause
from tb_tpu_profile.tables import thresholds
from tb_tpu_profile.tables.ledger.claims import main_launches
from tb_tpu_profile.tables.ledger.compiles import compiles_of
from tb_tpu_profile.tables.ledger.thread import MainThread, main_thread
from tb_tpu_profile.tables.stepping import exclusions
from tb_tpu_profile.tables.stepping.device_steps import Stepping, stepping
from tb_tpu_profile.tables.steps.habits import ledger_of
from tb_tpu_profile.tables.steps.usual import set_aside, slow_limit

SLOW_STEPS = pa.schema(
    [
        ("on_cpu", pa.bool_()),
        ("steps", pa.int64()),  # how many were compared
        ("median_ps", pa.int64()),
        ("step", pa.int64()),
        ("start_ps", pa.int64()),
        ("time_ps", pa.int64()),
        ("excess_ps", pa.int64()),  # over the median, less any recompiling
        ("idle_ps", pa.int64()),
        ("chain", pa.list_(pa.string())),  # the user's spans that took most of the excess
        ("programs", pa.list_(pa.string())),  # those that most steps lack
        ("is_extra", pa.bool_()),  # most steps lack the cause; else it only took longer here
        ("in_background", pa.bool_()),  # a checkpoint is written asynchronously already
    ]
)
_MOST_EXPLAINED = 24
_OF_THE_EXCESS = 0.4  # what a cause must account for


@summary("slow_steps", SLOW_STEPS)
def slow_steps(host: Host) -> pa.Table:
    steps = stepping(host)
    if steps is None or steps.counted.sum() < thresholds.OUTLIER_LEAST_STEPS:
        return no_rows(SLOW_STEPS)
    recompiling = compiles_of(host).of_recompiled
    ledger, time, reasons = ledger_of(host, steps), steps.windows.lengths, steps.own.reasons
    own = (
        time
        - ledger.cause(Cause.PROFILER)
        - covered(shared_by(steps.idle, recompiling), steps.windows)
        - steps.own.occupancy.time_in(Activity.COMPILING) * (not steps.on_cpu)  # autotuning
    )
    median, limit = map(int, slow_limit(own[steps.counted]))
    waiting = ledger.cause(*INPUT)
    # Steps that keep waiting for input are among the usual ones.
    habitual = set_aside(time, waiting * 0, steps.counted) & ~set_aside(
        time, waiting, steps.counted
    )
    warming = np.isin(reasons, [exclusions.WARM_UP, exclusions.WARM_UP_COMPILING])
    eligible = (steps.counted & ~habitual) | warming | (reasons == exclusions.NO_NEXT_STEP)
    least = thresholds.OUTLIER_LEAST_ON_CPU_PS if steps.on_cpu else 0
    slow = np.flatnonzero(eligible & (own > limit) & (own - median >= least))
    rows = []
    for at in slow[np.argsort(-own[slow])][:_MOST_EXPLAINED].tolist():
        excess = int(own[at] - median)
        cause = _cause(main_thread(host), steps, at, excess, recompiling)
        if not warming[at] or any(map(names.is_occasional, cause["chain"])):
            compared = {"steps": int(steps.counted.sum()), "median_ps": median}
            slowness = {"time_ps": int(time[at]), "excess_ps": excess}
            rows.append({"on_cpu": steps.on_cpu, **compared, **slowness, **cause})
    return table_of_rows(SLOW_STEPS, rows)


def _cause(
    thread: MainThread, steps: Stepping, at: int, excess_ps: int, recompiling: Intervals
) -> dict[str, Any]:
    window, least = steps.windows.only(slice(at, at + 1)), _OF_THE_EXCESS * excess_ps
    programs = _extra_programs(steps, window, least) or _extra_calls(thread, steps, window, least)
    usual = (
        slice(None) if steps.main_program is None else steps.programs.identity == steps.main_program
    )
    runs = count_within(steps.work.start[usual], steps.windows)
    ran_more = runs[at] > thresholds.OUTLIER_OVER_MEDIAN * np.median(runs)
    idle = without(shared_by(window, steps.idle), recompiling)
    # A host that is ahead spends whole steps waiting, which is no cause unless it added work.
    spans = thread.spans_over(without(window, recompiling) if ran_more or programs else idle, least)
    main = main_launches(thread, steps)

    def is_part_of_a_step(own: Intervals) -> bool:
        """A span with most of the launches is the loop, unless they are this step's alone."""
        few = 2 * count_within(main, own).sum() <= len(main)
        return bool(few or (ran_more and covered(window, own).sum() > 0.9 * own.total))

    spans = {name: own for name, own in spans.items() if is_part_of_a_step(own)}
    extra = {name: own for name, own in spans.items() if _is_extra(thread, own, steps)}
    if programs and not extra:
        calls = thread.calls_of(programs)
        extra = {
            name: own
            for name, own in thread.spans_over(calls, calls.total / 2).items()
            if _is_extra(thread, own, steps) and is_part_of_a_step(own)
        }
    chain = names.telling(list(extra or spans))
    if programs and all(map(names.is_library, chain)):  # it only waits for them
        chain = []
    outermost = (extra or spans)[chain[0]] if chain else NOTHING
    if chain and names.waits_for_a_thread(chain[0]):
        chain += thread.awaited(outermost)
    return {
        "step": _number(thread, steps, at, outermost),
        "start_ps": int(window.start[0]),
        "idle_ps": idle.total,
        "chain": chain,
        "programs": programs,
        "is_extra": bool(extra or programs),
        "in_background": thread.labels.has(Sign.BACKGROUND_CHECKPOINT),
    }


def _is_extra(thread: MainThread, spans: Intervals, steps: Stepping) -> bool:
    """A host that runs ahead makes many steps' calls in one step of the device."""
    if 2 * len(spans.start) <= len(steps.counted):
        return True
    if thread.markers is not None:
        return 2 * len(np.unique(thread.markers.at(spans.start))) <= len(thread.markers)
    return len(spans.start) > 2 * len(steps.counted) and steps.is_rare(spans.start)


def _extra_programs(steps: Stepping, window: Intervals, least_ps: float) -> list[str]:
    """Named only if their runs, from the first to the last, span enough of the step."""
    runs, work = steps.programs, steps.work
    if not len(runs.rows):
        return []
    here = slice(*np.searchsorted(work.start, [window.start[0], window.end[0]]))
    time = np.bincount(runs.identity[here], work.end[here] - work.start[here])
    rare = [
        program
        for program in np.argsort(-time)[: min(np.count_nonzero(time), 10)].tolist()
        if steps.is_rare(work.start[runs.identity == program])
    ]
    own = work.only(here).only(np.isin(runs.identity[here], rare))
    if not rare or own.end.max() - own.start[0] < least_ps or 10 * own.total < least_ps:
        return []
    return [runs.names[program] for program in rare[:3]]


def _extra_calls(
    thread: MainThread, steps: Stepping, window: Intervals, least_ps: float
) -> list[str]:
    """On a CPU, TensorFlow runs no programs, and a call lasts as long as its work."""
    if not steps.on_cpu or len(steps.programs.rows):
        return []
    # The event that names the function only starts it.
    rows, calls = thread.rows_with(Sign.FUNCTION_CALL), thread.time_in(Sign.CALL)
    within = containing(calls, thread.spans.start[rows])
    time = np.bincount(thread.name[rows], covered(window, calls)[within])
    if not len(time) or time.max() < least_ps:
        return []
    rows = rows[thread.name[rows] == time.argmax()]
    rare = steps.is_rare(thread.spans.start[rows])
    return [step_names.called(thread.name_at(rows[0]))] if rare else []


def _number(thread: MainThread, steps: Stepping, at: int, cause: Intervals) -> int:
    """A pause at the start of a step stretches the device's step before it. The marker knows."""
    markers = thread.markers
    if markers is not None and markers.source == "markers" and len(cause.start):
        overlap = covered(steps.windows.only(slice(at, at + 1)), cause)
        marker = int(markers.at(cause.start[[overlap.argmax()]])[0])
        if overlap.any() and marker >= 0:
            return int(markers.number[marker])
    return int(steps.boundaries.number[at])
