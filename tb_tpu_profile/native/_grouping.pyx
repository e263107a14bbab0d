# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Numbers equal keys alike, in order of first appearance. See the stub for each contract."""

import numpy as np

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memset

from .caches cimport fetch_early
from .digests cimport digest_of, scrambled, word_at

cdef enum:
    FIRST_SLOTS = 1 << 10
    GROWTH = 8
    MOST_GUESSED = 1 << 16
    BLOCK = 64
    RECENT_BITS = 7
    SHORT_BYTES = 24

ctypedef fused Offset:
    int32_t
    int64_t

cdef struct Slot:
    uint32_t mark  # of the key's digest
    int32_t number  # plus 1; 0 marks a free slot

# A short text that was met lately, so that a column of few values needs no digests.
cdef struct Recent:
    uint64_t first, middle, last
    int32_t size, number


@cython.final
cdef class Numbering:
    cdef Slot* slots
    cdef size_t mask
    cdef int64_t count, null_number
    cdef int64_t[::1] numbers, firsts
    cdef const uint8_t[::1] valid
    cdef bint has_nulls

    def __cinit__(self, Py_ssize_t rows, const uint8_t[::1] valid):
        self.has_nulls = valid is not None
        if rows >= INT32_MAX or (self.has_nulls and valid.shape[0] != rows):
            raise ValueError("too many rows, or columns that differ in length")
        self.numbers, self.firsts = np.empty(rows, np.int64), np.empty(rows, np.int64)
        self.valid, self.null_number = valid, -1
        self.resize(FIRST_SLOTS)

    def __dealloc__(self):
        free(self.slots)

    cdef int resize(self, size_t size) except -1 nogil:
        cdef Slot* slots = <Slot*>calloc(size, sizeof(Slot))
        cdef size_t old, at
        if slots == NULL:
            raise MemoryError
        for old in range(self.mask + 1 if self.slots else 0):
            if self.slots[old].number:
                at = self.slots[old].mark & (size - 1)
                while slots[at].number:
                    at = (at + 1) & (size - 1)
                slots[at] = self.slots[old]
        free(self.slots)
        self.slots, self.mask = slots, size - 1
        return 0

    cdef inline int make_room(self, Py_ssize_t row) except -1 nogil:
        """For the block from `row` on. Where no key has recurred yet, few will."""
        cdef size_t size = 2 * (self.mask + 1)
        if 2 * <size_t>(self.count + BLOCK) <= self.mask:
            return 0
        while size < 2 * <size_t>min(self.numbers.shape[0], MOST_GUESSED if self.count == row else 0):
            size *= 2
        while size < GROWTH * self.mask and size < 2 * <size_t>self.numbers.shape[0]:
            size *= 2
        return self.resize(size)

    cdef inline void begin_group(self, Py_ssize_t row) noexcept nogil:
        self.numbers[row], self.firsts[self.count] = self.count, row
        self.count += 1

    cdef inline bint took_null(self, Py_ssize_t row) noexcept nogil:
        if not self.has_nulls or self.valid[row]:
            return False
        if self.null_number < 0:
            self.null_number = self.count
            self.begin_group(row)
        self.numbers[row] = self.null_number
        return True

    cdef tuple result(self):
        return np.asarray(self.numbers), np.asarray(self.firsts)[: self.count].copy()


def number_words(const int64_t[::1] keys, const uint8_t[::1] valid=None):
    cdef Numbering out = Numbering(keys.shape[0], valid)
    cdef uint32_t[BLOCK] marks
    cdef Py_ssize_t block, first, row
    cdef size_t at
    cdef Slot* slot
    with nogil:
        for block in range((keys.shape[0] + BLOCK - 1) // BLOCK):
            first = block * BLOCK
            out.make_room(first)
            for row in range(first, min(first + BLOCK, keys.shape[0])):
                marks[row - first] = <uint32_t>scrambled(keys[row])
                fetch_early(out.slots + (marks[row - first] & out.mask))
            for row in range(first, min(first + BLOCK, keys.shape[0])):
                if out.took_null(row):
                    continue
                at = marks[row - first]
                while True:
                    slot = out.slots + (at & out.mask)
                    if not slot.number:
                        out.begin_group(row)
                        slot.mark, slot.number = marks[row - first], <int32_t>out.count
                        break
                    if slot.mark == marks[row - first] and (
                        keys[out.firsts[slot.number - 1]] == keys[row]
                    ):
                        out.numbers[row] = slot.number - 1
                        break
                    at += 1
    return out.result()


cdef inline int32_t* slot_of(int32_t* slots, size_t mask, const int64_t* ids, int64_t id) noexcept nogil:
    """Holds its place plus 1, or 0. Ids tend to count up, so neighbours share a line of the cache."""
    cdef size_t at = <uint64_t>id + (<uint64_t>id >> 32) * 0x9E3779B1ULL
    while slots[at & mask] and ids[slots[at & mask] - 1] != id:
        at += scrambled(id) | 1
    return slots + (at & mask)


def positions(const int64_t[::1] known, const int64_t[::1] wanted):
    if known.shape[0] >= INT32_MAX:
        raise ValueError("too many rows")
    cdef size_t size = 2
    while size < 2 * <size_t>known.shape[0]:
        size *= 2
    places = np.empty(wanted.shape[0], np.int64)
    cdef int64_t[::1] found = places
    cdef int32_t[::1] slots = np.empty(size, np.int32)
    cdef Py_ssize_t row
    with nogil:
        memset(&slots[0], 0, 4 * size)
        for row in range(known.shape[0] - 1, -1, -1):
            slot_of(&slots[0], size - 1, &known[0], known[row])[0] = row + 1
        for row in range(wanted.shape[0]):
            found[row] = slot_of(&slots[0], size - 1, &known[0], wanted[row])[0] - 1
    return places


cdef inline Recent* place_among(Recent* recent, const uint8_t* text, size_t size) noexcept nogil:
    cdef uint64_t mix = (word_at(text) + size) * 0x9E3779B97F4A7C15ULL + word_at(text + size - 8)
    return recent + (mix * 0xC2B2AE3D27D4EB4FULL >> (64 - RECENT_BITS))


cdef inline int32_t recall(Recent* recent, const uint8_t* text, size_t size) noexcept nogil:
    """Its number, or -1."""
    if not 8 <= size <= SHORT_BYTES:
        return -1
    recent = place_among(recent, text, size)
    cdef uint64_t differs = (
        recent.first ^ word_at(text) | recent.last ^ word_at(text + size - 8)
        | recent.middle ^ word_at(text + (size >> 1) - 4) | <size_t>recent.size ^ size
    )
    return -1 if differs else recent.number


cdef inline void note(Recent* recent, const uint8_t* text, size_t size, int32_t number) noexcept nogil:
    if 8 <= size <= SHORT_BYTES:
        recent = place_among(recent, text, size)
        recent.first, recent.last = word_at(text), word_at(text + size - 8)
        recent.middle, recent.size, recent.number = word_at(text + (size >> 1) - 4), size, number


def number_texts(const uint8_t[::1] data, const Offset[::1] offsets, const uint8_t[::1] valid=None):
    cdef Py_ssize_t rows = offsets.shape[0] - 1, block, first, row, other, size
    cdef Numbering out = Numbering(rows, valid)
    cdef const uint8_t* text = &data[0]
    cdef uint32_t[BLOCK] marks
    cdef Recent[1 << RECENT_BITS] recent
    cdef size_t at
    cdef Slot* slot
    memset(recent, 0, sizeof(recent))
    with nogil:
        for block in range((rows + BLOCK - 1) // BLOCK):
            first = block * BLOCK
            out.make_room(first)
            for row in range(first, min(first + BLOCK, rows)):
                if not 0 <= offsets[row] <= offsets[row + 1] <= data.shape[0]:
                    raise ValueError("the offsets lie outside the data")
                size = offsets[row + 1] - offsets[row]
                out.numbers[row] = recall(recent, text + offsets[row], size)
                if out.numbers[row] < 0:
                    marks[row - first] = <uint32_t>digest_of(text + offsets[row], size)
                    fetch_early(out.slots + (marks[row - first] & out.mask))
            for row in range(first, min(first + BLOCK, rows)):
                if out.took_null(row) or out.numbers[row] >= 0:
                    continue
                at, size = marks[row - first], offsets[row + 1] - offsets[row]
                while True:
                    slot = out.slots + (at & out.mask)
                    if not slot.number:
                        out.begin_group(row)
                        slot.mark, slot.number = marks[row - first], <int32_t>out.count
                        break
                    if slot.mark == marks[row - first]:
                        other = out.firsts[slot.number - 1]
                        if offsets[other + 1] - offsets[other] == size and (
                            not size or not memcmp(text + offsets[other], text + offsets[row], size)
                        ):
                            out.numbers[row] = slot.number - 1
                            note(recent, text + offsets[row], size, slot.number - 1)
                            break
                    at += 1
    return out.result()
