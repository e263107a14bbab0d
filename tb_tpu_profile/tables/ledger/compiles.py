"""Each compilation, with the function that it was for and whether that function had run before."""

from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct

from tb_tpu_profile.meaning import step_names
from tb_tpu_profile.meaning.labels import labels_of
from tb_tpu_profile.meaning.signs import Sign
from tb_tpu_profile.model.columns import Ints, Mask, make_table, no_rows
from tb_tpu_profile.model.intervals import Intervals, covered, union, without
from tb_tpu_profile.model.profile import Host, remembered, summary
from tb_tpu_profile.tables.ledger.thread import MainThread, main_thread
from tb_tpu_profile.tables.programs.runs import program_runs
from tb_tpu_profile.tables.stepping.device_steps import stepping

COMPILES = pa.schema(
    [
        ("function", pa.string()),
        ("start_ps", pa.int64()),
        ("duration_ps", pa.int64()),  # with tracing and lowering
        ("step", pa.int64()),
        ("again", pa.bool_()),  # the function had been called or compiled before
        ("after_warm_up", pa.bool_()),  # null without steps
        ("of_the_step", pa.bool_()),  # it is the program that takes most time
    ]
)
_SAME_COMPILE_PS = 5_000_000_000  # tracing, lowering and compiling follow each other this closely


class Compiles(Struct, frozen=True):
    spans: Intervals
    functions: list[str | None]
    again: Mask
    was_warm: Mask  # an earlier call of the function had needed no compiling

    @property
    def of_recompiled(self) -> Intervals:
        """With the first compilation of each function that has several."""
        repeated = {name for name, again in zip(self.functions, self.again, strict=True) if again}
        return union(self.spans.only(np.array([f in repeated for f in self.functions], bool)))


@remembered
def compiles_of(host: Host) -> Compiles:
    compiling = labels_of(host).time_in(Sign.COMPILE)
    if not len(compiling.start):
        return Compiles(compiling, [], np.empty(0, bool), np.empty(0, bool))
    thread = main_thread(host)
    calls = _outermost_calls(thread)
    slow = np.flatnonzero(covered(compiling, thread.spans.only(calls)) > 0)
    named = thread.spans.only(calls[slow])
    called, first = np.unique(thread.name[calls], return_index=True)
    function_of = {
        at: step_names.called(thread.name_at(row))
        for at, row in zip(called.tolist(), calls[first].tolist(), strict=True)
    }
    # TensorFlow numbers each trace of a function, so one function has several names.
    first_calls: dict[str | None, int] = {}
    for call, at in sorted(zip(first.tolist(), called.tolist(), strict=True)):
        first_calls.setdefault(function_of[at], call)
    functions: list[str | None] = [function_of[at] for at in thread.name[calls[slow]].tolist()]
    again = ~np.isin(slow, list(first_calls.values()))
    quick = np.setdiff1d(np.arange(len(calls)), slow)
    first_quick = np.full(len(called), len(calls))
    np.minimum.at(first_quick, np.searchsorted(called, thread.name[calls[quick]]), quick)
    was_warm = first_quick[np.searchsorted(called, thread.name[calls[slow]])] < slow

    rest = without(compiling, named)
    rest = union(Intervals(rest.start, rest.end + _SAME_COMPILE_PS))
    rest = Intervals(rest.start, rest.end - _SAME_COMPILE_PS)
    start, end = (np.concatenate(pair) for pair in zip(named, rest, strict=True))
    functions += [None] * len(rest.start)
    # Nothing says what these were for, but one or two are to be expected of any job.
    later = np.arange(len(rest.start)) >= 2
    runs = thread.rows_with(Sign.RECOMPILED)
    firsts = thread.spans.start[runs[np.unique(thread.name[runs], return_index=True)[1]]]
    later |= np.isin(np.arange(len(later)), np.searchsorted(rest.start, firsts) - 1)
    again = np.append(again, later)
    order = np.argsort(start, kind="stable")
    spans = Intervals(start[order], end[order])
    was_warm = np.append(was_warm, np.zeros(len(rest.start), bool))[order]
    return Compiles(spans, [functions[at] for at in order.tolist()], again[order], was_warm)


def _outermost_calls(thread: MainThread) -> Ints:
    """Tracing a function records calls of the functions inside it."""
    rows = thread.rows_with(Sign.FUNCTION_CALL)
    reach = np.maximum.accumulate(thread.spans.end[rows])
    return rows[thread.spans.start[rows] >= np.append(np.iinfo(np.int64).min, reach[:-1])]


def _costliest(host: Host, functions: list[str | None]) -> Mask:
    programs, by_device = program_runs(host)
    if (runs := next(iter(by_device.values()), None)) is None:
        return np.zeros(len(functions), bool)
    main = programs[np.bincount(runs.program, runs.spans.lengths).argmax()].name
    key = step_names.function_key
    return np.array([key(function or "") == key(main) for function in functions])


@summary("compiles", COMPILES)
def compiles(host: Host) -> pa.Table:
    if host.recording is None or not (found := compiles_of(host)).functions:
        return no_rows(COMPILES)
    start, end = found.spans
    columns: dict[str, Any] = {
        "function": found.functions,
        "start_ps": start,
        "duration_ps": end - start,
        "again": found.again,
    }
    if (steps := stepping(host)) is None:
        return make_table(COMPILES, columns)
    # A call ends once its program has begun, but the compiler is still at work this far into it.
    late = end - (end - start) // 4
    markers = main_thread(host).markers
    if markers is not None and markers.source == "markers":
        at, numbers = markers.at(start), markers.number
    else:  # a step starts with its program, just after the compilation
        at, numbers = np.searchsorted(steps.windows.start, late), steps.boundaries.number
        at[at == len(numbers)] = -1
    # With so few steps, the first is counted even if it sets things up.
    first = int(np.argmax(steps.counted))
    warm = steps.windows.end[0] if len(steps.counted) < 3 else steps.windows.start[first]
    columns["step"] = pa.array(numbers[at], mask=at < 0)
    # Once the step's own program has run without compiling, the warm-up is over.
    is_step = _costliest(host, found.functions)
    columns["after_warm_up"] = ((late > warm) | (is_step & found.was_warm)) & (
        start < steps.windows.end[-1]
    )
    columns["of_the_step"] = is_step
    return make_table(COMPILES, columns)
