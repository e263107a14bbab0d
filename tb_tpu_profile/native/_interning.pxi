# Growing byte arrays, and tables that number each distinct byte string. Usable without the GIL.

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcmp, memcpy


@cython.final
cdef class Column:
    """Bytes that NumPy and Arrow take over without a copy. It cannot grow after that."""

    cdef uint8_t* data
    cdef Py_ssize_t size, capacity
    cdef bint lent

    def __cinit__(self):
        self.grow(0)

    def __dealloc__(self):
        free(self.data)

    def __getbuffer__(self, Py_buffer* view, int flags):
        self.lent = True
        PyBuffer_FillInfo(view, self, self.data, self.size, 0, flags)

    cdef int grow(self, Py_ssize_t more) except -1 nogil:
        cdef Py_ssize_t capacity = 2 * (self.size + more) + 64
        if self.lent:
            raise BufferError("the column is in use")
        cdef uint8_t* data = <uint8_t*>realloc(self.data, capacity)
        if data == NULL:
            raise MemoryError
        self.data, self.capacity = data, capacity
        return 0

    cdef void fit(self, Py_ssize_t more) noexcept nogil:
        """Leaves room for that much more, if it can."""
        cdef Py_ssize_t capacity = self.size + more + 1
        cdef uint8_t* data = NULL if self.lent else <uint8_t*>realloc(self.data, capacity)
        if data:
            self.data, self.capacity = data, capacity

    cdef inline int reserve(self, Py_ssize_t more) except -1 nogil:
        return self.grow(more) if more > self.capacity - self.size else 0

    cdef inline void put(self, const void* value, Py_ssize_t length) noexcept nogil:
        """There must be room."""
        cdef uint8_t* place = self.data + self.size
        self.size += length
        memcpy(place, value, length)

    cdef inline int add(self, const void* value, Py_ssize_t length) except -1 nogil:
        if length > self.capacity - self.size:
            self.grow(length)
        self.put(value, length)
        return 0

    # Not through `add`, which is too long to inline and so would call memcpy.
    cdef inline int add8(self, uint8_t value) except -1 nogil:
        if self.size == self.capacity:
            self.grow(1)
        self.put(&value, 1)
        return 0

    cdef inline int add32(self, int32_t value) except -1 nogil:
        if 4 > self.capacity - self.size:
            self.grow(4)
        self.put(&value, 4)
        return 0

    cdef inline int add64(self, int64_t value) except -1 nogil:
        if 8 > self.capacity - self.size:
            self.grow(8)
        self.put(&value, 8)
        return 0


cdef inline uint64_t load64(const uint8_t* place) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, place, 8)
    return word


cdef inline uint64_t load_short(const uint8_t* text, Py_ssize_t length) noexcept nogil:
    """A word that, with the length, identifies a text of at most 8 bytes."""
    cdef uint32_t first, last
    if length >= 4:
        memcpy(&first, text, 4)
        memcpy(&last, text + length - 4, 4)
        return <uint64_t>first << 32 | last
    return text[0] << 16 | text[length >> 1] << 8 | text[length - 1] if length else 0


cdef inline uint64_t mixed(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ state >> 32


cdef inline uint64_t fingerprint(const uint8_t* text, Py_ssize_t length) noexcept nogil:
    """For at most 8 bytes, equal lengths and fingerprints mean equal texts."""
    cdef uint64_t state = length, other = 0
    cdef Py_ssize_t at = 0
    if length <= 8:
        return mixed(state, load_short(text, length))
    while at + 16 < length:  # two chains, which a core works on at once
        state, other = mixed(state, load64(text + at)), mixed(other, load64(text + at + 8))
        at += 16
    if at + 8 < length:
        state = mixed(state, load64(text + at))
    state += other * 0xC2B2AE3D27D4EB4FULL
    return mixed(state, load64(text + length - 8))


cdef inline size_t home(uint64_t mark) noexcept nogil:
    """Texts that differ only in their last bytes, as numbered names do, share its low bits."""
    return mark * 0xC2B2AE3D27D4EB4FULL >> 32


cdef struct Slot:
    uint64_t fingerprint
    int32_t length
    int32_t number  # plus 1; 0 marks a free slot


@cython.final
cdef class Interner:
    """String i is `data[offsets[i]:offsets[i + 1]]`, numbered in order of first appearance."""

    cdef readonly Column data, offsets
    cdef Slot* slots
    cdef size_t mask, filled
    cdef int32_t count

    def __cinit__(self):
        self.data, self.offsets = Column(), Column()
        self.offsets.add64(0)
        self.resize(1024)

    def __dealloc__(self):
        free(self.slots)

    cdef int resize(self, size_t capacity) except -1 nogil:
        cdef Slot* slots = <Slot*>calloc(capacity, sizeof(Slot))
        cdef size_t old, at
        if slots == NULL:
            raise MemoryError
        for old in range(self.mask + 1 if self.slots else 0):
            if self.slots[old].number:
                at = home(self.slots[old].fingerprint) & (capacity - 1)
                while slots[at].number:
                    at = (at + 1) & (capacity - 1)
                slots[at] = self.slots[old]
        free(self.slots)
        self.slots, self.mask = slots, capacity - 1
        return 0

    cdef int clear(self) except -1 nogil:
        free(self.slots)
        self.slots, self.count, self.data.size, self.offsets.size = NULL, 0, 0, 8
        self.filled = 0
        return self.resize(64)

    cdef inline Slot* slot(
        self, const uint8_t* text, Py_ssize_t length, uint64_t mark
    ) noexcept nogil:
        cdef size_t at = home(mark) & self.mask
        cdef Slot* slot = &self.slots[at]
        cdef const int64_t* offsets = <int64_t*>self.offsets.data
        while slot.number:
            if slot.fingerprint == mark and slot.length == length and (
                length <= 8 or memcmp(self.data.data + offsets[slot.number - 1], text, length) == 0
            ):
                break
            at = (at + 1) & self.mask
            slot = &self.slots[at]
        return slot

    cdef inline int32_t find(self, const uint8_t* text, Py_ssize_t length) noexcept nogil:
        """The string's number, or -1."""
        return self.slot(text, length, fingerprint(text, length)).number - 1

    cdef inline int32_t intern(self, const uint8_t* text, Py_ssize_t length) except -1 nogil:
        cdef uint64_t mark = fingerprint(text, length)
        cdef Slot* slot = self.slot(text, length, mark)
        return slot.number - 1 if slot.number else self.insert(slot, text, length, mark)

    cdef inline int32_t intern_after(
        self, int32_t last, const uint8_t* text, Py_ssize_t length
    ) except -1 nogil:
        """Quicker where strings come again in their first order: it tries `last` and the next."""
        cdef const int64_t* offsets = <int64_t*>self.offsets.data
        cdef int32_t guess
        for guess in range(last, min(last + 2, self.count)):
            if offsets[guess + 1] - offsets[guess] == length and (
                not memcmp(self.data.data + offsets[guess], text, length)
            ):
                return guess
        return self.intern(text, length)

    cdef inline int32_t append(self, const uint8_t* text, Py_ssize_t length) except -1 nogil:
        """Numbers a string that will never be looked up."""
        if self.count == INT32_MAX or length > INT32_MAX:
            raise MemoryError
        self.data.add(text, length)
        self.offsets.add64(self.data.size)
        self.count += 1
        return self.count - 1

    cdef int32_t insert(
        self, Slot* slot, const uint8_t* text, Py_ssize_t length, uint64_t mark
    ) except -1 nogil:
        self.append(text, length)
        slot.fingerprint, slot.length, slot.number = mark, length, self.count
        self.filled += 1
        if self.filled > self.mask // 2:
            self.resize(2 * (self.mask + 1))
        return self.count - 1
