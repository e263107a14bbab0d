# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""What an xtable says of each kind of event, into columns. See the stub for each contract."""

import numpy as np

cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ._window cimport Window
from .digests cimport digest_of, folded, scrambled, word_at
from .entries cimport Span, digest_less_id, payload, value_of
from .growable cimport Growable, append, contents
from .id_tables cimport check_bounds, place_of
from .wire_format cimport DELIMITED, Field, lowest_set_bit, read_field, read_long_varint

cdef enum:  # the fields of an XStat
    STAT_ID = 1
    DOUBLE, UINT64, INT64, STRING, BYTES, REFERENCE

cdef enum:
    METADATA_NAME = 2
    METADATA_DISPLAY_NAME = 4
    METADATA_STAT = 5
    EVENT_STAT = 4

cdef enum:
    C_TEXT, C_BINARY, C_INTEGER, C_COST, C_FLOAT, C_ACCESSES

cdef enum:
    NAME_COLUMN = 0
    LONG_NAME_COLUMN = 1
    MOST_COLUMNS = 64
    MEMORIES = 3
    SHORT_IDS = 128  # these take one byte
    C_KNOWN = 1
    C_UNSPELLED = 2

TEXT, BINARY, INTEGER, COST, FLOAT, ACCESSES = range(6)
KNOWN, UNSPELLED = C_KNOWN, C_UNSPELLED

cdef struct Value:
    int type  # the number of the stat's field; for a column of numbers, unused
    uint64_t bits
    Span text
    Span stat

cdef struct Description:
    int32_t table
    int8_t[SHORT_IDS] column_of_id  # in that table
    Span message
    uint64_t present  # a bit for each of `values` that is set
    Value[MOST_COLUMNS] values


cdef inline void set_name(Description* out, int column, Span text) noexcept nogil:
    out.present |= 1ULL << column
    out.values[column].type, out.values[column].text = STRING, text


cdef inline bint is_ascii(Span text) noexcept nogil:
    cdef uint64_t seen = 0
    cdef size_t at
    for at in range(text.size >> 3):
        seen |= word_at(text.at + 8 * at)
    for at in range(text.size & ~<size_t>7, text.size):
        seen |= text.at[at]
    return not seen & 0x8080808080808080ULL


cdef int check_tables(
    const int64_t[::1] starts,
    const int64_t[::1] lengths,
    const int32_t[::1] tables,
    Py_ssize_t table_count,
) except -1 nogil:
    cdef Py_ssize_t row
    if not starts.shape[0] == lengths.shape[0] == tables.shape[0]:
        raise ValueError("columns differ in length")
    for row in range(starts.shape[0]):
        if not 0 <= tables[row] < table_count:
            raise ValueError("no such table")
    return 0


cdef inline int look_at(Window window, int64_t start, int64_t length, Span* out) except -1 nogil:
    """It is empty if the file has shrunk."""
    out.at = window.whole(start, length, window.size)
    out.size = length if out.at else 0
    return 0


def digest_tables(
    Window window not None,
    const int64_t[::1] starts,
    const int64_t[::1] lengths,
    const int32_t[::1] tables,
    uint64_t[::1] digests,
):
    cdef Py_ssize_t row
    cdef uint64_t key
    cdef Span value
    with nogil:
        check_tables(starts, lengths, tables, digests.shape[0])
        for row in range(starts.shape[0]):
            look_at(window, starts[row], lengths[row], &value)
            value = value_of(value, &key)
            digests[tables[row]] += digest_less_id(value, key)


@cython.final
cdef class Decoder:
    cdef const int64_t[::1] bounds, ids, offsets
    cdef const int8_t[::1] column_of_name
    cdef const uint8_t[::1] names, types

    def __cinit__(self, types, bounds, ids, column_of_name, offsets, names):
        self.types, self.ids, self.column_of_name = types, ids, column_of_name
        self.bounds, self.offsets, self.names = bounds, offsets, names
        cdef Py_ssize_t i, count = self.ids.shape[0], columns = self.types.shape[0]
        check_bounds(self.bounds, count)
        if not LONG_NAME_COLUMN < columns <= MOST_COLUMNS - 2 * MEMORIES:
            raise ValueError("too few or too many columns")
        if self.column_of_name.shape[0] != count or self.offsets.shape[0] != count + 1:
            raise ValueError("columns differ in length")
        for i in range(count):
            if self.column_of_name[i] >= columns:
                raise ValueError("no such column")
            if not 0 <= self.offsets[i] <= self.offsets[i + 1] <= self.names.shape[0]:
                raise ValueError("the offsets lie outside the data")

    cdef inline Py_ssize_t place(self, int32_t table, int64_t id) noexcept nogil:
        cdef int64_t first = self.bounds[table]
        cdef Py_ssize_t place = place_of(&self.ids[0] + first, self.bounds[table + 1] - first, id)
        return first + place if place >= 0 else -1

    cdef inline int column_of(self, int32_t table, int64_t id) noexcept nogil:
        cdef Py_ssize_t place = self.place(table, id)
        return self.column_of_name[place] if place >= 0 else -1

    cdef inline void choose(self, int32_t table, Description* out) noexcept nogil:
        cdef int id
        if table != out.table:
            out.table = table
            for id in range(SHORT_IDS):
                out.column_of_id[id] = self.column_of(table, id)

    cdef inline void read_stat(self, Span stat, Description* out) noexcept nogil:
        cdef const uint8_t* at = stat.at
        cdef const uint8_t* end = at + stat.size
        cdef Field field
        cdef int type = 0
        cdef uint64_t id = 0, bits = 0
        cdef const uint8_t* after = at
        if stat.size > 2 and at[0] == STAT_ID << 3 and at[1] < SHORT_IDS:
            id, at = at[1], at + 2
            if at[0] == INT64 << 3 or at[0] == UINT64 << 3:  # the usual cases, without a loop
                if read_long_varint(at + 1, out.message.at + out.message.size, &bits) == end:
                    type, at = at[0] >> 3, end
                else:
                    bits = 0
            elif at[0] == STRING << 3 | DELIMITED and end - at > 1 and at[1] == end - at - 2 < 0x80:
                type, bits, after, at = STRING, at[1], end, end
        while at < end:
            at = read_field(at, end, &field)
            if at == NULL:
                break
            if field.number == STAT_ID:
                id = 0 if field.wire == DELIMITED else field.value
            elif field.number <= REFERENCE and (
                (field.wire == DELIMITED) == (field.number == STRING or field.number == BYTES)
            ):
                type, bits, after = field.number, field.value, at
        cdef int column = out.column_of_id[id] if id < SHORT_IDS else self.column_of(out.table, id)
        if column < 0:
            return
        cdef Value* value = &out.values[column]
        cdef size_t size = bits if type == STRING or type == BYTES else 0
        value.type, value.bits, value.text.at, value.text.size = type, bits, after - size, size
        value.stat.at, value.stat.size = stat.at, stat.size
        out.present &= ~(1ULL << column)
        out.present |= <uint64_t>self.convert(value, self.types[column], out.table) << column

    cdef inline bint convert(self, Value* value, int type, int32_t table) noexcept nogil:
        """A value's type on the wire follows its text, so any stat may arrive as any type."""
        cdef Py_ssize_t place
        cdef double number
        if type == C_TEXT:
            if value.type == REFERENCE:
                place = self.place(table, <int64_t>value.bits)
                if place < 0:
                    return False
                value.text.at = &self.names[0] + self.offsets[place]
                value.text.size = self.offsets[place + 1] - self.offsets[place]
            if value.type == REFERENCE or not value.type:
                value.type = STRING
            return True
        if type == C_BINARY or type == C_ACCESSES:
            if value.type == BYTES:
                value.type = STRING
            return value.type == STRING
        if value.type == DOUBLE:
            memcpy(&number, &value.bits, 8)
            if type == C_FLOAT:
                return number == number
            if not -9223372036854775808.0 < number < 9223372036854775808.0:
                return False
            value.bits = <uint64_t><int64_t>number
            return True
        if value.type != UINT64 and value.type != INT64:
            return False
        if type == C_FLOAT:
            number = <double>value.bits if value.type == UINT64 else <double><int64_t>value.bits
            memcpy(&value.bits, &number, 8)
        return True

    cdef void read(self, bint is_entry, Description* out) noexcept nogil:
        cdef const uint8_t* at
        cdef const uint8_t* end
        cdef Field field
        cdef Span name = Span(out.message.at, 0), label = name
        cdef unsigned stat_field = METADATA_STAT if is_entry else EVENT_STAT
        out.present = 0
        at, end = out.message.at, out.message.at + out.message.size
        while at < end:
            at = read_field(at, end, &field)
            if at == NULL:
                break
            if field.number == stat_field:
                if field.wire == DELIMITED:
                    self.read_stat(payload(at, &field), out)
            elif field.number == METADATA_NAME:
                name = payload(at, &field)
            elif field.number == METADATA_DISPLAY_NAME:
                label = payload(at, &field)
        if is_entry:
            set_name(out, NAME_COLUMN, name)
        if is_entry and label.size:
            set_name(out, NAME_COLUMN, label)
            set_name(out, LONG_NAME_COLUMN, name)

    def measure(
        self,
        Window window not None,
        const int64_t[::1] starts,
        const int64_t[::1] lengths,
        const int32_t[::1] tables,
        bint are_entries,
        Py_ssize_t first_row,
        int64_t[:, ::1] facts,
        int32_t[:, ::1] sizes,
    ):
        cdef Py_ssize_t i, row, count = starts.shape[0]
        if facts.shape[0] != 3 or sizes.shape[0] != self.types.shape[0]:
            raise ValueError("columns are missing")
        if not 0 <= first_row <= min(facts.shape[1], sizes.shape[1]) - count:
            raise ValueError("the columns are too short")
        cdef Description found
        found.table = -1
        cdef Value* value
        cdef uint64_t digest, left
        cdef int column, type
        with nogil:
            check_tables(starts, lengths, tables, self.bounds.shape[0] - 1)
            for i in range(count):
                row = first_row + i
                self.choose(tables[i], &found)
                look_at(window, starts[i], lengths[i], &found.message)
                if are_entries:
                    found.message = value_of(found.message, <uint64_t*>&facts[0, row])
                self.read(are_entries, &found)
                left = found.present
                digest = scrambled(left)
                while left:
                    column = lowest_set_bit(left)
                    left &= left - 1
                    value, type = &found.values[column], self.types[column]
                    if type == C_INTEGER or type == C_COST or type == C_FLOAT:
                        digest = folded(digest, scrambled(value.bits))
                        continue
                    digest = folded(digest, digest_of(value.text.at, value.text.size))
                    if value.type != STRING:
                        digest = folded(folded(digest, value.type), scrambled(value.bits))
                    elif type != C_ACCESSES:
                        sizes[column, row] = <int32_t>(value.text.size & 0x7FFFFFFF)
                facts[1, row], facts[2, row] = found.present, scrambled(digest)

    def fill(
        self,
        Window window not None,
        const int64_t[::1] starts,
        const int64_t[::1] lengths,
        const int32_t[::1] tables,
        bint are_entries,
        const int64_t[::1] rows,
        Columns out not None,
    ):
        if rows.shape[0] != starts.shape[0]:
            raise ValueError("columns differ in length")
        cdef Growable places = Growable(NULL, 0, 0), stats = Growable(NULL, 0, 0)
        cdef Description found
        found.table = -1
        cdef Value* value
        cdef uint64_t key, left, beyond_ascii = 0
        cdef Py_ssize_t i, row
        cdef int64_t[4] place
        cdef int column, type
        try:
            with nogil:
                check_tables(starts, lengths, tables, self.bounds.shape[0] - 1)
                for i in range(rows.shape[0]):
                    row = rows[i]
                    if not 0 <= row < out.count:
                        raise IndexError("no such row")
                    self.choose(tables[i], &found)
                    look_at(window, starts[i], lengths[i], &found.message)
                    if are_entries:
                        found.message = value_of(found.message, &key)
                    self.read(are_entries, &found)
                    left = found.present & out.present
                    while left:
                        column = lowest_set_bit(left)
                        left &= left - 1
                        value, type = &found.values[column], self.types[column]
                        if type == C_ACCESSES:
                            out.set_accesses(column, row, value.text)
                        elif type != C_TEXT and type != C_BINARY:
                            if type != C_COST or not out.states[column][row]:
                                out.set_number(column, row, value.bits)
                        elif value.type == STRING:
                            out.set_text(column, row, value.text)
                            beyond_ascii |= <uint64_t>(not is_ascii(value.text)) << column
                        else:
                            out.states[column][row] = C_UNSPELLED
                            place[0], place[1] = column, row
                            place[2], place[3] = stats.size, value.stat.size
                            append(&places, place, sizeof(place))
                            append(&stats, value.stat.at, value.stat.size)
            return beyond_ascii, contents(&places), contents(&stats)
        finally:
            free(places.data)
            free(stats.data)


@cython.final
cdef class Columns:
    cdef list arrays
    cdef Py_ssize_t count
    cdef uint64_t present
    cdef uint8_t* states[MOST_COLUMNS]
    cdef int64_t* numbers[MOST_COLUMNS]
    cdef const int64_t* offsets[MOST_COLUMNS]
    cdef uint8_t* texts[MOST_COLUMNS]

    def __cinit__(self, Py_ssize_t count):
        self.arrays, self.count = [], count

    cdef object add(self, int column):
        if not 0 <= column < MOST_COLUMNS or self.present >> column & 1:
            raise ValueError("no such column, or it is there already")
        made = np.zeros(self.count, np.uint8)
        cdef uint8_t[::1] states = made
        self.arrays.append(made)
        self.states[column] = &states[0]
        self.present |= 1ULL << column
        return made

    def add_numbers(self, int column):
        states, made = self.add(column), np.zeros(self.count, np.int64)
        cdef int64_t[::1] numbers = made
        self.arrays.append(made)
        self.numbers[column] = &numbers[0]
        return states, made

    def add_texts(self, int column, const int32_t[::1] sizes):
        if sizes.shape[0] != self.count:
            raise ValueError("columns differ in length")
        states, bounds = self.add(column), np.zeros(self.count + 1, np.int64)
        cdef int64_t[::1] offsets = bounds
        cdef Py_ssize_t row
        for row in range(self.count):
            offsets[row + 1] = offsets[row] + max(sizes[row], 0)
        made = np.empty(offsets[self.count], np.uint8)  # a row stays null unless it is written
        cdef uint8_t[::1] text = made
        self.arrays += bounds, made
        self.offsets[column], self.texts[column] = &offsets[0], &text[0]
        return states, bounds, made

    cdef inline void set_number(self, int column, Py_ssize_t row, uint64_t bits) noexcept nogil:
        if self.numbers[column]:
            self.numbers[column][row], self.states[column][row] = <int64_t>bits, C_KNOWN

    cdef inline void set_text(self, int column, Py_ssize_t row, Span text) noexcept nogil:
        cdef const int64_t* offsets = self.offsets[column]
        if offsets and <size_t>(offsets[row + 1] - offsets[row]) == text.size:
            memcpy(self.texts[column] + offsets[row], text.at, text.size)
            self.states[column][row] = C_KNOWN

    cdef void set_accesses(self, int column, Py_ssize_t row, Span breakdown) noexcept nogil:
        cdef const uint8_t* at = breakdown.at
        cdef const uint8_t* end = at + breakdown.size
        cdef const uint8_t* inner
        cdef Field field
        cdef uint64_t[2 * MEMORIES] totals
        cdef uint64_t[4] access  # by field: operation, memory space, bytes
        cdef bint has_any = False
        cdef int i
        memset(totals, 0, sizeof(totals))
        while at < end:
            at = read_field(at, end, &field)
            if at == NULL:
                break
            if field.number != 1 or field.wire != DELIMITED:
                continue
            has_any, inner = True, at - field.value
            memset(access, 0, sizeof(access))
            while inner != NULL and inner < at:
                inner = read_field(inner, at, &field)
                if inner != NULL and field.number < 4:
                    access[field.number] = 0 if field.wire == DELIMITED else field.value
            if 1 <= access[1] <= 2 and 1 <= access[2] <= MEMORIES:
                totals[2 * (access[2] - 1) + access[1] - 1] += access[3]
        for i in range(2 * MEMORIES if has_any else 0):
            self.set_number(column + i, row, totals[i])
