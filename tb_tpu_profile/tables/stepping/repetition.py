"""Finds the iterations in a sequence of program runs or kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tb_tpu_profile.meaning.step_names import (
    is_gradient,
    is_interlude,
    is_training,
    is_training_step,
    is_update,
)
from tb_tpu_profile.model.columns import Floats, Ints, Mask, Rows
from tb_tpu_profile.model.intervals import Intervals

_CANDIDATES = 24
_REGULAR_SHARE = 0.8
_LEAST_KERNEL_SHARE = 1 / 3
# Something that ends a longer iteration, such as an optimiser update, takes more than this of it.
_LEAST_CLOSING_SHARE = 0.005
_LEAST_KERNEL_CLOSING = 0.002


class Iterations(NamedTuple):
    of_run: Ints  # -1 for runs that are no part of the cycle
    total: int
    members: list[int]  # the identities in the cycle, costliest first


def find_iterations(
    identity: Rows, spans: Intervals, names: Sequence[str], kernels: bool = False
) -> Iterations | None:
    """`identity` indexes `names`, and runs are in order of start. None if nothing repeats.

    The costliest thing that repeats is the heart of an iteration. An iteration holds several of
    it if something rarer recurs after the same number of them each time, as an update does after
    its micro-batches. Iterations that the capture's edges cut are returned too.
    """
    counts = np.bincount(identity, minlength=len(names))
    times = np.bincount(identity, spans.end - spans.start + 1, len(names)).astype(np.float64)
    heart = _heart(counts, times, names, None if kernels else identity)
    if heart is None:
        return None
    found = _around(heart, identity, spans, names, kernels, counts, times)
    if found is None and kernels:
        # The layers of a prompt's pass may cost more than any kernel of the loop that follows.
        beats = np.flatnonzero(identity == heart)
        elsewhere = np.bincount(identity[beats[0] : beats[-1] + 1], minlength=len(names)) == 0
        if (heart := _heart(counts * elsewhere, times, names)) is not None:
            return _around(heart, identity, spans, names, kernels, counts, times)
    return found


def _around(
    heart: int,
    identity: Rows,
    spans: Intervals,
    names: Sequence[str],
    kernels: bool,
    counts: Ints,
    times: Floats,
) -> Iterations | None:
    anchor = _anchor(identity, spans.lengths, heart, counts, times, names, kernels)
    if anchor == heart and not kernels and (one := _one_update(identity, heart, counts, names)):
        return one
    return iterations_at(np.flatnonzero(identity == anchor), identity, spans, kernels)


def is_regular(between: Ints, usual: int) -> bool:
    """Whether most of these counts of beats are the usual one, and that is several."""
    return usual >= 2 and bool((between == usual).mean() >= _REGULAR_SHARE)


def iterations_at(
    anchors: Ints, identity: Rows, spans: Intervals, kernels: bool = False
) -> Iterations | None:
    """`anchors` are two runs or more, one of each iteration."""
    times = np.bincount(identity, spans.lengths + 1)
    is_member = _members(identity, anchors, len(times))
    runs = np.flatnonzero(is_member[identity])
    if kernels and is_member[identity[anchors[0] : anchors[-1]]].mean() < _REGULAR_SHARE:
        return None
    cycle = Intervals(spans.start[runs], spans.end[runs])
    bounds = _bounds(identity[runs], np.searchsorted(runs, anchors), cycle)
    of_run = np.full(len(identity), -1)
    of_run[runs[bounds[0] : bounds[-1]]] = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    # One op that launches a kernel several times, in a pass that never repeats, is no iteration.
    if kernels and (of_run >= 0).mean() < _LEAST_KERNEL_SHARE:
        return None
    members = np.flatnonzero(is_member)
    return Iterations(of_run, len(bounds) - 1, members[np.argsort(-times[members])].tolist())


def _one_update(
    identity: Rows, heart: int, counts: Ints, names: Sequence[str]
) -> Iterations | None:
    """Gradients that are applied only once in the capture are micro-batches of one step."""
    if not is_gradient(names[heart]):
        return None
    updates = (at for at in np.flatnonzero(counts == 1).tolist() if is_update(names[at]))
    if (update := next((at for at in updates if not is_interlude(names[at])), None)) is None:
        return None
    end, beats = int((identity == update).argmax()), np.flatnonzero(identity == heart)
    if 2 * (beats < end).sum() < len(beats):  # the step's first micro-batches were missed
        return None
    position = np.arange(len(identity))
    return Iterations(
        np.where((beats[0] <= position) & (position <= end), 0, -1), 1, [heart, update]
    )


def _heart(
    counts: Ints, times: Floats, names: Sequence[str], programs: Rows | None = None
) -> int | None:
    """Twice may be chance, so that has to account for a fair share of the time."""
    eligible = (counts >= 3) | ((counts == 2) & (times >= 0.1 * times.sum()))
    costliest = np.flatnonzero(eligible)[np.argsort(-times[eligible])][:_CANDIDATES].tolist()
    if not costliest:
        return None
    first = costliest[0]
    if is_interlude(names[first]) or counts[first] == 2:
        for other in costliest[1:]:
            weighty = times[other] >= 0.1 * times[first]
            usual = counts[other] > counts[first] or is_training(names[other])
            if weighty and usual and not is_interlude(names[other]):
                return other
    if programs is not None and not _trains(names[first]):
        # An evaluation of many batches may cost more than the steps between two of them.
        for other in costliest[1:]:
            weighty = times[other] >= 0.1 * times[first] and not is_interlude(names[other])
            if weighty and _trains(names[other]) and _come_in_bursts(programs, first, other):
                return other
    return first


def _trains(program: str) -> bool:
    return is_training(program) or is_update(program) or is_gradient(program)


def _come_in_bursts(identity: Rows, one: int, other: int) -> bool:
    """Whether each of two programs mostly runs again before the other does."""
    is_one = identity[(identity == one) | (identity == other)] == one
    turns = np.count_nonzero(is_one[1:] != is_one[:-1])
    return bool(2 <= turns < min(is_one.sum(), (~is_one).sum()) * 2 / 3)


def _anchor(
    identity: Rows,
    lengths: Ints,
    heart: int,
    counts: Ints,
    times: Floats,
    names: Sequence[str],
    kernels: bool,
) -> int:
    """Something that runs once in each iteration."""
    beats = np.flatnonzero(identity == heart)
    rarer = np.flatnonzero((counts >= 2) & (counts <= (len(beats) + 2) // 2))
    rarer = rarer[np.lexsort((-times[rarer], counts[rarer]))]
    # Kernels of one count mostly behave alike, so a few of each will do.
    rank = np.arange(len(rarer)) - np.searchsorted(counts[rarer], counts[rarer])
    for candidate in rarer[rank < 3][:_CANDIDATES].tolist():
        peers = np.abs(counts - counts[candidate]) <= 1
        slight = times[peers].sum() < _LEAST_CLOSING_SHARE * times[heart]
        # What is called a step is one, unless it leaves its update to another program.
        slight = (slight or is_training_step(names[heart])) and not is_update(names[candidate])
        if not kernels and (slight or is_interlude(names[candidate])):
            continue
        own = np.flatnonzero(identity == candidate)
        # A library may pick another kernel for every other length of a growing cache.
        if kernels and len(own) > 2:
            lap = slice(own[-2], own[-1])
            if (
                lengths[lap][peers[identity[lap]]].sum()
                < _LEAST_KERNEL_CLOSING * lengths[lap].sum()
            ):
                continue
        before = np.searchsorted(beats, own)
        between = np.diff(before)
        usual = int(np.median(between))
        regular = is_regular(between, usual)
        if len(between) == 1:  # one interval proves little, so it takes two whole iterations
            at_an_end = kernels or before[0] in (0, usual)
            regular = regular and at_an_end and len(beats) == 2 * usual
        if regular and len(beats) <= (len(between) + 2) * usual:
            return candidate
    return heart


def _members(identity: Rows, anchors: Ints, count: int) -> Mask:
    """What turns up in most iterations."""
    lengths = np.diff(anchors)
    iteration = np.repeat(np.arange(len(lengths)), lengths)
    pairs = np.sort(iteration * count + identity[anchors[0] : anchors[-1]])
    seen_in = np.bincount(pairs[np.diff(pairs, prepend=-1) != 0] % count, minlength=count)
    is_member: Mask = seen_in > len(lengths) / 2
    if len(lengths) == 1:
        is_member &= np.bincount(identity, minlength=count) >= 2
    return is_member


def _bounds(identity: Rows, anchors: Ints, spans: Intervals) -> Ints:
    """Where each iteration starts, and where the last ends."""
    length = int(np.median(np.diff(anchors)))
    starts = anchors - _runs_before_anchor(anchors, length, spans)
    starts[1:] = np.maximum(starts[1:], anchors[:-1] + 1)
    end = min(starts[-1] + length, len(identity))
    bounds = np.append(starts.clip(min=0), max(end, anchors[-1] + 1))
    first, last = int(bounds[0]), int(bounds[-1])
    if 0 < first < length and np.array_equal(identity[:first], identity[length : length + first]):
        bounds = np.append(0, bounds)
    tail = identity[last:]
    if 0 < len(tail) < length <= last and np.array_equal(tail, identity[last - length : -length]):
        bounds = np.append(bounds, len(identity))
    return bounds


def _runs_before_anchor(anchors: Ints, length: int, spans: Intervals) -> int:
    """A cycle could start anywhere. Whole cycles tell where, and else the longest pause does."""
    before, after = int(anchors[0]), len(spans.start) - 1 - int(anchors[-1])
    if before + 1 + after == length:
        return before
    if length > 1:
        runs = (anchors[1:, None][:200] - np.arange(length)).clip(min=1)
        pauses = np.median(spans.start[runs] - spans.end[runs - 1], axis=0)
        second, longest = np.argsort(pauses)[-2:]
        if pauses[longest] > 2 * max(pauses[second], 0):
            return int(longest)
    return before if before < length else max(length - 1 - after, 0)
