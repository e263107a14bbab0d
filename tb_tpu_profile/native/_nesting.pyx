# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Nesting of sorted spans. `model/nesting.py` says what each result means."""

import numpy as np

from libc.stdint cimport INT32_MAX, INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint64_t

# Free rows are searched for this far below a span's parent, which keeps a pile of overlapping
# spans linear.
cdef enum:
    ROW_SEARCH = 256


cdef inline int64_t end_of(int64_t start, int64_t duration) noexcept nogil:
    return <int64_t>(<uint64_t>start + <uint64_t>duration)


cdef Py_ssize_t checked_longest(
    const int64_t[::1] start,
    const int64_t[::1] duration,
    const int64_t[::1] bounds,
    const int32_t[::1] kind,
) except -1:
    """The size of the largest group, once the arrays are known to fit each other."""
    cdef Py_ssize_t group, longest = 0, count = start.shape[0]
    if duration.shape[0] != count or (kind is not None and kind.shape[0] != count):
        raise ValueError("columns differ in length")
    if count > INT32_MAX or not len(bounds) or bounds[0] or bounds[len(bounds) - 1] != count:
        raise ValueError("bounds do not cover the spans")
    for group in range(bounds.shape[0] - 1):
        if bounds[group + 1] < bounds[group]:
            raise ValueError("bounds do not ascend")
        longest = max(longest, bounds[group + 1] - bounds[group])
    return longest


cdef nest(
    const int64_t[::1] start,
    const int64_t[::1] duration,
    const int64_t[::1] bounds,
    const int32_t[::1] kind,
    const uint8_t[::1] apart,
    int32_t[::1] parent,
    int32_t[::1] depth,
    int64_t[::1] self_time,
):
    cdef Py_ssize_t longest = checked_longest(start, duration, bounds, kind)
    cdef int32_t[::1] stack = np.empty(longest + 1, np.int32)
    cdef int64_t[::1] row_end = np.empty(longest + 1 if depth is not None else 0, np.int64)
    cdef bint has_apart = kind is not None and apart is not None
    cdef bint want_parent = parent is not None, want_depth = depth is not None
    cdef bint want_self = self_time is not None
    cdef Py_ssize_t group, i, top, rows, row, last, above, spare
    cdef int64_t end
    with nogil:
        for group in range(bounds.shape[0] - 1):
            top = rows = spare = 0
            for i in range(bounds[group], bounds[group + 1]):
                end = end_of(start[i], duration[i])
                above = -1
                if not (has_apart and 0 <= kind[i] < apart.shape[0] and apart[kind[i]]):
                    while top and end_of(start[stack[top - 1]], duration[stack[top - 1]]) < end:
                        top -= 1
                    if top:
                        above = stack[top - 1]
                    stack[top] = <int32_t>i
                    top += 1
                if want_parent:
                    parent[i] = <int32_t>above
                if want_self:
                    self_time[i] = duration[i]
                    if above >= 0:
                        self_time[above] -= min(self_time[above], duration[i])
                if want_depth:
                    row = depth[above] + 1 if above >= 0 else 0
                    last = min(rows, row + ROW_SEARCH)
                    while row < last and row_end[row] > start[i]:
                        row += 1
                    if row == last and row < rows:
                        # The row that was taken longest ago is the likeliest to be free.
                        if not last <= spare < rows:
                            spare = last
                        row = spare if row_end[spare] <= start[i] else rows
                        spare += row != rows
                    rows = max(rows, row + 1)
                    row_end[row] = end
                    depth[i] = <int32_t>row


def parents(start, duration, bounds, kind, apart):
    result = np.empty(len(start), np.int32)
    nest(start, duration, bounds, kind, apart, result, None, None)
    return result


def depths(start, duration, bounds, kind, apart):
    result = np.empty(len(start), np.int32)
    nest(start, duration, bounds, kind, apart, None, result, None)
    return result


def self_times(start, duration, bounds, kind, apart):
    result = np.empty(len(start), np.int64)
    nest(start, duration, bounds, kind, apart, None, None, result)
    return result


def check_order(const int64_t[::1] start, const int64_t[::1] duration, const int64_t[::1] bounds):
    checked_longest(start, duration, bounds, None)
    result = np.zeros(bounds.shape[0] - 1, np.uint8)
    cdef uint8_t[::1] unsorted = result
    cdef int64_t earliest = INT64_MAX, latest = INT64_MIN
    cdef Py_ssize_t group, i
    with nogil:
        for group in range(bounds.shape[0] - 1):
            for i in range(bounds[group], bounds[group + 1]):
                earliest = min(earliest, start[i])
                latest = max(latest, end_of(start[i], duration[i]))
                if i > bounds[group] and start[i] <= start[i - 1]:
                    if start[i] < start[i - 1] or duration[i] > duration[i - 1]:
                        unsorted[group] = 1
    return result.view(np.bool_), earliest, latest


def unsettled(const int64_t[::1] start):
    cdef Py_ssize_t i, count = start.shape[0]
    result = np.empty(count, np.uint8)
    cdef uint8_t[::1] marks = result
    cdef int64_t latest = INT64_MIN, earliest = INT64_MAX
    with nogil:
        for i in range(count):
            marks[i], latest = start[i] <= latest, max(latest, start[i])
        for i in range(count - 1, -1, -1):
            marks[i], earliest = marks[i] | (start[i] >= earliest), min(earliest, start[i])
    return np.flatnonzero(result.view(np.bool_))


def rows_of_kinds(const int32_t[::1] kind, const uint8_t[::1] wanted):
    # Only the pages that are written to take memory.
    result = np.empty(kind.shape[0], np.int64)
    cdef int64_t[::1] rows = result
    cdef Py_ssize_t i, found = 0
    with nogil:
        for i in range(kind.shape[0]):
            if 0 <= kind[i] < wanted.shape[0] and wanted[kind[i]]:
                rows[found] = i
                found += 1
    return result[:found].copy() if found < kind.shape[0] // 2 else result[:found]


def mark_kinds(const int32_t[::1] kind, uint8_t[::1] used):
    cdef Py_ssize_t i, count = used.shape[0]
    cdef const int32_t* kinds = &kind[0] if kind.shape[0] else NULL
    with nogil:
        for i in range(kind.shape[0]):
            if 0 <= kinds[i] < count:
                used[kinds[i]] = 1
