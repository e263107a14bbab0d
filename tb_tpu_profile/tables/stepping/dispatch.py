"""Ties XLA:CPU's program runs to the JAX calls that queued them.

Nothing in the file does: a run that had to wait is started by the run before it. But the runs of
one function keep the order of its calls.
"""

import numpy as np

from tb_tpu_profile.meaning.labels import Labels
from tb_tpu_profile.meaning.signs import Sign
from tb_tpu_profile.meaning.step_names import function_key
from tb_tpu_profile.model.columns import Ints
from tb_tpu_profile.model.intervals import Intervals, spans_of
from tb_tpu_profile.model.nesting import Nesting
from tb_tpu_profile.tables.stepping.runs import Runs, identify

_CLOCKS_AGREE = 0.02  # of a run


def call_times(labels: Labels, runs: Runs) -> Ints:
    """When each run was asked for. One whose call is not in the file has its own start."""
    times = runs.spans.start.copy()
    calls, asked = _calls(labels)
    if not len(calls):
        return times
    function, names = identify(labels.recording, calls, ("name",))
    call_keys = np.array([function_key(name) for name in names])[function]
    run_keys = np.array([function_key(name) for name in runs.names])[runs.identity]
    for key in set(call_keys.tolist()):
        own = np.flatnonzero(run_keys == key)
        if len(own):
            times[own] = _in_turn(np.sort(asked[call_keys == key]), times[own])
    return times


def unrun_calls(labels: Labels, runs: Runs) -> int:
    """How many calls of the last program to run were still queued when the capture ended."""
    if not len(calls := _calls(labels)[0]):
        return 0
    last = function_key(runs.names[runs.identity[-1]])

    def count(identity: Ints, names: list[str]) -> int:
        return int(np.array([function_key(name) == last for name in names])[identity].sum())

    called = count(*identify(labels.recording, calls, ("name",)))
    return max(called - count(runs.identity, runs.names), 0)


def is_whole(labels: Labels, program: str, run: Intervals) -> bool:
    """Whether the file has this run's call, and shows the host still being traced at its end."""
    recording, (calls, asked) = labels.recording, _calls(labels)
    earlier = recording.names(calls[asked < run.end[0]]).unique().to_pylist()
    if function_key(program) not in map(function_key, earlier):
        return False
    # A Python frame that the capture cuts is closed for it. Any other span is dropped.
    unframed = ~labels.kinds(Sign.FRAME)
    waits = labels.thread_rows(unframed & labels.kinds(Sign.BLOCK, Sign.READ, Sign.CPU_PROGRAM))
    waited = spans_of(recording, waits).end >= run.end[0] - _CLOCKS_AGREE * run.total
    later = recording.start_ps[labels.thread_rows(~labels.kinds(Sign.OP_END))] >= run.end[0]
    return bool(waited.any() or later.any())


def _calls(labels: Labels) -> tuple[Ints, Ints]:
    """The calls that ran something, and when. Others only traced, or repeat the one inside."""
    recording, is_call = labels.recording, labels.kinds(Sign.FUNCTION_CALL)
    rows = labels.rows(Sign.FUNCTION_CALL, Sign.EXECUTE)
    start, calling = recording.start_ps[rows], is_call[recording.kind[rows]]
    bounds = np.searchsorted(rows, recording.track_bounds)
    parent = Nesting(start, recording.duration_ps[rows], bounds).parent
    executing = ~calling & (parent >= 0) & calling[parent]
    if not executing.any():
        return rows[calling & (parent < 0)], start[calling & (parent < 0)]
    callers, first = np.unique(parent[executing], return_index=True)
    return rows[callers], start[executing][first]


def _in_turn(asked: Ints, started: Ints) -> Ints:
    """Each run takes the first call that no earlier run took, if that came before it started."""
    position = np.arange(len(started))
    made = np.searchsorted(asked, started, side="right")
    taken = position + np.minimum.accumulate((made - 1 - position).clip(max=0))
    is_new = np.diff(taken, prepend=-1) > 0
    return np.where(is_new, asked[taken], started)
