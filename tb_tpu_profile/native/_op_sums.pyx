# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Sums over one track's op runs in a single pass, with no copy of its columns."""

import numpy as np

from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint64_t


cdef struct Open:
    int64_t end
    int64_t left  # time not yet given to a child
    int64_t row


cdef inline int64_t plus(int64_t a, int64_t b) noexcept nogil:
    return <int64_t>(<uint64_t>a + <uint64_t>b)


cdef int check(
    const int64_t[::1] start, const int64_t[::1] duration, const int32_t[::1] kind
) except -1:
    if not start.shape[0] == duration.shape[0] == kind.shape[0]:
        raise ValueError("columns differ in length")
    return 0


def add_runs(
    const int64_t[::1] start,
    const int64_t[::1] duration,
    const int32_t[::1] kind,
    const int32_t[::1] row_of_kind,
    bint nested,
    int64_t[:, ::1] sums,
    const uint8_t[::1] counted=None,
):
    check(start, duration, kind)
    cdef bint counts_all = counted is None
    if not counts_all and counted.shape[0] != start.shape[0]:
        raise ValueError("columns differ in length")
    if sums.shape[1] != 3:
        raise ValueError("sums needs three columns")
    # Only used pages take memory.
    cdef int64_t[:, ::1] room = np.empty((start.shape[0] + 1, 3), np.int64)
    cdef Open* stack = <Open*>&room[0, 0]
    cdef Open last = Open(INT64_MIN, 0, -1)  # the innermost, which seldom has to go on the stack
    cdef Py_ssize_t i, row, top = 0
    cdef int64_t end, length, inside
    cdef int64_t* own
    cdef bint in_order = True
    with nogil:
        for i in range(start.shape[0]):
            if i and start[i] <= start[i - 1]:
                in_order &= start[i] == start[i - 1] and duration[i] <= duration[i - 1]
            row = row_of_kind[kind[i]] if 0 <= kind[i] < row_of_kind.shape[0] else -1
            if not 0 <= row < sums.shape[0]:
                continue
            if not counts_all and not counted[i]:
                row = sums.shape[0] - 1
            own, length, end = &sums[row, 0], duration[i], plus(start[i], duration[i])
            own[0], own[1], own[2] = own[0] + 1, plus(own[1], length), plus(own[2], length)
            if not nested:
                continue
            if last.row >= 0 and last.end >= end:
                stack[top] = last
                top += 1
            while top and stack[top - 1].end < end:
                top -= 1
            if top:
                inside = min(stack[top - 1].left, length)
                stack[top - 1].left -= inside
                sums[stack[top - 1].row, 2] = plus(sums[stack[top - 1].row, 2], -inside)
            last = Open(end, length, row)
    return in_order


def add_rows(
    const double[:, ::1] values, const int32_t[::1] row, const int64_t[::1] place, double[:, ::1] sums
):
    if row.shape[0] != place.shape[0] or values.shape[1] != sums.shape[1]:
        raise ValueError("columns differ in length")
    cdef Py_ssize_t i, column
    with nogil:
        for i in range(row.shape[0]):
            if 0 <= row[i] < values.shape[0] and 0 <= place[i] < sums.shape[0]:
                for column in range(sums.shape[1]):
                    sums[place[i], column] += values[row[i], column]


def extent(
    const int64_t[::1] start,
    const int64_t[::1] duration,
    const int32_t[::1] kind,
    const uint8_t[::1] wanted,
):
    check(start, duration, kind)
    cdef int64_t first = INT64_MAX, last = INT64_MIN
    cdef Py_ssize_t i
    with nogil:
        for i in range(start.shape[0]):
            if 0 <= kind[i] < wanted.shape[0] and wanted[kind[i]]:
                first = min(first, start[i])
                last = max(last, plus(start[i], duration[i]))
    return [first, last] if first <= last else []


def append_covered(
    const int64_t[::1] start,
    const int64_t[::1] duration,
    const int32_t[::1] kind,
    const uint8_t[::1] wanted,
    int64_t[::1] starts,
    int64_t[::1] ends,
    Py_ssize_t count,
):
    check(start, duration, kind)
    if count < 0 or min(starts.shape[0], ends.shape[0]) - count < start.shape[0]:
        raise ValueError("no room for the result")
    cdef Py_ssize_t i, before = count
    with nogil:
        for i in range(start.shape[0]):
            if not (0 <= kind[i] < wanted.shape[0] and wanted[kind[i]]):
                continue
            if count > before and start[i] <= ends[count - 1]:
                ends[count - 1] = max(ends[count - 1], plus(start[i], duration[i]))
            else:
                starts[count], ends[count] = start[i], plus(start[i], duration[i])
                count += 1
    return count
