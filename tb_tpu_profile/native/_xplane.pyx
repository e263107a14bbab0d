# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""The events of an XLine, straight from the wire into columns. See the stub for each contract."""

import numpy as np

cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy, memset

from .growable cimport Growable, append, contents
from .wire_format cimport DELIMITED, VARINT, Field, read_field, read_varint

cdef enum:
    LINE_EVENT = 4
    EVENT_METADATA_ID = 1
    EVENT_OFFSET = 2
    EVENT_DURATION = 3
    EVENT_STAT = 4
    EVENT_OCCURRENCES = 5
    STAT_TAG = 0x22  # field 4, delimited
    STAT_ID = 1
    STAT_UINT64 = 3
    STAT_INT64 = 4

cdef enum:
    IGNORED = -1
    C_DESCRIBES = -2
    MALFORMED = -3
    MOST_COLUMNS = 32
    DIRECT_IDS = 4096  # ids below this are looked up by index
    C_OFFSET_BITS = 36

DESCRIBES = C_DESCRIBES
OFFSET_BITS = C_OFFSET_BITS

# 26 days. A line's base, an offset and a duration of this size still sum within 64 bits.
cdef int64_t TIME_LIMIT = (<int64_t>1) << 61


cdef inline uint64_t hash_bytes(const uint8_t* data, size_t size) noexcept nogil:
    cdef uint64_t state = size, word
    while size:
        word = 0
        if size >= 8:
            memcpy(&word, data, 8)
            data += 8
            size -= 8
        else:
            while size:
                size -= 1
                word = word << 8 | data[size]
        state = (state ^ word) * 0x9E3779B97F4A7C15ULL
        state ^= state >> 29
    return state


@cython.final
cdef class Keys:
    cdef Growable text
    cdef Growable offsets
    cdef int32_t* slots  # open addressing; holds number + 1
    cdef size_t mask
    cdef int32_t count

    def __cinit__(self):
        cdef int64_t zero = 0
        append(&self.offsets, &zero, 8)
        self.resize(1024)

    def __dealloc__(self):
        free(self.text.data)
        free(self.offsets.data)
        free(self.slots)

    def __len__(self):
        return self.count

    cdef int resize(self, size_t size) except -1 nogil:
        cdef int32_t* slots = <int32_t*>calloc(size, sizeof(int32_t))
        cdef const int64_t* offsets = <int64_t*>self.offsets.data
        cdef size_t slot
        cdef int32_t key
        if slots == NULL:
            with gil:
                raise MemoryError
        for key in range(self.count):
            slot = hash_bytes(self.text.data + offsets[key], offsets[key + 1] - offsets[key])
            while slots[slot & (size - 1)]:
                slot += 1
            slots[slot & (size - 1)] = key + 1
        free(self.slots)
        self.slots, self.mask = slots, size - 1
        return 0

    cdef int32_t number(self, const uint8_t* data, size_t size) except -1 nogil:
        cdef const int64_t* offsets = <int64_t*>self.offsets.data
        cdef size_t slot = hash_bytes(data, size) & self.mask
        cdef int32_t key
        cdef int64_t end
        while self.slots[slot]:
            key = self.slots[slot] - 1
            if <size_t>(offsets[key + 1] - offsets[key]) == size:
                if memcmp(self.text.data + offsets[key], data, size) == 0:
                    return key
            slot = (slot + 1) & self.mask
        append(&self.text, data, size)
        end = self.text.size
        append(&self.offsets, &end, 8)
        self.count += 1
        self.slots[slot] = self.count
        if <size_t>self.count * 2 > self.mask:
            self.resize(4 * (self.mask + 1))
        return self.count - 1

    cdef inline bint begins(self, int32_t key, Growable* start) noexcept nogil:
        """Whether a key that is at least as long as `start` begins with it."""
        cdef int64_t offset = (<int64_t*>self.offsets.data)[key]
        return memcmp(self.text.data + offset, start.data, start.size) == 0

    def absorb(self, Keys other, int32_t[::1] kinds, int32_t first):
        if other is self:
            raise ValueError("cannot absorb itself")
        cdef int32_t[::1] renumbered = np.empty(other.count, np.int32)
        cdef const int64_t* offsets = <int64_t*>other.offsets.data
        cdef Py_ssize_t i
        with nogil:
            for i in range(other.count):
                renumbered[i] = first + self.number(
                    other.text.data + offsets[i], offsets[i + 1] - offsets[i]
                )
            for i in range(kinds.shape[0]):
                kinds[i] = renumbered[kinds[i]] if 0 <= kinds[i] < other.count else -1

    def messages(self):
        offsets = np.frombuffer(contents(&self.offsets), np.int64)
        return contents(&self.text), offsets[:self.count], np.diff(offsets)


@cython.final
cdef class StatUses:
    cdef int8_t[DIRECT_IDS] direct
    cdef const int64_t[::1] ids
    cdef const int8_t[::1] uses
    cdef int occurrences_column

    def __init__(self, uses, int occurrences_column):
        columns = [use for use in uses.values() if use != C_DESCRIBES] + [occurrences_column]
        if not 0 <= min(columns) <= max(columns) < MOST_COLUMNS:
            raise ValueError("no such column")
        self.occurrences_column = occurrences_column
        self.ids = np.array(sorted(uses), np.int64)
        self.uses = np.array([uses[id] for id in sorted(uses)], np.int8)
        memset(self.direct, IGNORED, DIRECT_IDS)
        for id, use in uses.items():
            if 0 <= id < DIRECT_IDS:
                self.direct[<int>id] = use

    cdef inline int of(self, uint64_t id) noexcept nogil:
        if id < DIRECT_IDS:
            return self.direct[id]
        cdef Py_ssize_t low = 0, high = self.ids.shape[0], middle
        while low < high:
            middle = (low + high) >> 1
            if self.ids[middle] == <int64_t>id:
                return self.uses[middle]
            if self.ids[middle] < <int64_t>id:
                low = middle + 1
            else:
                high = middle
        return IGNORED


def survey(const uint8_t[::1] window):
    cdef const uint8_t* base = &window[0]
    cdef const uint8_t* end = base + window.shape[0]
    cdef const uint8_t* at = base
    cdef const uint8_t* after
    cdef Growable others = Growable(NULL, 0, 0)
    cdef Field field
    cdef Py_ssize_t count = 0
    try:
        with nogil:
            while at < end:
                after = read_field(at, end, &field)
                if after == NULL:
                    break
                if field.number == LINE_EVENT and field.wire == DELIMITED:
                    count += 1
                else:
                    append(&others, at, after - at)
                at = after
        return at - base, count, contents(&others)
    finally:
        free(others.data)


cdef struct Event:
    uint64_t metadata_id
    int64_t offset
    int64_t duration
    uint32_t seen  # a bit for each of `values` that is set
    int stat_count
    int[MOST_COLUMNS] columns  # those bits, as a list
    int64_t[MOST_COLUMNS] values


cdef inline void set_stat(Event* event, int column, uint64_t value) noexcept nogil:
    if not event.seen >> column & 1:
        event.seen |= 1U << column
        event.columns[event.stat_count] = column
        event.stat_count += 1
    event.values[column] = <int64_t>value


cdef inline int read_stat(
    const uint8_t* at, const uint8_t* end, StatUses uses, Event* event
) noexcept nogil:
    """Returns the stat's use, or MALFORMED. An integer's value goes into the event."""
    cdef Field field
    cdef uint64_t value = 0
    cdef bint is_integer = False
    cdef int use = uses.direct[0]
    # Nearly every stat is a one-byte id and then its value, which is worth a short cut.
    if end - at > 2 and at[0] == STAT_ID << 3 and at[1] < 0x80:
        use = uses.direct[at[1]]
        if use < 0:
            return use
        if at[2] == STAT_INT64 << 3 or at[2] == STAT_UINT64 << 3:
            is_integer = read_varint(at + 3, end, &value) == end
            if is_integer:
                at = end
    while at < end:
        at = read_field(at, end, &field)
        if at == NULL:
            return MALFORMED
        if field.number == STAT_ID:
            use = uses.of(field.value)
            if use < 0:
                return use
        elif field.number == STAT_INT64 or field.number == STAT_UINT64:
            value, is_integer = field.value, field.wire == VARINT
    if use >= 0 and is_integer:
        set_stat(event, use, value)
    return use


cdef inline int read_event(
    const uint8_t* at, const uint8_t* end, StatUses uses, Event* event, Growable* key
) except -1 nogil:
    """Returns whether the event is well formed. Adds the stats that describe it to `key`."""
    cdef const uint8_t* after
    cdef const uint8_t* describing = at  # neighbours are copied together, from here to `at`
    cdef Field field
    cdef int use
    event.metadata_id = event.offset = event.duration = event.seen = event.stat_count = 0
    while at < end:
        if at[0] == STAT_TAG and end - at > 1 and at[1] < min(end - at - 1, 0x80):
            field.number, field.wire, field.value = EVENT_STAT, DELIMITED, at[1]
            after = at + 2 + at[1]
        else:
            after = read_field(at, end, &field)
            if after == NULL:
                return False
        use = IGNORED
        if field.wire == DELIMITED and field.number == EVENT_STAT:
            use = read_stat(after - field.value, after, uses, event)
            if use == MALFORMED:
                return False
        elif field.wire == VARINT:
            if field.number == EVENT_METADATA_ID:
                event.metadata_id = field.value
            elif field.number == EVENT_OFFSET:
                event.offset = <int64_t>field.value
            elif field.number == EVENT_DURATION:
                event.duration = <int64_t>field.value
            elif field.number == EVENT_OCCURRENCES:
                set_stat(event, uses.occurrences_column, field.value)
        if use != C_DESCRIBES:
            if describing < at:
                append(key, describing, at - describing)
            describing = after
        at = after
    if describing < at:
        append(key, describing, at - describing)
    return True


cdef inline int32_t kind_of(Keys keys, uint64_t metadata_id, Growable* key) except -1 nogil:
    """Completes the key into an XEvent whose field 1 is the metadata id, and numbers it."""
    cdef uint8_t[11] field
    cdef size_t size = 1
    field[0] = EVENT_METADATA_ID << 3
    while metadata_id >= 0x80:
        field[size] = (metadata_id & 0x7F) | 0x80
        metadata_id >>= 7
        size += 1
    field[size] = <uint8_t>metadata_id
    append(key, field, size + 1)
    return keys.number(key.data, key.size)


cdef struct Latest:
    int32_t kind
    uint32_t key_size  # before the metadata id was added


cdef inline int32_t kind_by_latest(
    Keys keys, uint64_t metadata_id, Growable* key, Latest* by_id
) except -1 nogil:
    """An event is nearly always of the kind that its metadata id last had, which spares a hash."""
    if metadata_id >= DIRECT_IDS:
        return kind_of(keys, metadata_id, key)
    cdef Latest* latest = &by_id[metadata_id]
    if latest.key_size != key.size or (key.size and not keys.begins(latest.kind, key)):
        latest.key_size = <uint32_t>key.size
        latest.kind = kind_of(keys, metadata_id, key)
    return latest.kind


def scan(
    const uint8_t[::1] window,
    int64_t file_offset,
    int64_t base_ps,
    int32_t first_row,
    StatUses uses not None,
    int64_t[::1] start,
    int64_t[::1] duration,
    int32_t[::1] kind,
    int64_t[::1] locator,
):
    cdef Py_ssize_t count = start.shape[0], row = 0, negative = 0
    if not count == duration.shape[0] == kind.shape[0] == locator.shape[0]:
        raise ValueError("columns differ in length")
    if not -TIME_LIMIT <= base_ps <= TIME_LIMIT:
        raise ValueError("the line starts too far from the origin")
    cdef Keys keys = Keys()
    cdef const uint8_t* base = &window[0]
    cdef const uint8_t* end = base + window.shape[0]
    cdef const uint8_t* at = base
    cdef const uint8_t* payload
    cdef Field field
    cdef Event event
    cdef Growable key = Growable(NULL, 0, 0)
    cdef Growable[MOST_COLUMNS] stat_rows, stat_values
    cdef Latest[DIRECT_IDS] latest
    cdef int32_t run_row
    cdef int column, place
    memset(stat_rows, 0, sizeof(stat_rows))
    memset(stat_values, 0, sizeof(stat_values))
    memset(latest, -1, sizeof(latest))
    try:
        with nogil:
            while at < end and row < count:
                at = read_field(at, end, &field)
                if at == NULL:
                    break
                if field.number != LINE_EVENT or field.wire != DELIMITED:
                    continue
                payload = at - field.value
                key.size = 0
                if (
                    not read_event(payload, at, uses, &event, &key)
                    or not -TIME_LIMIT < event.offset < TIME_LIMIT
                    or event.duration >= TIME_LIMIT
                ):
                    kind[row] = -1
                    row += 1
                    continue
                kind[row] = kind_by_latest(keys, event.metadata_id, &key, latest)
                negative += event.duration < 0
                start[row] = base_ps + event.offset
                duration[row] = max(event.duration, 0)
                locator[row] = <int64_t>(
                    field.value << C_OFFSET_BITS | <uint64_t>(file_offset + (payload - base))
                )
                run_row = first_row + <int32_t>row
                for place in range(event.stat_count):
                    column = event.columns[place]
                    append(&stat_rows[column], &run_row, 4)
                    append(&stat_values[column], &event.values[column], 8)
                row += 1
            while row < count:  # the file changed since it was surveyed
                kind[row] = -1
                row += 1
        stats = {}
        for column in range(MOST_COLUMNS):
            if stat_rows[column].size:
                stats[column] = (
                    np.frombuffer(contents(&stat_rows[column]), np.int32),
                    np.frombuffer(contents(&stat_values[column]), np.int64),
                )
        return keys, stats, negative
    finally:
        free(key.data)
        for column in range(MOST_COLUMNS):
            free(stat_rows[column].data)
            free(stat_values[column].data)
