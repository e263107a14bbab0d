# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Protobuf fields of many messages at once, as columns. See the stub for each contract."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from .caches cimport fetch_ahead, fetch_early
from .growable cimport Growable, append
from .wire_format cimport DELIMITED, Field, read_field, read_header

cdef enum:
    C_SCALAR = -1
    C_ABSENT = -2
    MOST_PICKED = 64
    ROWS_AHEAD = 16

SCALAR = C_SCALAR
ABSENT = C_ABSENT


cdef int check_spans(
    const uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] lengths
) except -1 nogil:
    cdef Py_ssize_t row
    if starts.shape[0] != lengths.shape[0]:
        raise ValueError("starts and lengths differ in length")
    for row in range(starts.shape[0]):
        if lengths[row] > 0 and not 0 <= starts[row] <= data.shape[0] - lengths[row]:
            raise ValueError("a span lies outside the data")
    return 0


cdef columns(Growable* rows, int width):
    made = np.empty((width, rows.size // 8 // width), np.int64)
    cdef int64_t[:, ::1] out = made
    cdef Py_ssize_t row, column
    for column in range(width):
        for row in range(out.shape[1]):
            out[column, row] = (<int64_t*>rows.data)[row * width + column]
    return made


def walk(const uint8_t[::1] window, int64_t offset=0):
    cdef const uint8_t* base = &window[0]
    cdef const uint8_t* end = base + window.shape[0]
    cdef const uint8_t* at = base
    cdef const uint8_t* payload
    cdef Growable found = Growable(NULL, 0, 0)
    cdef Field field
    cdef int64_t[3] entry
    cdef int64_t beyond = 0
    try:
        with nogil:
            while at < end:
                payload = read_header(at, end, &field)
                if payload == NULL or (field.wire == DELIMITED and field.value >> 62):
                    break
                entry[0] = field.number
                entry[1] = offset + (payload - base) if field.wire == DELIMITED else field.value
                entry[2] = <int64_t>field.value if field.wire == DELIMITED else C_SCALAR
                append(&found, entry, sizeof(entry))
                at = payload
                if entry[2] > end - at:
                    beyond = entry[2]
                    break
                fetch_ahead(at, max(entry[2], 0), end)
                at += max(entry[2], 0)
        return columns(&found, 3), (at - base) + beyond
    finally:
        free(found.data)


cdef Py_ssize_t occurrences(
    const uint8_t[::1] data,
    const int64_t[::1] starts,
    const int64_t[::1] lengths,
    unsigned number,
    int64_t[:, ::1] out,
) noexcept nogil:
    """Counts them, and lists those that `out` has room for."""
    cdef const uint8_t* base = &data[0]
    cdef const uint8_t* at
    cdef const uint8_t* end
    cdef Field field
    cdef Py_ssize_t row, count = 0
    for row in range(starts.shape[0]):
        if lengths[row] <= 0:
            continue
        at = base + starts[row]
        end = at + lengths[row]
        while at < end:
            at = read_field(at, end, &field)
            if at == NULL:
                break
            if field.number == number and field.wire == DELIMITED:
                if count < out.shape[1]:
                    out[0, count], out[2, count] = row, <int64_t>field.value
                    out[1, count] = (at - base) - <int64_t>field.value
                count += 1
    return count


def explode(
    const uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] lengths, unsigned number
):
    check_spans(data, starts, lengths)
    cdef int64_t[:, ::1] out = np.empty((3, 0), np.int64)
    cdef Py_ssize_t count
    with nogil:
        count = occurrences(data, starts, lengths, number, out)
    out = found = np.empty((3, count), np.int64)
    with nogil:
        occurrences(data, starts, lengths, number, out)
    return tuple(found)


def pick(
    const uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] lengths, numbers
):
    cdef int[MOST_PICKED] slot_of
    cdef int slot
    for slot in range(MOST_PICKED):
        slot_of[slot] = -1
    for slot, number in enumerate(numbers):
        if not 0 < number < MOST_PICKED:
            raise ValueError(f"cannot pick field {number}")
        slot_of[<int>number] = slot
    picked_values = np.empty((len(numbers), starts.shape[0]), np.int64)
    picked_sizes = np.empty_like(picked_values)
    malformed = np.zeros(starts.shape[0], np.uint8)
    cdef int64_t[:, ::1] values = picked_values, sizes = picked_sizes
    cdef uint8_t[::1] bad = malformed
    cdef const uint8_t* base = &data[0]
    cdef const uint8_t* at
    cdef const uint8_t* end
    cdef Field field
    cdef Py_ssize_t row
    with nogil:
        check_spans(data, starts, lengths)
        for row in range(starts.shape[0]):
            for slot in range(values.shape[0]):
                values[slot, row], sizes[slot, row] = 0, C_ABSENT
            if lengths[row] <= 0:
                continue
            at = base + starts[row]
            end = at + lengths[row]
            while at < end:
                at = read_field(at, end, &field)
                if at == NULL:
                    bad[row] = 1
                    break
                slot = slot_of[field.number] if field.number < MOST_PICKED else -1
                if slot < 0:
                    continue
                if field.wire == DELIMITED:
                    values[slot, row] = (at - base) - <int64_t>field.value
                    sizes[slot, row] = <int64_t>field.value
                else:
                    values[slot, row] = <int64_t>field.value
                    sizes[slot, row] = C_SCALAR
    return picked_values, picked_sizes, malformed.view(np.bool_)


def pick_one_of(
    const uint8_t[::1] data,
    const int64_t[::1] starts,
    const int64_t[::1] lengths,
    uint64_t scalars,
    uint64_t delimited,
):
    check_spans(data, starts, lengths)
    picked = np.zeros((4, starts.shape[0]), np.int64)
    cdef int64_t[:, ::1] out = picked
    cdef const uint8_t* base = &data[0]
    cdef const uint8_t* at
    cdef const uint8_t* end
    cdef Field field
    cdef Py_ssize_t row
    cdef bint is_delimited
    cdef uint64_t[2] members = [scalars, delimited]
    with nogil:
        for row in range(starts.shape[0]):
            out[3, row] = C_SCALAR
            at = base + starts[row] if lengths[row] > 0 else base
            end = at + max(lengths[row], 0)
            while at < end:
                at = read_field(at, end, &field)
                if at == NULL:
                    break
                is_delimited = field.wire == DELIMITED
                if field.number == 1:
                    out[0, row] = 0 if is_delimited else <int64_t>field.value
                elif field.number < 64 and members[is_delimited] >> field.number & 1:
                    out[1, row] = field.number
                    out[2, row] = (at - base) - field.value if is_delimited else field.value
                    out[3, row] = <int64_t>field.value if is_delimited else C_SCALAR
    return picked


def gather(const uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] lengths):
    bounds = np.empty(starts.shape[0] + 1, np.int64)
    cdef int64_t[::1] offsets = bounds
    cdef Py_ssize_t row
    with nogil:
        check_spans(data, starts, lengths)
        offsets[0] = 0
        for row in range(starts.shape[0]):
            offsets[row + 1] = offsets[row] + max(lengths[row], 0)
    joined = np.empty(offsets[starts.shape[0]], np.uint8)
    cdef uint8_t[::1] target = joined
    with nogil:
        for row in range(starts.shape[0]):
            if row + ROWS_AHEAD < starts.shape[0] and lengths[row + ROWS_AHEAD] > 0:
                fetch_early(&data[starts[row + ROWS_AHEAD]])
                fetch_early(&data[starts[row + ROWS_AHEAD] + lengths[row + ROWS_AHEAD] - 1])
            if lengths[row] > 0:
                memcpy(&target[offsets[row]], &data[starts[row]], lengths[row])
    return bounds, joined
