# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""TFRecord framing, and the scalar summaries inside event records."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .wire_format cimport DELIMITED, FIXED32, FIXED64, VARINT, read_field
from .wire_format cimport Field as WireField

cdef enum:
    HEADER = 12  # the length and its checksum
    FOOTER = 4
    SMALLEST_SCALAR = 9  # bytes that a tagged value takes on the wire

# CRC-32C, eight bytes at a time. The libraries for it cost a Python call per record.
cdef uint32_t CRC[8][256]


cdef void fill_crc_tables() noexcept:
    cdef uint32_t crc
    cdef int byte, level, _bit
    for byte in range(256):
        crc = byte
        for _bit in range(8):
            crc = (crc >> 1) ^ (0x82F63B78U if crc & 1 else 0U)
        CRC[0][byte] = crc
    for level in range(1, 8):
        for byte in range(256):
            crc = CRC[level - 1][byte]
            CRC[level][byte] = (crc >> 8) ^ CRC[0][crc & 255]


fill_crc_tables()


cdef inline uint32_t load32(const uint8_t* at) noexcept nogil:
    return at[0] | <uint32_t>at[1] << 8 | <uint32_t>at[2] << 16 | <uint32_t>at[3] << 24


cdef inline uint64_t load64(const uint8_t* at) noexcept nogil:
    return load32(at) | <uint64_t>load32(at + 4) << 32


cdef uint32_t masked_crc(const uint8_t* at, Py_ssize_t size) noexcept nogil:
    cdef uint32_t crc = 0xFFFFFFFFU
    while size >= 8:
        crc ^= load32(at)
        crc = (
            CRC[7][crc & 255] ^ CRC[6][crc >> 8 & 255] ^ CRC[5][crc >> 16 & 255] ^ CRC[4][crc >> 24]
            ^ CRC[3][at[4]] ^ CRC[2][at[5]] ^ CRC[1][at[6]] ^ CRC[0][at[7]]
        )
        at += 8
        size -= 8
    while size:
        crc = (crc >> 8) ^ CRC[0][(crc ^ at[0]) & 255]
        at += 1
        size -= 1
    crc = ~crc
    return (crc >> 15 | crc << 17) + 0xA282EAD8U


def frame(bytes data not None, uint64_t longest):
    cdef const uint8_t* base = data
    cdef Py_ssize_t size = len(data), at = 0, count = 0, skipped = 0, pending = 0, end
    cdef uint64_t length
    starts_array = np.empty(size // (HEADER + FOOTER) + 1, np.int64)
    ends_array = np.empty_like(starts_array)
    cdef int64_t[::1] starts = starts_array, ends = ends_array
    longest = min(longest, 1U << 30)
    with nogil:
        while size - at >= HEADER:
            length = load64(base + at)
            if length <= longest and masked_crc(base + at, 8) == load32(base + at + 8):
                if <Py_ssize_t>length + HEADER + FOOTER > size - at:
                    pending = length + HEADER + FOOTER
                    break
                end = at + HEADER + length
                if masked_crc(base + at + HEADER, length) == load32(base + end):
                    starts[count], ends[count] = at + HEADER, end
                    count += 1
                    at = end + FOOTER
                else:
                    skipped += end + FOOTER - at
                    at = end + FOOTER
            else:
                # The next sound header may start at any byte.
                at += 1
                skipped += 1
    return starts_array[:count], ends_array[:count], at, skipped, pending


cdef struct Span:
    const uint8_t* at
    const uint8_t* end


cdef struct Field:
    uint64_t key  # number << 3 | wire type
    uint64_t number
    Span body


cdef bint next_field(Span* span, Field* field) noexcept nogil:
    """False at the end, and at a malformed field, which leaves `span.at` short of the end."""
    cdef WireField wire
    cdef const uint8_t* after = read_field(span.at, span.end, &wire)
    if after == NULL:
        return False
    field.key = <uint64_t>wire.number << 3 | wire.wire
    field.number = wire.value
    field.body.at = field.body.end = span.at = after
    if wire.wire == DELIMITED:
        field.body.at -= wire.value
    elif wire.wire != VARINT:
        field.body.at -= 8 if wire.wire == FIXED64 else 4
    return True


cdef inline double as_float(const uint8_t* at) noexcept nogil:
    cdef uint32_t bits = load32(at)
    cdef float value
    memcpy(&value, &bits, 4)
    return value


cdef inline double as_double(const uint8_t* at) noexcept nogil:
    cdef uint64_t bits = load64(at)
    cdef double value
    memcpy(&value, &bits, 8)
    return value


cdef bint tensor_scalar(Span tensor, double* value) noexcept nogil:
    """Newer writers store a scalar as a tensor of one float32 (dtype 1) or float64 (dtype 2)."""
    cdef Field field
    cdef uint64_t dtype = 0
    cdef Span content
    content.at = content.end = NULL
    while next_field(&tensor, &field):
        if field.key == 1 << 3 | VARINT:
            dtype = field.number
        elif 4 <= field.key >> 3 <= 6:
            content = field.body
    if dtype == 1 and content.end - content.at == 4:
        value[0] = as_float(content.at)
        return True
    if dtype == 2 and content.end - content.at == 8:
        value[0] = as_double(content.at)
        return True
    return False


cdef bint tagged_scalar(Span entry, Span* tag, double* value) noexcept nogil:
    cdef Field field
    cdef bint found = False
    tag.at = tag.end = NULL
    while next_field(&entry, &field):
        if field.key == 1 << 3 | DELIMITED:
            tag[0] = field.body
        elif field.key == 2 << 3 | FIXED32:
            value[0] = as_float(field.body.at)
            found = True
        elif field.key == 8 << 3 | DELIMITED:
            found = tensor_scalar(field.body, value)
    return found and tag.at != NULL


def scalars(bytes data not None, const int64_t[::1] starts, const int64_t[::1] ends):
    cdef const uint8_t* base = data
    cdef Py_ssize_t size = len(data), record, first, i, count = 0, malformed = 0
    cdef int64_t step, previous = 0
    if starts.shape[0] != ends.shape[0]:
        raise ValueError("columns differ in length")
    # Records that do not overlap cannot fill the arrays below.
    for record in range(starts.shape[0]):
        if not previous <= starts[record] <= ends[record] <= size:
            raise ValueError("records overlap or lie outside the data")
        previous = ends[record]
    most = size // SMALLEST_SCALAR + 1
    arrays = np.empty(most, np.int64), np.empty(most), np.empty(most)
    offsets_array, text_array = np.zeros(most + 1, np.int64), np.empty(size + 1, np.uint8)
    cdef int64_t[::1] steps = arrays[0], offsets = offsets_array
    cdef double[::1] times = arrays[1], values = arrays[2]
    cdef uint8_t[::1] text = text_array
    cdef Span event, tag
    cdef Field field, entry
    cdef double time, value = 0
    with nogil:
        for record in range(starts.shape[0]):
            event.at, event.end = base + starts[record], base + ends[record]
            first, step, time = count, 0, 0
            while next_field(&event, &field):
                if field.key == 1 << 3 | FIXED64:
                    time = as_double(field.body.at)
                elif field.key == 2 << 3 | VARINT:
                    step = <int64_t>field.number
                elif field.key == 5 << 3 | DELIMITED:
                    while next_field(&field.body, &entry):
                        if entry.key == 1 << 3 | DELIMITED:
                            if tagged_scalar(entry.body, &tag, &value):
                                memcpy(&text[offsets[count]], tag.at, tag.end - tag.at)
                                offsets[count + 1] = offsets[count] + (tag.end - tag.at)
                                values[count] = value
                                count += 1
            if event.at != event.end:
                malformed += 1
                count = first
            for i in range(first, count):
                steps[i], times[i] = step, time
    return (
        *[array[:count] for array in arrays],
        offsets_array[: count + 1],
        text_array[: offsets[count]],
        malformed,
    )
