# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Searching a whole column of texts at once."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memchr, memcmp

from .growable cimport Growable, append, contents

ctypedef fused Offset:
    int32_t
    int64_t

cdef enum:
    SAMPLE_BYTES = 1 << 14
    BLOCK = 64


cdef Py_ssize_t rarest(
    const uint8_t[::1] part, const uint8_t* text, Py_ssize_t size, bint* is_common
) noexcept nogil:
    """The place in `part` of the byte that the start of the text has least."""
    cdef Py_ssize_t[256] counts
    cdef Py_ssize_t at, found = 0
    for at in range(256):
        counts[at] = 0
    for at in range(min(size, SAMPLE_BYTES)):
        counts[text[at]] += 1
    for at in range(part.shape[0]):
        if counts[part[at]] < counts[part[found]]:
            found = at
    is_common[0] = counts[part[found]] * BLOCK * 4 > min(size, SAMPLE_BYTES)
    return found


cdef inline bint has_pair(
    const uint8_t* one, uint8_t first, const uint8_t* other, uint8_t second
) noexcept nogil:
    """Within a block. Compilers do this many bytes at a time."""
    cdef uint8_t found = 0
    cdef int at
    for at in range(BLOCK):
        found |= (one[at] == first) & (other[at] == second)
    return found


def contain(
    const uint8_t[::1] data,
    const Offset[::1] offsets,
    const uint8_t[::1] part,
    const uint8_t[::1] among,
):
    cdef Py_ssize_t rows = among.shape[0], size = part.shape[0], row = 0, end, at, last
    cdef Py_ssize_t anchor = 0, other
    cdef bint is_common = False
    if offsets.shape[0] != rows + 1 or not size:
        raise ValueError("nothing to find, or columns that differ in length")
    marked = np.zeros(rows, np.uint8)
    cdef uint8_t[::1] found = marked
    cdef const uint8_t* text = &data[0]
    cdef const uint8_t* hit
    with nogil:
        for end in range(rows):
            if not 0 <= offsets[end] <= offsets[end + 1] <= data.shape[0]:
                raise ValueError("the offsets lie outside the data")
        if rows:
            anchor = rarest(part, text + offsets[0], offsets[rows] - offsets[0], &is_common)
        other = 0 if anchor else size - 1
        while row < rows:
            end = row
            while end < rows and among[end]:
                end += 1
            at, last = offsets[row], offsets[end] - size
            while at <= last:
                while is_common and at + BLOCK <= last and not has_pair(
                    text + at + anchor, part[anchor], text + at + other, part[other]
                ):
                    at += BLOCK
                hit = <const uint8_t*>memchr(text + at + anchor, part[anchor], last - at + 1)
                if hit == NULL:
                    break
                at = hit - text - anchor
                if text[at] == part[0] and memcmp(text + at, &part[0], size) == 0:
                    while offsets[row + 1] <= at:
                        row += 1
                    if at + size <= offsets[row + 1]:
                        found[row], at = True, offsets[row + 1] - 1
                at += 1
            row = end + 1
    return marked.view(np.bool_)


def have_other_matrices(
    const uint8_t[::1] data,
    const Offset[::1] offsets,
    const uint8_t[::1] dtype,
    const uint8_t[::1] among,
):
    cdef Py_ssize_t rows = among.shape[0], size = dtype.shape[0], row
    if offsets.shape[0] != rows + 1 or not size:
        raise ValueError("nothing to find, or columns that differ in length")
    marked = np.zeros(rows, np.uint8)
    cdef uint8_t[::1] found = marked
    cdef const uint8_t* first
    cdef const uint8_t* end
    cdef const uint8_t* at
    with nogil:
        for row in range(rows):
            if not 0 <= offsets[row] <= offsets[row + 1] <= data.shape[0]:
                raise ValueError("the offsets lie outside the data")
            first = at = &data[0] + offsets[row]
            end = &data[0] + offsets[row + 1]
            while among[row] and at < end and not found[row]:
                at = <const uint8_t*>memchr(at, c'[', end - at)
                if at == NULL:
                    break
                at += 1
                if at - first <= size or memcmp(at - 1 - size, &dtype[0], size):
                    while at < end and c'0' <= at[0] <= c'9':
                        at += 1
                    found[row] = at < end and at[0] == c','
    return marked.view(np.bool_)


def operands(const uint8_t[::1] data, const Offset[::1] offsets):
    cdef Py_ssize_t rows = offsets.shape[0] - 1, row
    heads = np.zeros(rows, np.int64)
    cdef int64_t[::1] head_ends = heads
    cdef Growable found = Growable(NULL, 0, 0)
    cdef const uint8_t* text = &data[0]
    cdef const uint8_t* hit
    cdef int64_t at, end, piece
    cdef int64_t[4] place
    try:
        with nogil:
            for row in range(rows):
                if not 0 <= offsets[row] <= offsets[row + 1] <= data.shape[0]:
                    raise ValueError("the offsets lie outside the data")
                piece, at, end = offsets[row], offsets[row] + 1, offsets[row + 1]
                head_ends[row] = end
                while at < end:
                    hit = <const uint8_t*>memchr(text + at, c'%', end - at)
                    if hit == NULL:
                        break
                    at = hit - text + 1
                    if text[at - 2] != c' ':
                        continue
                    head_ends[row] = min(head_ends[row], at - 2)
                    place[0], place[1], place[2], piece = piece, at - 2, at, at
                    while at < end and text[at] not in b",) ":
                        at += 1
                    place[3] = at
                    append(&found, place, sizeof(place))
        return heads, np.frombuffer(contents(&found), np.int64).reshape(-1, 4).T
    finally:
        free(found.data)
