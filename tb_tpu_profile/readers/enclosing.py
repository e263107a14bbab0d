"""Finding the slice at a given time on a given thread, for many times at once."""

import numpy as np

from tb_tpu_profile.model.columns import Ints, Rows
from tb_tpu_profile.model.nesting import Nesting


class Slices:
    """Slices in any order. Answers index them, with -1 for none."""

    def __init__(self, thread: Rows, start: Ints, duration: Ints) -> None:
        self._thread, self._start, self._duration = thread, start, duration

    def around(self, thread: Rows, time: Ints) -> tuple[Ints, Ints]:
        """The innermost slice that includes each time, and the first to start at or after it."""
        count = len(self._start)
        threads = np.concatenate([self._thread, thread])
        start = np.concatenate([self._start, time])
        duration = np.concatenate([self._duration, np.zeros(len(time), np.int64)])
        # Each time becomes an instant, after the slices that start with it.
        order = np.lexsort((-duration, start, threads))
        threads, start, duration = threads[order], start[order], duration[order]
        is_time = order >= count
        places = np.flatnonzero(is_time)
        bounds = np.concatenate([[0], np.flatnonzero(np.diff(threads)) + 1, [len(order)]])

        parent = Nesting(start, duration, bounds).parent
        # Of equal times, each lies in the one before; the first has the slice that all share.
        first = ~(is_time[parent[places]] & (parent[places] >= 0))
        enclosing = parent[places[np.maximum.accumulate(np.arange(len(places)) * first)]]

        new_time = np.append(True, (np.diff(start) != 0) | (np.diff(threads) != 0))
        same_time = np.maximum.accumulate(np.arange(len(order)) * new_time)[places]
        slices = np.append(np.flatnonzero(~is_time), -1)
        following = slices[np.searchsorted(slices[:-1], same_time)]
        following[threads[following] != threads[places]] = -1

        answers = np.empty((2, len(time)), np.int64)
        answers[:, order[places] - count] = np.append(order, -1)[[enclosing, following]]
        return answers[0], answers[1]
