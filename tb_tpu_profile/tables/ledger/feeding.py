"""Whether host code whose name does not say so makes the step's input."""

import numpy as np

from tb_tpu_profile.meaning.signs import Sign
from tb_tpu_profile.model.columns import Ints
from tb_tpu_profile.model.intervals import Intervals, containing, count_within, spans_of
from tb_tpu_profile.model.profile import Host
from tb_tpu_profile.model.units import PS_PER_US
from tb_tpu_profile.tables.ledger.thread import MainThread, main_thread
from tb_tpu_profile.tables.programs.roles import signature_on
from tb_tpu_profile.tables.programs.runs import program_runs
from tb_tpu_profile.tables.stepping.device_steps import Stepping

# A TPU or GPU stages a few bytes in a tenth of this. A CPU stages only large arrays.
_LEAST_STAGING_PS = 300 * PS_PER_US


def feeds_the_step(host: Host, steps: Stepping, spans: Intervals, main: Ints, awaits: bool) -> bool:
    """Whether a new batch follows it to the device.

    `main` is when each step was launched. Code that `awaits` a thread may leave the copy to that.
    """
    thread = main_thread(host)
    # On a CPU, NumPy reads an array in place, and only the Python tracer sees it do so.
    if not len(thread.launches.start) or (steps.on_cpu and not thread.labels.has(Sign.FRAME)):
        return False

    def mostly(within: Intervals, *signs: Sign) -> bool:
        return bool((count_within(thread.time_in(*signs).start, within) > 0).mean() > 0.5)

    following = main[np.searchsorted(main, spans.end).clip(max=len(main) - 1)]
    # What follows code that takes the step's results may be those results, changed. And code that
    # takes turns with the device, as a simulator does, cannot run ahead.
    if mostly(Intervals(spans.start, np.maximum(spans.end, following)), Sign.READ, Sign.AWAIT):
        return False
    if steps.on_cpu and mostly(spans, Sign.NUMPY_CONVERSION):
        return False
    loaders = Sign.LOADER, Sign.ITERATOR
    if len(thread.rows_with(*loaders)) and not mostly(spans, *loaders):  # the data is theirs
        return False
    markers = thread.markers
    copies = (thread.labels if awaits else thread).time_in(Sign.TRANSFER).start
    if markers and markers.source != "updates":
        step = markers.at(spans.start)
        if (step >= 0).mean() > 0.5:
            rest_of_step = Intervals(spans.end, markers.spans.end[step])
            if (count_within(main, rest_of_step) > 0).mean() <= 0.5:
                return False
            # Not every framework records its copies, but the user put this at the step's head.
            if not steps.on_cpu and not len(copies):
                return True
    if _trails(thread, spans, main):
        return False
    launched = thread.launches.end[containing(thread.launches, following)]
    until_launched = Intervals(spans.start, np.maximum(spans.end, launched))
    staged = spans_of(thread.labels.recording, thread.labels.rows(Sign.STAGING)).lengths
    are_large = 2 * np.count_nonzero(steps.on_cpu | (staged >= _LEAST_STAGING_PS)) > len(main)
    copied = float(np.median(count_within(copies, until_launched)))
    return bool(copied and (are_large or _exceed_the_scalars(host, steps, copied, len(main))))


def _trails(thread: MainThread, spans: Intervals, main: Ints) -> bool:
    """A job that stops its own trace shows whole turns of its loop, and so what ends a turn."""
    is_late = spans.start[0] > main[0] and spans.start[-1] > main[-1]
    return bool(is_late and len(thread.rows_with(Sign.PROFILER_STOP)))


def _exceed_the_scalars(host: Host, steps: Stepping, copies: float, count: int) -> bool:
    """Copies have no size in the trace. Whether a step has more than its programs take scalars."""
    programs, by_device = program_runs(host)
    if (own := by_device.get(steps.own.device.name)) is None:
        return False
    per_step = np.bincount(own.program) / count
    for index in np.flatnonzero(per_step >= 0.5).tolist():
        signature = signature_on(host, programs[index].module)
        if signature is None or not signature.is_whole:
            return False
        if (copies := copies - signature.scalars * max(round(per_step[index]), 1)) <= 0:
            return False
    return bool((per_step >= 0.5).any())
