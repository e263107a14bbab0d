# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Merges consecutive ops that share a label, or a prefix of a path of labels, into spans."""

import numpy as np

from libc.stdint cimport int32_t, int64_t


def merge_spans(
    const int64_t[::1] start,
    const int64_t[::1] duration,
    const int32_t[::1] kind,
    const int32_t[::1] node_of_kind,
    const int32_t[::1] parent,
    const int64_t[::1] breaks,
    int64_t slack,
    int64_t[::1] out_start,
    int64_t[::1] out_duration,
    int32_t[::1] out_node,
):
    cdef Py_ssize_t count = start.shape[0], nodes = parent.shape[0]
    cdef bint writing = out_start is not None
    cdef Py_ssize_t room = out_start.shape[0] if writing else 0
    if duration.shape[0] != count or kind.shape[0] != count:
        raise ValueError("columns differ in length")
    if writing and (out_duration.shape[0] != room or out_node.shape[0] != room):
        raise ValueError("columns differ in length")

    cdef int32_t[::1] level_of = np.zeros(nodes, np.int32)
    cdef Py_ssize_t i, deepest = 0
    for i in range(nodes):
        if parent[i] >= i:
            raise ValueError("a node precedes its parent")
        if parent[i] >= 0:
            level_of[i] = level_of[parent[i]] + 1
            deepest = max(deepest, level_of[i])

    # The spans that are still open, outermost first. All end where the last op did.
    cdef int32_t[::1] open_node = np.empty(deepest + 1, np.int32)
    cdef int64_t[::1] open_start = np.empty(deepest + 1, np.int64)
    cdef int64_t[::1] open_row = np.empty(deepest + 1, np.int64)
    cdef Py_ssize_t opened = 0, kept, level, found = 0, passed = 0
    cdef int32_t node, shared
    cdef int64_t begin, end, last_end = 0
    with nogil:
        for i in range(count + 1):
            kept, node = 0, -1
            if i < count:
                if 0 <= kind[i] < node_of_kind.shape[0]:
                    node = node_of_kind[kind[i]]
                begin, end = start[i], start[i] + duration[i]
                if not 0 <= node < nodes or encloses_next(start, duration, i):
                    continue
                if found:
                    begin = max(begin, last_end)
                    end = max(end, begin)
                shared = node
                while shared >= 0 and not (
                    level_of[shared] < opened and open_node[level_of[shared]] == shared
                ):
                    shared = parent[shared]
                kept = level_of[shared] + 1 if shared >= 0 else 0
                while kept and begin - last_end > slack:
                    if (begin - last_end) >> 1 <= last_end - open_start[kept - 1]:
                        break
                    kept -= 1
                while passed < breaks.shape[0] and breaks[passed] <= begin:
                    passed, kept = passed + 1, 0
            for level in range(kept, opened):
                if open_row[level] < room:
                    out_duration[open_row[level]] = last_end - open_start[level]
            if node < 0:
                break
            opened = level_of[node] + 1
            for level in range(opened - 1, kept - 1, -1):
                open_node[level], open_start[level] = node, begin
                open_row[level] = found + level - kept
                if open_row[level] < room:
                    out_start[open_row[level]], out_node[open_row[level]] = begin, node
                node = parent[node]
            found += opened - kept
            last_end = end
    return found


cdef inline bint encloses_next(
    const int64_t[::1] start, const int64_t[::1] duration, Py_ssize_t i
) noexcept nogil:
    """Whether it is a loop or a call, whose time belongs to the ops inside."""
    if i + 1 == start.shape[0]:
        return False
    cdef int64_t end = start[i] + duration[i]
    return duration[i + 1] > 0 and start[i + 1] + duration[i + 1] <= end
