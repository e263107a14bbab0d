# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""The events of an XLine, straight from the wire into columns. See the stub for each contract."""

import numpy as np

cimport cython
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memcpy, memset

from .caches cimport fetch_ahead
from .digests cimport digest_of
from .growable cimport Growable, append, contents
from .id_tables cimport check_bounds, place_of
from .wire_format cimport DELIMITED, VARINT, Field, read_field, read_long_varint, read_varint

cdef enum:
    LINE_ID = 1
    LINE_NAME = 2
    LINE_TIMESTAMP = 3
    LINE_EVENT = 4
    LINE_DISPLAY_NAME = 11
    EVENT_METADATA_ID = 1
    EVENT_OFFSET = 2
    EVENT_DURATION = 3
    EVENT_STAT = 4
    EVENT_OCCURRENCES = 5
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
    TABLE_BYTES = 4  # a tail opens with the number of the table that names its stats
    PATTERNS = 4096  # a power of two
    PATTERN_WORDS = 24
    PATTERN_BYTES = 8 * PATTERN_WORDS
    PATTERN_VALUES = 8
    SLACK = 10  # the longest varint

DESCRIBES = C_DESCRIBES
OFFSET_BITS = C_OFFSET_BITS

# 26 days. A line's base, an offset and a duration of this size still sum within 64 bits.
cdef int64_t TIME_LIMIT = (<int64_t>1) << 61


@cython.final
cdef class Keys:
    cdef Growable text
    cdef Growable offsets
    cdef int32_t* slots  # open addressing; holds number + 1
    cdef size_t mask
    cdef int32_t count

    def __cinit__(self, keys=()):
        cdef int64_t zero = 0
        cdef bytes key
        append(&self.offsets, &zero, 8)
        self.resize(64)
        for key in keys:
            self.number(key, len(key))

    def __dealloc__(self):
        free(self.text.data)
        free(self.offsets.data)
        free(self.slots)

    cdef int resize(self, size_t size) except -1 nogil:
        cdef int32_t* slots = <int32_t*>calloc(size, sizeof(int32_t))
        cdef const int64_t* offsets = <int64_t*>self.offsets.data
        cdef size_t slot
        cdef int32_t key
        if slots == NULL:
            with gil:
                raise MemoryError
        for key in range(self.count):
            slot = digest_of(self.text.data + offsets[key], offsets[key + 1] - offsets[key])
            while slots[slot & (size - 1)]:
                slot += 1
            slots[slot & (size - 1)] = key + 1
        free(self.slots)
        self.slots, self.mask = slots, size - 1
        return 0

    cdef inline size_t slot_of(self, const uint8_t* data, size_t size) noexcept nogil:
        cdef const int64_t* offsets = <int64_t*>self.offsets.data
        cdef size_t slot = digest_of(data, size) & self.mask
        cdef int32_t key
        while self.slots[slot]:
            key = self.slots[slot] - 1
            if <size_t>(offsets[key + 1] - offsets[key]) == size:
                if not size or memcmp(self.text.data + offsets[key], data, size) == 0:
                    break
            slot = (slot + 1) & self.mask
        return slot

    def places(self, const uint8_t[::1] data, const int64_t[::1] offsets):
        found = np.empty(offsets.shape[0] - 1, np.int64)
        cdef int64_t[::1] places = found
        cdef Py_ssize_t i, size
        for i in range(places.shape[0]):
            if not 0 <= offsets[i] <= offsets[i + 1] <= data.shape[0]:
                raise ValueError("the offsets lie outside the data")
            size = offsets[i + 1] - offsets[i]
            places[i] = self.slots[self.slot_of(&data[0] + offsets[i], size)] - 1
        return found

    cdef int32_t number(self, const uint8_t* data, size_t size) except -1 nogil:
        cdef size_t slot = self.slot_of(data, size)
        cdef int64_t end
        if self.slots[slot]:
            return self.slots[slot] - 1
        append(&self.text, data, size)
        end = self.text.size
        append(&self.offsets, &end, 8)
        self.count += 1
        self.slots[slot] = self.count
        if <size_t>self.count * 2 > self.mask:
            self.resize(4 * (self.mask + 1))
        return self.count - 1


cdef struct Entry:  # a metadata id of one plane
    int32_t row  # plus 1; 0 if the plane does not describe it
    int32_t first_tail
    int32_t first_kind  # plus 1; 0 if no event has had it yet


cdef struct Kind:
    int64_t id
    int32_t entry
    int32_t tail


@cython.final
cdef class Kinds:
    cdef Keys tails, far_ids, pairs
    # Most metadata ids are small and always have the same tail, so they need no hashing.
    cdef const int64_t[::1] bounds
    cdef Growable entries, kinds, kind_of_pair
    cdef Py_ssize_t plane_count, direct_count

    def __cinit__(self, const int64_t[::1] bounds):
        self.tails, self.far_ids, self.pairs, self.bounds = Keys(), Keys(), Keys(), bounds
        self.plane_count = check_bounds(bounds, 1 << 29)
        self.direct_count = self.first_direct(self.plane_count)
        self.entries.size = self.entries.capacity = self.direct_count * sizeof(Entry)
        self.entries.data = <uint8_t*>calloc(self.direct_count + 1, sizeof(Entry))
        if self.entries.data == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.entries.data)
        free(self.kinds.data)
        free(self.kind_of_pair.data)

    cdef inline int64_t first_direct(self, Py_ssize_t plane) noexcept nogil:
        return 2 * self.bounds[plane] + 8 * plane

    cdef inline int32_t entry(self, int32_t plane, uint64_t id) except -1 nogil:
        cdef int64_t first = self.first_direct(plane)
        if id < <uint64_t>(self.first_direct(plane + 1) - first):
            return first + id
        cdef uint64_t[2] pair = [plane, id]
        cdef int32_t place = self.direct_count + self.far_ids.number(<uint8_t*>pair, sizeof(pair))
        cdef Entry unknown = Entry(0, 0, 0)
        if place * sizeof(Entry) == self.entries.size:
            append(&self.entries, &unknown, sizeof(Entry))
        return place

    cdef int32_t add(self, Kind kind) except -1 nogil:
        append(&self.kinds, &kind, sizeof(Kind))
        return self.kinds.size // sizeof(Kind) - 1

    cdef inline int32_t number(self, int32_t plane, int64_t id, int32_t tail) except -1 nogil:
        cdef int32_t[2] pair = [self.entry(plane, id), tail]
        cdef Entry* entry = <Entry*>self.entries.data + pair[0]
        if not entry.first_kind:
            entry.first_tail, entry.first_kind = tail, self.add(Kind(id, pair[0], tail)) + 1
        if entry.first_tail == tail:
            return entry.first_kind - 1
        cdef int32_t kind, place = self.pairs.number(<uint8_t*>pair, sizeof(pair))
        if 4 * <size_t>place == self.kind_of_pair.size:
            kind = self.add(Kind(id, pair[0], tail))
            append(&self.kind_of_pair, &kind, 4)
        return (<int32_t*>self.kind_of_pair.data)[place]

    def absorb(self, Keys tails not None, const int64_t[::1] ids, int32_t[::1] kinds, stretches):
        if ids.shape[0] != kinds.shape[0]:
            raise ValueError("columns differ in length")
        cdef int32_t[::1] own = np.empty(tails.count, np.int32)
        cdef const int64_t* offsets = <int64_t*>tails.offsets.data
        cdef Py_ssize_t i, part, count, first = 0
        cdef int32_t plane
        cdef const int64_t[:, ::1] parts = np.array(stretches, np.int64).reshape(-1, 2)
        with nogil:
            for i in range(tails.count):
                own[i] = self.tails.number(tails.text.data + offsets[i], offsets[i + 1] - offsets[i])
            for part in range(parts.shape[0]):
                plane, count = parts[part, 0], parts[part, 1]
                if not (0 <= plane < self.plane_count and 0 <= count <= kinds.shape[0] - first):
                    raise ValueError("no such plane or rows")
                for i in range(first, first + count):
                    if 0 <= kinds[i] < tails.count:
                        kinds[i] = self.number(plane, ids[i], own[kinds[i]])
                    else:
                        kinds[i] = -1
                first += count

    def listed(self, const int64_t[::1] keys):
        if keys.shape[0] != self.bounds[self.plane_count]:
            raise ValueError("columns differ in length")
        found = np.empty((3, self.kinds.size // sizeof(Kind)), np.int64)
        cdef int64_t[:, ::1] out = found
        cdef const Kind* kinds = <Kind*>self.kinds.data
        cdef Py_ssize_t plane, row, place
        with nogil:
            for plane in range(self.plane_count):
                for row in range(self.bounds[plane], self.bounds[plane + 1]):
                    place = self.entry(plane, keys[row])
                    (<Entry*>self.entries.data)[place].row = row + 1
            for row in range(out.shape[1]):
                out[0, row], out[2, row] = kinds[row].id, kinds[row].tail
                out[1, row] = (<Entry*>self.entries.data)[kinds[row].entry].row - 1
        return found

    def messages(self):
        offsets = np.frombuffer(contents(&self.tails.offsets), np.int64)
        tables = np.zeros(self.tails.count, np.int32)
        cdef int32_t[::1] out = tables
        cdef const int64_t* starts = <int64_t*>self.tails.offsets.data
        cdef Py_ssize_t i
        for i in range(self.tails.count):
            if starts[i + 1] - starts[i] >= TABLE_BYTES:
                memcpy(&out[i], self.tails.text.data + starts[i], TABLE_BYTES)
        spans = offsets[: self.tails.count] + TABLE_BYTES, np.diff(offsets) - TABLE_BYTES
        return contents(&self.tails.text), tables, *spans


def renumber(int32_t[::1] kinds, const int64_t[::1] numbers):
    cdef Py_ssize_t row, left = 0
    with nogil:
        for row in range(kinds.shape[0]):
            if 0 <= kinds[row] < numbers.shape[0]:
                kinds[row] = <int32_t>numbers[kinds[row]]
            else:
                kinds[row] = -1
                left += 1
    return left


cdef struct Uses:  # of one table
    int8_t[DIRECT_IDS] direct
    const int64_t* ids
    const int8_t* uses
    Py_ssize_t count
    int occurrences_column


@cython.final
cdef class StatUses:
    cdef const int64_t[::1] bounds, ids
    cdef const int8_t[::1] uses
    cdef Py_ssize_t table_count
    cdef int occurrences_column

    def __cinit__(self, bounds, ids, uses, int occurrences_column):
        self.bounds, self.ids, self.uses = bounds, ids, uses
        self.table_count = check_bounds(self.bounds, min(len(ids), len(uses)))
        self.occurrences_column = occurrences_column
        columns = np.append(uses[uses != C_DESCRIBES], occurrences_column)
        if not 0 <= columns.min() <= columns.max() < MOST_COLUMNS:
            raise ValueError("no such column")

    cdef int choose(self, Py_ssize_t table, Uses* out) except -1:
        if not 0 <= table < self.table_count:
            raise ValueError("no such table")
        cdef Py_ssize_t i, first = self.bounds[table]
        out.ids, out.uses = &self.ids[0] + first, &self.uses[0] + first
        out.count, out.occurrences_column = self.bounds[table + 1] - first, self.occurrences_column
        memset(out.direct, IGNORED, DIRECT_IDS)
        for i in range(out.count):
            if 0 <= out.ids[i] < DIRECT_IDS:
                out.direct[out.ids[i]] = out.uses[i]
        return 0


cdef inline int use_of(Uses* uses, uint64_t id) noexcept nogil:
    if id < DIRECT_IDS:
        return uses.direct[id]
    cdef Py_ssize_t place = place_of(uses.ids, uses.count, <int64_t>id)
    return uses.uses[place] if place >= 0 else IGNORED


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
                fetch_ahead(at, after - at, end)
                at = after
        return at - base, count, contents(&others)
    finally:
        free(others.data)


def line_header(bytes fields not None):
    cdef const uint8_t* at = fields
    cdef const uint8_t* end = at + len(fields)
    cdef Field field
    cdef int64_t id = 0, timestamp = 0
    name = label = b""
    while at < end:
        at = read_field(at, end, &field)
        if at == NULL:
            break
        if field.number == LINE_ID:
            id = 0 if field.wire == DELIMITED else field.value
        elif field.number == LINE_TIMESTAMP:
            timestamp = 0 if field.wire == DELIMITED else field.value
        elif field.number == LINE_NAME or field.number == LINE_DISPLAY_NAME:
            text = (at - field.value)[: field.value] if field.wire == DELIMITED else b""
            name, label = (text, label) if field.number == LINE_NAME else (name, text)
    return id, timestamp, label or name


cdef struct Event:
    uint64_t metadata_id
    int64_t offset
    int64_t duration
    uint32_t seen  # a bit for each of `values` that is set
    int stat_count
    int[MOST_COLUMNS] columns  # those bits, as a list
    int64_t[MOST_COLUMNS] values
    # What follows the times, and what `read_tail` learns about it for a Pattern.
    const uint8_t* tail
    bint is_regular
    const uint8_t* places[MOST_COLUMNS]  # of `values`
    uint8_t[PATTERN_BYTES] mask


# Events of one metadata id, and often all of a line, have tails that differ only in the digits of
# some integers. Comparing with an earlier one under a mask is far quicker than decoding every stat.
cdef struct Pattern:
    int32_t key
    int16_t size  # of the tail; -1 matches none
    int16_t value_count
    uint8_t[PATTERN_VALUES] columns
    uint8_t[PATTERN_VALUES] places
    uint64_t words[PATTERN_WORDS][2]  # a mask, and the tail's bits under it


cdef inline void keep_bits(
    Event* event, const uint8_t* first, const uint8_t* end, uint8_t bits
) noexcept nogil:
    """The other bits of these bytes may change without changing what the event is."""
    if event.is_regular:
        memset(event.mask + (first - event.tail), bits, end - first)


cdef inline void set_stat(
    Event* event, int column, uint64_t value, const uint8_t* field, const uint8_t* end
) noexcept nogil:
    if not event.seen >> column & 1:
        event.seen |= 1U << column
        event.columns[event.stat_count] = column
        event.stat_count += 1
    event.values[column] = <int64_t>value
    event.places[column] = field + 1
    event.is_regular = event.is_regular and field[0] < 0x80
    keep_bits(event, field + 1, end, 0x80)


cdef inline int read_stat(
    const uint8_t* at, const uint8_t* end, Uses* uses, Event* event
) noexcept nogil:
    """Returns the stat's use, or MALFORMED. An integer's value goes into the event."""
    cdef Field field
    cdef uint64_t value = 0
    cdef const uint8_t* before
    cdef const uint8_t* integer = NULL
    cdef const uint8_t* after_integer = NULL
    cdef int use = uses.direct[0]
    while at < end:
        before = at
        at = read_field(at, end, &field)
        if at == NULL:
            return MALFORMED
        if field.number == STAT_ID:
            use = use_of(uses, field.value)
            if use == IGNORED:
                keep_bits(event, at, end, 0)
            if use < 0:
                return use
        elif field.number == STAT_INT64 or field.number == STAT_UINT64:
            value, after_integer = field.value, at
            integer = before if field.wire == VARINT else NULL
    if use >= 0 and integer != NULL:
        set_stat(event, use, value, integer, after_integer)
    return use


cdef inline bint read_head(
    const uint8_t* at, const uint8_t* end, const uint8_t* readable_end, Event* event
) noexcept nogil:
    """Reads the metadata id and the times, where they come first and in order, as is usual."""
    event.metadata_id = event.offset = event.duration = 0
    if at < end and at[0] == EVENT_METADATA_ID << 3:
        at = read_varint(at + 1, end, &event.metadata_id)
    if at != NULL and at < end and at[0] == EVENT_OFFSET << 3:
        at = read_long_varint(at + 1, readable_end, <uint64_t*>&event.offset)
    if at != NULL and at < end and at[0] == EVENT_DURATION << 3:
        at = read_long_varint(at + 1, readable_end, <uint64_t*>&event.duration)
    event.tail = at
    return at != NULL and at <= end


cdef int read_tail(const uint8_t* end, Uses* uses, Event* event, Growable* key) except -1 nogil:
    """Returns whether the event is well formed. Puts the stats that describe it in `key`."""
    cdef const uint8_t* at = event.tail
    cdef const uint8_t* after
    cdef Field field
    cdef int use
    key.size, event.seen, event.stat_count = TABLE_BYTES, 0, 0
    event.is_regular = end - at <= PATTERN_BYTES
    memset(event.mask, 0, PATTERN_BYTES)
    keep_bits(event, at, end, 0xFF)
    while at < end:
        after = read_field(at, end, &field)
        if after == NULL:
            return False
        if field.wire == DELIMITED and field.number == EVENT_STAT:
            use = read_stat(after - field.value, after, uses, event)
            if use == MALFORMED:
                return False
            if use == C_DESCRIBES:
                append(key, at, after - at)
        elif field.wire == VARINT and field.number == EVENT_OCCURRENCES:
            set_stat(event, uses.occurrences_column, field.value, at, after)
        elif field.wire == VARINT:
            event.is_regular = False
            if field.number == EVENT_METADATA_ID:
                event.metadata_id = field.value
            elif field.number == EVENT_OFFSET:
                event.offset = <int64_t>field.value
            elif field.number == EVENT_DURATION:
                event.duration = <int64_t>field.value
        at = after
    return True


cdef void learn(Pattern* pattern, Event* event, size_t size, int32_t key) noexcept nogil:
    cdef uint64_t[PATTERN_WORDS] words
    cdef size_t word
    cdef int i
    pattern.size = -1
    if not event.is_regular or event.stat_count > PATTERN_VALUES:
        return
    pattern.key = key
    pattern.size, pattern.value_count = <int16_t>size, <int16_t>event.stat_count
    for i in range(event.stat_count):
        pattern.columns[i] = <uint8_t>event.columns[i]
        pattern.places[i] = <uint8_t>(event.places[event.columns[i]] - event.tail)
    memset(words, 0, PATTERN_BYTES)
    memcpy(words, event.tail, size)
    for word in range((size + 7) >> 3):
        memcpy(&pattern.words[word][0], event.mask + 8 * word, 8)
        pattern.words[word][1] = words[word] & pattern.words[word][0]


cdef inline bint read_by_pattern(Pattern* pattern, const uint8_t* end, Event* event) noexcept nogil:
    """Whether it fits. `SLACK` bytes after `end` must be readable."""
    cdef uint64_t bits = 0, differences = 0
    cdef int i
    if pattern == NULL or pattern.size != end - event.tail:
        return False
    for i in range((pattern.size + 7) >> 3):
        memcpy(&bits, event.tail + 8 * i, 8)
        differences |= (bits & pattern.words[i][0]) ^ pattern.words[i][1]
    if differences:
        return False
    event.stat_count = pattern.value_count
    for i in range(pattern.value_count):
        event.columns[i] = pattern.columns[i]
        read_long_varint(event.tail + pattern.places[i], end + SLACK, &bits)
        event.values[pattern.columns[i]] = <int64_t>bits
    return True


@cython.final
cdef class StatColumns:
    """Each has room for every event of the chunk, and is made when its first value comes."""

    cdef dict arrays
    cdef Py_ssize_t capacity
    cdef Py_ssize_t[MOST_COLUMNS] counts
    cdef int32_t* rows[MOST_COLUMNS]
    cdef int64_t* values[MOST_COLUMNS]

    def __cinit__(self, Py_ssize_t capacity):
        self.arrays, self.capacity = {}, capacity

    cdef int make(self, int column) except -1 with gil:
        pair = np.empty(self.capacity, np.int32), np.empty(self.capacity, np.int64)
        cdef int32_t[::1] rows = pair[0]
        cdef int64_t[::1] values = pair[1]
        self.arrays[column], self.rows[column], self.values[column] = pair, &rows[0], &values[0]
        return 0

    cdef inline int add(self, Event* event, int32_t row) except -1 nogil:
        cdef int i, column
        for i in range(event.stat_count):
            column = event.columns[i]
            if not self.counts[column]:
                self.make(column)
            self.rows[column][self.counts[column]] = row
            self.values[column][self.counts[column]] = event.values[column]
            self.counts[column] += 1
        return 0

    cdef dict filled(self):
        return {
            column: (rows[: self.counts[column]], values[: self.counts[column]])
            for column, (rows, values) in sorted(self.arrays.items())
        }


cdef inline bint is_in_range(Event* event) noexcept nogil:
    return -TIME_LIMIT < event.offset < TIME_LIMIT and event.duration < TIME_LIMIT


cdef struct Patterns:
    Pattern* by_id[PATTERNS]
    Pattern* by_size[PATTERN_BYTES + 1]
    size_t count


def scan(
    chunks,
    int32_t first_row,
    StatUses stat_uses not None,
    int64_t[::1] start,
    int64_t[::1] duration,
    int32_t[::1] kind,
    int64_t[::1] locator,
):
    cdef Py_ssize_t total = start.shape[0], row = 0, negative = 0, count, end_row
    if not total == duration.shape[0] == kind.shape[0] == locator.shape[0]:
        raise ValueError("columns differ in length")
    cdef Keys keys = Keys()
    cdef const uint8_t[::1] window
    cdef int64_t file_offset, base_ps
    cdef int32_t table, last_table = -1
    cdef const uint8_t* end
    cdef const uint8_t* at
    cdef const uint8_t* payload
    cdef Field field
    cdef Event event
    cdef Uses uses
    cdef Growable key = Growable(NULL, 0, 0)
    cdef StatColumns stats = StatColumns(total)
    cdef Patterns known
    cdef Pattern** slot
    cdef Pattern** recent
    metadata_ids = np.empty(total, np.int64)
    cdef int64_t[::1] ids = metadata_ids
    cdef Pattern* patterns = <Pattern*>malloc((min(total, PATTERNS) + 1) * sizeof(Pattern))
    if patterns == NULL:
        raise MemoryError
    kind[:] = -1  # which stays where the file has changed since it was surveyed
    try:
        for window, file_offset, count, base_ps, table in chunks:
            if not 0 <= count <= total - row:
                raise ValueError("the columns are too short")
            if not -TIME_LIMIT <= base_ps <= TIME_LIMIT:
                raise ValueError("the line starts too far from the origin")
            if table != last_table or table < 0:
                stat_uses.choose(table, &uses)
                key.size, last_table = 0, table
                append(&key, &table, TABLE_BYTES)
                memset(&known, 0, sizeof(known))
            at, end, end_row = &window[0], &window[0] + window.shape[0], row + count
            with nogil:
                while at < end and row < end_row:
                    at = read_field(at, end, &field)
                    if at == NULL:
                        break
                    if field.number != LINE_EVENT or field.wire != DELIMITED:
                        continue
                    payload = at - field.value
                    if read_head(payload, at, end, &event):
                        slot = &known.by_id[event.metadata_id & (PATTERNS - 1)]
                        recent = &known.by_size[min(at - event.tail, PATTERN_BYTES)]
                        if end - at >= SLACK and read_by_pattern(slot[0], at, &event):
                            kind[row] = slot[0].key
                        elif end - at >= SLACK and read_by_pattern(recent[0], at, &event):
                            kind[row] = recent[0].key
                        elif read_tail(at, &uses, &event, &key):
                            kind[row] = keys.number(key.data, key.size)
                            if slot[0] == NULL:
                                slot[0] = patterns + known.count
                                known.count += 1
                            learn(slot[0], &event, at - event.tail, kind[row])
                            recent[0] = slot[0]
                        if not is_in_range(&event):
                            kind[row] = -1
                    if kind[row] >= 0:
                        ids[row] = <int64_t>event.metadata_id
                        negative += event.duration < 0
                        start[row] = base_ps + event.offset
                        duration[row] = max(event.duration, 0)
                        locator[row] = <int64_t>(
                            field.value << C_OFFSET_BITS
                            | <uint64_t>(file_offset + (payload - &window[0]))
                        )
                        stats.add(&event, first_row + <int32_t>row)
                    row += 1
            row = end_row
        return keys, metadata_ids, stats.filled(), negative
    finally:
        free(key.data)
        free(patterns)
