# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Cuts texts at a separator, but never inside brackets or quotes."""

import numpy as np

from libc.string cimport memset

include "_interning.pxi"

cdef enum:
    DEPTHS = 32


cdef inline bint opens(uint8_t byte) noexcept nogil:
    return byte == c'(' or byte == c'[' or byte == c'{' or byte == c'"'


cdef Py_ssize_t closing(const uint8_t* text, Py_ssize_t at, Py_ssize_t end) noexcept nogil:
    """Where the bracket or quote at `at` closes, or -1."""
    cdef Py_ssize_t depth = 0
    cdef bint quoted = False
    while at < end:
        if text[at] == c'"':
            quoted = not quoted
        elif not quoted:
            depth += opens(text[at]) - (text[at] == c')' or text[at] == c']' or text[at] == c'}')
        if depth == 0 and not quoted:
            return at
        at += 1
    return -1


def split(const uint8_t[::1] data, const int64_t[::1] offsets, uint8_t separator):
    cdef Interner words = Interner()
    cdef Py_ssize_t i, at, start, end, closed, count = 0, most = offsets.shape[0]
    cdef bint balanced
    cdef const uint8_t* text = &data[0]
    cdef uint8_t[256] stops
    # The last piece at each depth, which most texts repeat.
    cdef Py_ssize_t[DEPTHS] last_start, last_size
    cdef int32_t[DEPTHS] last_word
    cdef Py_ssize_t depth
    memset(last_size, 0, sizeof(last_size))
    with nogil:
        for i in range(256):
            stops[i] = i == separator or opens(<uint8_t>i)
        for i in range(offsets.shape[0] - 1):
            if not 0 <= offsets[i] <= offsets[i + 1] <= data.shape[0]:
                raise ValueError("the offsets lie outside the data")
        if most > 1:
            most += occurrences(text + offsets[0], offsets[most - 1] - offsets[0], separator)
    pieces = np.empty((2, most), np.int32)
    cdef int32_t[::1] row = pieces[0], word = pieces[1]
    with nogil:
        for i in range(offsets.shape[0] - 1):
            start = at = offsets[i]
            end, balanced, depth = offsets[i + 1], True, 0
            while at <= end:
                if at == start and balanced and depth < DEPTHS and separator == c'/':
                    at += last_size[depth]
                    if start < at < end and text[at] == separator and (
                        not memcmp(text + start, text + last_start[depth], at - start)
                    ):
                        row[count], word[count] = i, last_word[depth]
                        count, depth, start, at = count + 1, depth + 1, at + 1, at + 1
                        continue
                    at = start
                while at < end and not stops[text[at]]:
                    at += 1
                if at == end or text[at] == separator:
                    if separator == c':' and at + 1 < end and text[at + 1] == c':':
                        at += 2  # as in `aten::mm`
                        continue
                    if at > start:
                        row[count], word[count] = i, words.intern(text + start, at - start)
                        if balanced and depth < DEPTHS:
                            last_start[depth], last_size[depth] = start, at - start
                            last_word[depth] = word[count]
                        count, depth = count + 1, depth + 1
                    start = at + 1
                elif balanced:
                    closed = closing(text, at, end)
                    balanced = closed >= 0  # if not, the rest is plain text, and is scanned once
                    at = max(at, closed)
                at += 1
    return pieces[0, :count], pieces[1, :count], words.offsets, words.data


cdef Py_ssize_t occurrences(const uint8_t* text, Py_ssize_t size, uint8_t byte) noexcept nogil:
    cdef Py_ssize_t at, count = 0
    for at in range(size):
        count += text[at] == byte
    return count


cdef Py_ssize_t total_size(
    const int32_t[::1] row, const int32_t[::1] word, const int64_t[::1] bounds, Py_ssize_t size
) except -1 nogil:
    """Of the words that the pieces are, whose `bounds` must lie within `size`."""
    cdef Py_ssize_t i, total = 0
    if row.shape[0] != word.shape[0]:
        raise ValueError("columns differ in length")
    for i in range(bounds.shape[0] - 1):
        if not 0 <= bounds[i] <= bounds[i + 1] <= size:
            raise ValueError("the bounds lie outside the data")
    for i in range(word.shape[0]):
        if not 0 <= word[i] < bounds.shape[0] - 1:
            raise IndexError("no such word")
        total += bounds[word[i] + 1] - bounds[word[i]]
    return total


def expand(
    const int32_t[::1] row,
    const int32_t[::1] word,
    const int64_t[::1] bounds,
    const int32_t[::1] inner,
):
    cdef Py_ssize_t i, at, total, count = 0
    with nogil:
        total = total_size(row, word, bounds, inner.shape[0])
    pieces = np.empty((2, total), np.int32)
    cdef int32_t[::1] new_row = pieces[0], new_word = pieces[1]
    with nogil:
        for i in range(word.shape[0]):
            for at in range(bounds[word[i]], bounds[word[i] + 1]):
                new_row[count], new_word[count] = row[i], inner[at]
                count += 1
    return pieces[0], pieces[1]


def drop_repeats(const int32_t[::1] row, const int32_t[::1] word, Py_ssize_t longest):
    if row.shape[0] != word.shape[0]:
        raise ValueError("columns differ in length")
    pieces = np.empty((2, word.shape[0]), np.int32)
    cdef int32_t[::1] new_row = pieces[0], new_word = pieces[1]
    cdef Py_ssize_t at = 0, count = 0, first, length
    cdef uint64_t met, again
    with nogil:
        while at < word.shape[0]:
            first, met, again = count, 0, 0
            while at < word.shape[0] and (count == first or row[at] == row[at - 1]):
                new_row[count], new_word[count] = row[at], word[at]
                again |= met & 1ULL << (word[at] & 63)
                met |= 1ULL << (word[at] & 63)
                count, at = count + 1, at + 1
            length = 1
            while again and length <= longest and 2 * length <= count - first:
                count = first + less_repeats(&new_word[first], count - first, length)
                length += 1
    return pieces[0, :count], pieces[1, :count]


cdef Py_ssize_t less_repeats(int32_t* word, Py_ssize_t size, Py_ssize_t length) noexcept nogil:
    """Drops each `length` words that the next as many repeat. Returns how many are left."""
    cdef Py_ssize_t at = 0, end, left = 0
    while at < size:
        end = at
        while end + length < size and word[end] == word[end + length]:
            end += 1
        if end - at >= length:
            at = end
        while at <= end:
            word[left] = word[at]
            left, at = left + 1, at + 1
    return left


def join(
    Py_ssize_t count,
    const int32_t[::1] row,
    const int32_t[::1] word,
    const uint8_t[::1] letters,
    const int64_t[::1] bounds,
):
    data = np.empty(total_size(row, word, bounds, letters.shape[0]) + word.shape[0], np.uint8)
    offsets = np.zeros(count + 1, np.int64)
    cdef uint8_t[::1] text = data
    cdef int64_t[::1] ends = offsets
    cdef Py_ssize_t i, piece = 0, at = 0, size
    with nogil:
        for i in range(count):
            while piece < word.shape[0] and row[piece] == i:
                if piece and row[piece - 1] == i:
                    text[at] = c'/'
                    at += 1
                size = bounds[word[piece] + 1] - bounds[word[piece]]
                memcpy(&text[at], &letters[0] + bounds[word[piece]], size)
                at += size
                piece += 1
            ends[i + 1] = at
    return offsets, data
