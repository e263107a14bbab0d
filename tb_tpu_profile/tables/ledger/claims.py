"""What the host was doing at each instant, in case a device was waiting for it."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tb_tpu_profile.meaning import collectives, host_names
from tb_tpu_profile.meaning.signs import Sign
from tb_tpu_profile.model.columns import Ints, Rows
from tb_tpu_profile.model.intervals import (
    NOTHING,
    Intervals,
    count_within,
    covered,
    outside,
    shared_by,
    spans_of,
    union,
    without,
)
from tb_tpu_profile.model.profile import Host, remembered
from tb_tpu_profile.model.schemas.ledger import Cause
from tb_tpu_profile.model.units import PS_PER_MS, PS_PER_US
from tb_tpu_profile.tables import thresholds
from tb_tpu_profile.tables.ledger.compiles import compiles_of
from tb_tpu_profile.tables.ledger.feeding import feeds_the_step
from tb_tpu_profile.tables.ledger.requests import pauses
from tb_tpu_profile.tables.ledger.thread import MainThread, main_thread
from tb_tpu_profile.tables.stepping.device_steps import Stepping, stepping
from tb_tpu_profile.tables.stepping.host_waits import input_waits

WORTH_NAMING = 0.03  # of the steps' time
# Python between two launches is part of launching, up to this time for each.
GLUE_PS = 300 * PS_PER_US
_LONG_SPAN_PS = 200 * PS_PER_US
_LONG_TRANSFER_PS = 500 * PS_PER_US
_LONG_TRANSFER_ON_CPU_PS = 20 * PS_PER_MS
_MOST_OWN_CAUSES = 6


class Claim(Struct, frozen=True):
    cause: Cause
    subject: str | None
    spans: Intervals
    chain: Sequence[str] = ()  # the user's spans that it is, outermost first


@remembered
def claims(host: Host) -> list[Claim]:
    """Each instant belongs to exactly one. The last is what nothing explains."""
    steps = stepping(host)
    taken, found = NOTHING, []
    for claim in _in_order(host, main_thread(host), steps) if steps else ():
        if len((spans := without(claim.spans, taken)).start):
            # A server's next input is the token that it has just made, so nothing loads it.
            serves = claim.cause is Cause.LOADING and steps and steps.passes
            found.append(
                replace(claim, spans=spans, cause=Cause.HOST_CODE if serves else claim.cause)
            )
            taken = union(taken, spans)
    return [*found, Claim(Cause.UNEXPLAINED, None, outside(taken))]


def _in_order(host: Host, thread: MainThread, steps: Stepping) -> Iterator[Claim]:
    labels, windows = thread.labels, steps.windows.only(steps.counted)

    def of_events(cause: Cause, kind: Rows, spans: Intervals) -> Claim:
        """Named after the one that takes most of the steps' time."""
        if not len(kind):
            return Claim(cause, None, NOTHING)
        longest = np.bincount(kind, covered(union(windows), spans) + 1).argmax()
        name = labels.recording.kinds["name"][longest].as_py()
        return Claim(cause, host_names.short(name), union(spans), [name])

    def on_thread(cause: Cause, sign: Sign) -> Claim:
        rows = thread.rows_with(sign)
        return of_events(cause, thread.kind[rows], thread.spans.only(rows))

    def of_rows(cause: Cause, rows: Ints) -> Claim:
        return of_events(cause, labels.recording.kind[rows], spans_of(labels.recording, rows))

    collective = of_rows(Cause.COLLECTIVE, labels.rows(Sign.HOST_COLLECTIVE))
    if collective.subject:
        collective = replace(collective, subject=collectives.kind_of(collective.subject))
    aside = [on_thread(Cause.PROFILER, Sign.PROFILER), _compiling(host)]
    waits = [
        collective,
        # On any thread, since a backward pass allocates from one of its own.
        of_rows(Cause.ALLOCATOR, labels.outside_input_threads(labels.rows(Sign.ALLOCATOR))),
        on_thread(Cause.READ, Sign.READ),
        on_thread(Cause.WAIT, Sign.BLOCK),
    ]
    launching = union(thread.launches, thread.library_calls(3 * float(np.median(windows.lengths))))
    no_requests, between_requests = pauses(thread, steps)
    aside.append(Claim(Cause.NO_REQUESTS, None, no_requests))
    known = (claim.spans for claim in (*aside, *waits))
    own = _own_code(host, steps, without(shared_by(steps.idle, union(windows)), *known, launching))
    yield from aside
    for claim in own:
        if claim.cause is Cause.LOADING:
            yield replace(claim, spans=without(claim.spans, *(wait.spans for wait in waits)))
    yield replace(of_rows(Cause.LOADING, input_waits(host)), chain=())
    if not has_many_launches(thread, windows):  # else they are those of scalar operands
        copies = on_thread(Cause.LOADING, Sign.TRANSFER)
        least = _LONG_TRANSFER_ON_CPU_PS if steps.on_cpu else _LONG_TRANSFER_PS
        yield replace(copies, spans=copies.spans.only(copies.spans.lengths >= least))
        staging = spans_of(labels.recording, labels.rows(Sign.STAGING))
        yield Claim(
            Cause.LOADING, "copies to the device", union(staging.only(staging.lengths >= least))
        )
    yield from waits
    if len((callbacks := on_thread(Cause.HOST_CODE, Sign.CALLBACK)).spans.start):
        yield callbacks  # they run within a launch
    yield Claim(Cause.DISPATCH, None, launching)
    yield from (claim for claim in own if claim.cause is not Cause.LOADING)
    for name, spans in between_requests.items():
        yield Claim(Cause.HOST_CODE, host_names.short(name), spans, [name])


def _compiling(host: Host) -> Claim:
    found = compiles_of(host)
    longest = found.functions[int(found.spans.lengths.argmax())] if found.functions else None
    return Claim(
        Cause.COMPILING, longest if len(set(found.functions)) == 1 else None, union(found.spans)
    )


def has_many_launches(thread: MainThread, windows: Intervals) -> bool:
    return bool(np.median(count_within(thread.launches.start, windows)) >= thresholds.MANY_LAUNCHES)


def main_launches(thread: MainThread, steps: Stepping) -> Ints:
    """When the host called the program that takes most of the device's time."""
    if (main := steps.main_program) is not None:
        calls = thread.calls_of([steps.programs.names[main]])
        if len(calls.start):
            return calls.start
    return thread.launches.start


def _own_code(host: Host, steps: Stepping, unexplained: Intervals) -> list[Claim]:
    """The user's spans that hold up the device and are not the step itself, the longest first."""
    thread, windows = main_thread(host), steps.windows.only(steps.counted)
    least = WORTH_NAMING * float(np.median(windows.lengths)) * len(windows.start)
    unexplained = unexplained.only(unexplained.lengths >= _LONG_SPAN_PS)
    if unexplained.total < least:
        return []
    main, many = main_launches(thread, steps), has_many_launches(thread, windows)
    found: dict[str, Intervals] = {}
    for name, spans in thread.spans_over(unexplained, least).items():
        time = covered(unexplained, spans)
        inside = int(count_within(thread.launches.start, spans).sum())
        is_the_step = 2 * count_within(main, spans).sum() > len(main)
        # Among many small calls, the frames that make them are not a cause of their own.
        only_calls = many and (np.median(time) < _LONG_SPAN_PS or time.sum() < 4 * GLUE_PS * inside)
        if not is_the_step and not only_calls:
            found[name] = spans
    ranked: list[Claim] = []
    while found and len(ranked) < _MOST_OWN_CAUSES:
        outer = shared_by(unexplained, spans := next(iter(found.values())))
        within = {name: int(covered(outer, other).sum()) for name, other in found.items()}
        chain = [name for name, time in within.items() if 2 * time >= outer.total]
        found = {
            name: other
            for name, other in found.items()
            if name not in chain and 2 * within[name] < covered(unexplained, other).sum()
        }
        loads, told = host_names.is_loading(chain), host_names.telling(chain)
        if awaits := host_names.waits_for_a_thread(chain[0]):
            worker = thread.awaited(spans)
            told = told + worker if worker else thread.around(outer)[-1:] + told
            loads = loads or host_names.is_loading(worker)
        loads = feeds_the_step(host, steps, spans, main, awaits) if loads is None else loads
        cause = Cause.LOADING if loads else Cause.HOST_CODE
        if steps.on_cpu and not len(steps.programs.rows) and host_names.is_a_pass(chain[0]):
            cause = Cause.MODEL_CODE
        ranked.append(Claim(cause, host_names.subject_of(told), spans, told))
    return ranked
