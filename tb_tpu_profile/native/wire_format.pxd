# Reading one protobuf field. Every read is checked against `end`.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

cdef enum:
    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    FIXED32 = 5

cdef extern from *:
    """
    #include <stdint.h>
    #if defined(__x86_64__) && defined(__GNUC__)
    static int has_quick_pext;
    __attribute__((constructor)) static void look_for_pext(void) {
        __builtin_cpu_init();  /* AMD's first two Zens have it, but take many cycles for it */
        has_quick_pext = __builtin_cpu_supports("bmi2") && !__builtin_cpu_is("amdfam17h");
    }
    #endif
    static inline uint64_t without_top_bits(uint64_t word) {
    #if defined(__x86_64__) && defined(__GNUC__)
        if (__builtin_expect(has_quick_pext, 1)) {
            __asm__ volatile("pext %1, %0, %0" : "+r"(word) : "r"(0x7F7F7F7F7F7F7F7FULL));
            return word;
        }
    #endif
        word = (word & 0x007F007F007F007FULL) | (word & 0x7F007F007F007F00ULL) >> 1;
        word = (word & 0x00003FFF00003FFFULL) | (word & 0x3FFF00003FFF0000ULL) >> 2;
        return (word & 0x000000000FFFFFFFULL) | (word & 0x0FFFFFFF00000000ULL) >> 4;
    }
    #if defined(__GNUC__)
    #define lowest_set_bit __builtin_ctzll
    #else
    #include <intrin.h>
    static inline int lowest_set_bit(uint64_t word) {
        unsigned long place;
        _BitScanForward64(&place, word);
        return place;
    }
    #endif
    """
    uint64_t without_top_bits(uint64_t word) noexcept nogil  # of each byte, with the rest closed up
    int lowest_set_bit(uint64_t word) noexcept nogil

cdef struct Field:
    uint32_t number
    uint32_t wire
    uint64_t value  # the length, for a delimited field


cdef inline const uint8_t* read_varint(
    const uint8_t* at, const uint8_t* end, uint64_t* value
) noexcept nogil:
    """The position after it, or NULL if it is cut off or over ten bytes long."""
    cdef uint64_t result = 0, byte
    cdef int shift = 0
    if at < end and at[0] < 0x80:
        value[0] = at[0]
        return at + 1
    if end - at > 1 and at[1] < 0x80:
        value[0] = at[0] & 0x7F | <uint64_t>at[1] << 7
        return at + 2
    if end - at > 10:
        end = at + 10
    while at < end:
        byte = at[0]
        at += 1
        result |= (byte & 0x7F) << shift
        if byte < 0x80:
            value[0] = result
            return at
        shift += 7
    return NULL


cdef inline const uint8_t* read_long_varint(
    const uint8_t* at, const uint8_t* end, uint64_t* value
) noexcept nogil:
    """The same, for times and ids: eight bytes at once, with no branch on the length."""
    if end - at < 10:
        return read_varint(at, end, value)
    cdef uint64_t word = (
        <uint64_t>at[0] | <uint64_t>at[1] << 8 | <uint64_t>at[2] << 16 | <uint64_t>at[3] << 24
        | <uint64_t>at[4] << 32 | <uint64_t>at[5] << 40 | <uint64_t>at[6] << 48
        | <uint64_t>at[7] << 56
    )
    cdef uint64_t last_bytes = ~word & 0x8080808080808080ULL
    value[0] = without_top_bits(word & (last_bytes ^ (last_bytes - 1)))
    if last_bytes:
        return at + (lowest_set_bit(last_bytes) >> 3) + 1
    value[0] |= <uint64_t>(at[8] & 0x7F) << 56
    if at[8] < 0x80:
        return at + 9
    value[0] |= <uint64_t>at[9] << 63
    return at + 10 if at[9] < 0x80 else NULL


cdef inline const uint8_t* read_header(
    const uint8_t* at, const uint8_t* end, Field* field
) noexcept nogil:
    """Reads all but a delimited field's payload, and returns the position after that, or NULL."""
    cdef uint64_t tag
    cdef int size, i
    at = read_varint(at, end, &tag)
    if at == NULL or tag < 8 or tag >> 32:
        return NULL
    field.number = <uint32_t>(tag >> 3)
    field.wire = tag & 7
    if field.wire == VARINT or field.wire == DELIMITED:
        return read_varint(at, end, &field.value)
    size = 8 if field.wire == FIXED64 else 4
    if (field.wire != FIXED64 and field.wire != FIXED32) or end - at < size:
        return NULL
    field.value = 0
    for i in range(size):
        field.value |= <uint64_t>at[i] << (8 * i)
    return at + size


cdef inline const uint8_t* read_field(
    const uint8_t* at, const uint8_t* end, Field* field
) noexcept nogil:
    """The position after the whole field, or NULL. A payload is the `value` bytes before it."""
    at = read_header(at, end, field)
    if at == NULL or field.wire != DELIMITED:
        return at
    return at + field.value if field.value <= <uint64_t>(end - at) else NULL
