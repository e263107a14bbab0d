"""The thread that drives the steps: the calls that it makes, and the user's spans around them."""

from functools import cached_property

import numpy as np

from tb_tpu_profile.meaning import host_names, step_names
from tb_tpu_profile.meaning.labels import Labels, labels_of
from tb_tpu_profile.meaning.signs import Sign
from tb_tpu_profile.model.columns import Ints, Mask, Rows, to_numpy
from tb_tpu_profile.model.intervals import (
    NOTHING,
    Intervals,
    containing,
    count_within,
    covered,
    spans_of,
    union,
)
from tb_tpu_profile.model.profile import Host, remembered
from tb_tpu_profile.model.tracks import Track
from tb_tpu_profile.model.units import PS_PER_US
from tb_tpu_profile.native import _nesting
from tb_tpu_profile.tables.stepping.markers import markers_of

_MOST_NAMES = 60  # that are looked at one by one
# Tracing a call costs about four times the length that the briefest calls are recorded with.
_TRACING_OVER_BRIEFEST = 4
_MOST_TRACING_PS = PS_PER_US
_FRAMES_SAMPLED = 10_000
_ENDING_PARTS = 5  # what a thread waited for returns in the last of so many parts of the wait


class MainThread:
    """Its events in order of start. `name` indexes the distinct names."""

    def __init__(self, host: Host) -> None:
        self.labels = labels = labels_of(host)
        recording = labels.recording
        launches = labels.outside_input_threads(labels.rows(Sign.LAUNCH))
        # Every thread's, since an executor or a backward pass may launch from threads of its own.
        self.launches = union(spans_of(recording, launches))
        self.markers = markers_of(host)
        self._times: dict[tuple[Sign, ...], Intervals] = {}

        calls = launches[labels.kinds(Sign.CALL)[recording.kind[launches]]]
        marking = self.markers.step_of.events if self.markers else launches[:0]
        driving = next((rows for rows in (marking, calls, launches) if len(rows)), launches)
        rows = _rows_of_thread(labels, driving)
        self.spans, self.kind = spans_of(recording, rows), recording.kind[rows]
        _nesting.mark_kinds(self.kind, used := np.zeros(len(recording.kinds), np.uint8))
        self._used = np.flatnonzero(used)
        encoded = recording.kinds["name"].take(self._used).combine_chunks().dictionary_encode()
        self._name_of_kind = np.zeros(len(recording.kinds), np.int32)
        self._name_of_kind[self._used] = to_numpy(encoded.indices)
        self.name, self._names = self._name_of_kind[self.kind], encoded.dictionary
        self._marking = recording.kind[marking]

    def name_at(self, row: int) -> str:
        return self._names[self.name[row]].as_py()

    def _named(self, kinds: Mask) -> Mask:
        marked = np.zeros(len(self._names), bool)
        marked[self._name_of_kind[self._used[kinds[self._used]]]] = True
        return marked

    def _rows_named(self, marked: Mask) -> Ints:
        if not marked.any():
            return np.empty(0, np.int64)
        return _nesting.rows_of_kinds(self.name, marked.view(np.uint8))

    def rows_with(self, *signs: Sign) -> Ints:
        return self._rows_named(self._named(self.labels.kinds(*signs)))

    def time_in(self, *signs: Sign) -> Intervals:
        if signs not in self._times:
            self._times[signs] = union(self.spans.only(self.rows_with(*signs)))
        return self._times[signs]

    def library_calls(self, longest_ps: float) -> Intervals:
        """Frames of the framework that launch something, such as those of an eager `jax.grad`.

        Longer ones are the training loop, in a file that is only named like the framework's.
        """
        spans = self.spans.only(self.rows_with(Sign.LIBRARY_FRAME))
        spans = union(spans.only(spans.lengths < longest_ps))
        return spans.only(count_within(self.launches.start, spans) > 0)

    @cached_property
    def frames(self) -> Intervals:
        """The Python calls that a tracer recorded."""
        return (
            self.spans.only(self.rows_with(Sign.FRAME)) if self.labels.has(Sign.FRAME) else NOTHING
        )

    @cached_property
    def tracing_ps(self) -> int:
        """An estimate of what recording one of `frames` cost, on this machine."""
        sample = self.frames.only(slice(None, None, len(self.frames.start) // _FRAMES_SAMPLED + 1))
        briefest = np.sort(sample.lengths)[len(sample.start) // 10]
        return int(min(_TRACING_OVER_BRIEFEST * int(briefest), _MOST_TRACING_PS))

    def conversions_after_launches(self) -> Ints:
        """When the user's code gave NumPy a fresh result. On a CPU, JAX records no read for it."""
        times = self.time_in(Sign.NUMPY_CONVERSION).start
        if len(times):
            times = times[
                containing(union(self.time_in(Sign.LIBRARY_FRAME), self.launches), times) < 0
            ]
        return times[np.diff(np.searchsorted(self.launches.start, times), prepend=0) > 0]

    def calls_of(self, programs: list[str]) -> Intervals:
        keys = set(map(step_names.function_key, programs))
        marked = self._named(self.labels.kinds(Sign.CALL))
        calls = self._names.filter(marked).to_pylist()
        marked[marked] = [step_names.function_key(call) in keys for call in calls]
        return union(self.spans.only(self._rows_named(marked)))

    @cached_property
    def _total_ps(self) -> Ints:
        totals = np.bincount(self.name, self.spans.lengths, len(self._names))
        return totals.clip(max=2.0**62).astype(np.int64)

    def spans_over(self, target: Intervals, least_ps: float) -> dict[str, Intervals]:
        """The user's spans that cover at least so much of a `union`, by name, outermost first."""
        if not len(target.start):
            return {}
        own = self.labels.own_spans.copy()
        own[self._marking] = False
        rows = self._rows_named((self._total_ps >= least_ps) & ~self._named(~own))
        name, cover = self.name[rows], covered(target, self.spans.only(rows))
        totals = np.bincount(name, cover, len(self._names))
        found = []
        for at in np.argsort(-totals, kind="stable")[:_MOST_NAMES].tolist():
            if totals[at] < max(least_ps, 1):
                break
            mine = name == at
            spans = union(self.spans.only(rows[mine]))
            if (time := int(covered(target, spans).sum())) >= least_ps:
                first = int(rows[mine & (cover > 0)][0])
                found.append((-time, first, self.name_at(first), spans))
        found.sort(key=lambda entry: entry[:2])
        return {text: spans for _, _, text, spans in found}

    def around(self, target: Intervals) -> list[str]:
        """The user's names for the code in which most of a `union` lies."""
        chain = host_names.telling(list(self.spans_over(target, target.total / 2)))
        return [name for name in chain if not host_names.is_library(name)]

    def awaited(self, waits: Intervals) -> list[str]:
        """The user's functions on other threads whose return ends these waits, outermost first."""
        recording, rows = self.labels.recording, self.labels.rows(Sign.FRAME)
        endings = Intervals(waits.end - waits.lengths // _ENDING_PARTS, waits.end)
        wait = containing(endings, spans_of(recording, rows).end)
        ends_one = (wait >= 0) & self.labels.own_spans[recording.kind[rows]]
        kind, length = recording.kind[rows[ends_one]], recording.duration_ps[rows[ends_one]]
        times = np.bincount(kind, np.minimum(length, waits.lengths[wait[ends_one]]))
        kinds = np.flatnonzero(2 * times >= waits.total)
        kinds = kinds[np.argsort(-np.bincount(kind, length)[kinds])]
        names = recording.kinds["name"].take(kinds).to_pylist()
        return [name for name in names if not host_names.is_library(name)][:2]


def _rows_of_thread(labels: Labels, driving: Rows) -> Ints | slice:
    if not len(driving):
        return slice(0, 0)
    recording = labels.recording
    track = recording.tracks[int(np.bincount(recording.track_of(driving)).argmax())]
    frames = _python_frames(labels, track)
    if frames is None:
        return track.rows
    rows = recording.rows_on([track, frames])
    return rows[np.lexsort((-recording.duration_ps[rows], recording.start_ps[rows]))]


def _python_frames(labels: Labels, thread: Track) -> Track | None:
    """Older profilers put a thread's Python frames on a track of their own."""
    recording, is_frame = labels.recording, labels.kinds(Sign.FRAME)
    if not is_frame.any() or is_frame[recording.kind[thread.rows]].any():
        return None
    if not len(rows := labels.rows(Sign.LIBRARY_FRAME, Sign.PROFILER)):
        return None
    track = recording.tracks[int(np.bincount(recording.track_of(rows)).argmax())]
    return (
        track
        if labels.kinds(Sign.FRAME, Sign.CALL)[recording.kind[track.rows]].mean() > 0.9
        else None
    )


@remembered
def main_thread(host: Host) -> MainThread:
    return MainThread(host)
