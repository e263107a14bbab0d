"""Tells the steps of a loop from what repeats within one pass: layers, graph pieces, a scan."""

from typing import NamedTuple

import numpy as np

from tb_tpu_profile.meaning import step_names
from tb_tpu_profile.meaning.labels import labels_of
from tb_tpu_profile.meaning.signs import Sign
from tb_tpu_profile.model.columns import Ints, Mask
from tb_tpu_profile.model.grouping import Groups
from tb_tpu_profile.model.intervals import (
    Intervals,
    containing,
    count_within,
    covered,
    hulls,
    spans_of,
    union,
)
from tb_tpu_profile.model.profile import Host
from tb_tpu_profile.tables.links import launches_of
from tb_tpu_profile.tables.stepping.accumulation import accumulated
from tb_tpu_profile.tables.stepping.markers import named_steps
from tb_tpu_profile.tables.stepping.repetition import Iterations, find_iterations
from tb_tpu_profile.tables.stepping.runs import Runs

_ENCLOSED_SHARE = 0.9  # of the kernels' time, that an annotation of a whole pass must launch
_ANNOTATIONS_TRIED = 16
_PAUSE_SHARE = 0.2  # of an iteration: layers follow each other more closely
# Different programs that follow each other this closely are one pass of a model.
_PASS_BUSY_SHARE = 0.9


class Inferred(NamedTuple):
    source: str
    of_run: Ints  # -1 for a run that is in no step
    total: int
    names: list[str]  # of what repeats, or of the annotation


def infer_steps(host: Host, runs: Runs, whole_programs: bool) -> Inferred | None:
    """None where no step repeats, and nothing shows that the work is one pass."""
    found = find_iterations(runs.identity, runs.spans, runs.names, runs.kernels)
    if runs.kernels:
        return _Kernels(host, runs).steps(found)
    if found and not (step_names.is_layer(runs.names[found.members[0]]) and _has_ends(found)):
        return _repeats("programs", runs, accumulated(host, runs, found) or found)
    extent = int(runs.spans.end.max() - runs.spans.start[0])
    if whole_programs and len(runs.rows) > 1 and runs.spans.total >= _PASS_BUSY_SHARE * extent:
        costliest = runs.identity[np.argsort(-runs.spans.lengths)].tolist()
        return _pass(np.ones(len(runs.rows), bool), [runs.names[each] for each in costliest])
    return None


def _repeats(source: str, runs: Runs, found: Iterations) -> Inferred:
    return Inferred(source, found.of_run, found.total, [runs.names[m] for m in found.members])


def _pass(inside: Mask, names: list[str]) -> Inferred:
    return Inferred("pass", np.where(inside, 0, -1), 1, names)


def _has_ends(found: Iterations | Inferred) -> bool:
    """Whether other work runs both before and after, as an embedding and a head do."""
    inside, others = np.flatnonzero(found.of_run >= 0), np.flatnonzero(found.of_run < 0)
    return bool(len(others) and others[0] < inside[-1] and others[-1] > inside[0])


class _Kernels:
    """Kernels alone cannot tell a layer from a step. How the host launched them can."""

    def __init__(self, host: Host, runs: Runs) -> None:
        self.runs, self.labels = runs, labels_of(host)
        self.launch = launches_of(host, runs.rows)
        is_eager = self.labels.kinds(Sign.LAUNCH)[self.labels.recording.kind[runs.rows]]
        self.launch = np.where(is_eager & (self.launch < 0), runs.rows, self.launch)
        self.asked_ps = self.labels.recording.start_ps[self.launch]

    def steps(self, found: Iterations | None) -> Inferred | None:
        recording = self.labels.recording
        if len(named := named_steps(self.labels)):
            inside = self._launched_in(union(spans_of(recording, named))) >= 0
            if inside.any():
                return _pass(inside, recording.names(named[:1]).to_pylist())
        annotations = self._annotations()
        repeats = next((each for each in annotations if each.total > 1), None)
        repeats = repeats or (found and _repeats("kernels", self.runs, found))
        if repeats is None:
            return None
        first = self._first_runs(repeats)
        for whole in (self.launch, self._launched_in(self.labels.time_in(Sign.EXECUTE))):
            if (whole[first] >= 0).all() and 2 * len(np.unique(whole[first])) <= repeats.total:
                return self._regrouped(repeats, whole, whole[first])
        if not _has_ends(repeats) or self._host_steps_in(repeats, first):
            return repeats
        once = [each for each in annotations if each.total == 1]
        return _pass(once[0].of_run >= 0, once[0].names) if once else None

    def _launched_in(self, spans: Intervals) -> Ints:
        return np.where(self.launch >= 0, containing(spans, self.asked_ps), -1)

    @staticmethod
    def _first_runs(repeats: Inferred) -> Ints:
        inside = np.flatnonzero(repeats.of_run >= 0)
        return inside[np.unique(repeats.of_run[inside], return_index=True)[1]]

    @staticmethod
    def _regrouped(repeats: Inferred, whole: Ints, wanted: Ints) -> Inferred:
        """What repeats within one launch or one program is no step, but that launch may be."""
        wanted = np.unique(wanted)
        step = np.where(np.isin(whole, wanted), np.searchsorted(wanted, whole), -1)
        return Inferred("kernels" if len(wanted) > 1 else "pass", step, len(wanted), repeats.names)

    def _host_steps_in(self, repeats: Inferred, first: Ints) -> bool:
        """Whether the host calls, waits or pauses once in most iterations."""
        start, end = hulls(self.runs.spans, repeats.of_run, repeats.total)
        if np.median(start[1:] - end[:-1]) >= _PAUSE_SHARE * np.median(np.diff(start)):
            return True
        asked = np.sort(self.asked_ps[first][self.launch[first] >= 0])
        acts = self.labels.time_in(Sign.READ, Sign.BLOCK, Sign.EXECUTE, Sign.LOADER).start
        within = count_within(acts, Intervals(asked[:-1], asked[1:]))
        return bool(2 * np.count_nonzero(within) >= len(first))

    def _annotations(self) -> list[Inferred]:
        """Those that launch nearly all the work: the rarest first, and of those the innermost."""
        labels, recording = self.labels, self.labels.recording
        rows = labels.thread_rows(labels.own_spans & ~labels.kinds(Sign.FRAME))
        if not len(rows) or not (self.launch >= 0).any():
            return []
        rows = rows[np.isin(recording.track_of(rows), recording.track_of(self.launch))]
        # What lies within a launch is the runtime's.
        own = spans_of(recording, rows)
        rows = rows[covered(labels.time_in(Sign.LAUNCH), own) < own.lengths]
        if not len(rows):
            return []
        kinds, kind = np.unique(recording.kind[rows], return_inverse=True)
        names = step_names.without_details(recording.kinds["name"].take(kinds))
        groups = Groups(names)
        group = groups.of_row[kind]
        found = []
        longest = np.argsort(-np.bincount(group, recording.duration_ps[rows]))
        for each in longest[:_ANNOTATIONS_TRIED].tolist():
            name = names[groups.first[each]].as_py()
            spans = spans_of(recording, rows[group == each])
            # Ended a picosecond early, neighbours stay apart.
            around = self._launched_in(union(Intervals(spans.start, spans.end - 1)))
            used = np.unique(around[around >= 0])
            share = self.runs.spans.lengths[around >= 0].sum() / max(self.runs.spans.total, 1)
            whole = not step_names.is_layer(name) and not step_names.is_epoch(name)
            if whole and share >= _ENCLOSED_SHARE:
                step = np.where(around >= 0, np.searchsorted(used, around), -1)
                found.append(Inferred("calls", step, len(used), [name]))
        return sorted(found, key=lambda each: -each.total)[::-1]
