# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Chrome trace events from JSON text to columns. `_trace_json.pyi` describes the interface."""

import numpy as np

from libc.stdint cimport INT64_MAX, INT64_MIN, UINT64_MAX
from libc.string cimport memchr

include "_interning.pxi"
include "_json_tokens.pxi"

NO_TIME = INT64_MIN

# The keys that are read here; their numbers in `event_keys`.
OWN_KEYS = ("ph", "ts", "dur", "pid", "tid", "args", "id2", "id", "bind_id")
cdef enum:
    PH, TS, DUR, PID, TID, ARGS, ID2, ID, BIND_ID, FIRST_FIELD

cdef enum:
    MAX_LABELS = 128
    NAME_SEARCH = 256  # how far down the stack an end looks for the begin of its name

cdef struct Event:
    uint8_t phase
    bint empty
    Decimal time
    int64_t duration
    int32_t thread[2]
    int32_t labels[2 * MAX_LABELS]
    int label_count


cdef Interner numbered(keys):
    cdef Interner table = Interner()
    cdef bytes text
    for number, key in enumerate(keys):
        text = key.encode()
        if table.intern(text, len(text)) != number:
            raise ValueError(f"{key} is listed twice")
    return table


cdef Cursor cursor_in(const uint8_t[::1] text, Py_ssize_t start) except *:
    if not 0 <= start <= text.shape[0]:
        raise ValueError("the start lies outside the text")
    return Cursor(&text[0] + start, &text[0] + text.shape[0])


def value_end(const uint8_t[::1] text, Py_ssize_t start):
    cdef Cursor cursor = cursor_in(text, start)
    cdef Token token
    cdef bint whole
    with nogil:
        whole = read_value(&cursor, &token, 0)
    if whole:
        return cursor.at - &text[0]
    if cursor.at < cursor.end:
        raise ValueError("not JSON")
    return None


@cython.final
cdef class EventScanner:
    cdef readonly Column phase, time_us, time_ps, duration_ps, thread, kind, offset
    cdef readonly Column number_event, number_key, number_value
    cdef readonly Interner strings, threads, kinds
    cdef readonly bint closed, lost
    cdef readonly int64_t damaged, first_damage
    cdef Interner event_keys, argument_keys
    cdef Column scratch
    cdef int32_t field_count, label_count, integer_count

    def __cinit__(self, fields, labels, integers):
        self.event_keys = numbered([*OWN_KEYS, *fields])
        self.argument_keys = numbered([*labels, *integers])
        self.field_count, self.label_count = len(fields), len(labels)
        self.integer_count = len(integers)
        if self.field_count + self.label_count + self.integer_count > MAX_LABELS:
            raise ValueError("too many keys")
        self.phase, self.time_us, self.time_ps, self.duration_ps = [Column() for _ in range(4)]
        self.thread, self.kind, self.offset, self.scratch = [Column() for _ in range(4)]
        self.number_event, self.number_key, self.number_value = [Column() for _ in range(3)]
        self.strings, self.threads, self.kinds = Interner(), Interner(), Interner()

    def __len__(self):
        return self.phase.size

    def scan(self, const uint8_t[::1] text, Py_ssize_t start, int64_t file_offset, bint last):
        cdef Cursor cursor = cursor_in(text, start)
        cdef const uint8_t* base = &text[0]
        cdef const uint8_t* first
        cdef Py_ssize_t numbers
        cdef Event event
        cdef bint whole
        with nogil:
            while self.find_event(&cursor):
                first, numbers = cursor.at, self.number_key.size
                whole = first[0] == c'{' and self.read_event(&cursor, &event)
                # After damage, an object may be part of an event rather than an event.
                if whole and (event.phase or not self.lost):
                    self.lost = False
                    if not event.empty:
                        self.add_event(&event, file_offset + (first - base))
                    continue
                self.number_key.size = numbers
                self.number_event.size, self.number_value.size = 4 * numbers, 8 * numbers
                if not whole and cursor.at == cursor.end and not last:
                    cursor.at = first
                    break
                if not self.damaged:
                    self.first_damage = file_offset + (first - base)
                self.damaged += not self.lost
                self.lost = True
                cursor.at = first + 1
        return cursor.at - base

    cdef inline bint find_event(self, Cursor* cursor) noexcept nogil:
        cdef const uint8_t* brace
        if self.lost:
            brace = <const uint8_t*>memchr(cursor.at, c'{', cursor.end - cursor.at)
            cursor.at = cursor.end if brace == NULL else brace
            return brace != NULL
        while peek(cursor) == c',':
            cursor.at += 1
        if peek(cursor) == c']':
            cursor.at += 1
            self.closed = True
            return False
        return cursor.at < cursor.end

    cdef int read_event(self, Cursor* cursor, Event* event) except -1 nogil:
        cdef Token key, value
        cdef Decimal duration
        cdef int found
        cdef int32_t number
        event.phase, event.empty, event.label_count = 0, True, 0
        event.time.whole, event.time.millionths, event.duration = INT64_MIN, 0, INT64_MIN
        event.thread[0] = event.thread[1] = -1
        cursor.at += 1
        while True:
            found = next_key(cursor, &key)
            if found <= 0:
                return found == 0
            event.empty = False
            number = self.event_keys.find(key.text, key.length)
            if number == ARGS and peek(cursor) == c'{':
                if not self.read_arguments(cursor, event):
                    return False
            elif not read_value(cursor, &value, 0):
                return False
            elif number < 0 or number == ARGS or is_null(&value):
                pass
            elif number == PH:
                event.phase = value.text[0] if value.length == 1 else c'?'
            elif number == TS:
                parse_decimal(&value, &event.time)
            elif number == DUR:
                if parse_decimal(&value, &duration):
                    event.duration = picoseconds(duration)
            elif number == PID or number == TID:
                event.thread[number - PID] = self.string_number(as_whole(&value))
            elif number < FIRST_FIELD:
                self.add_number(
                    self.integer_count + number - ID2, self.string_number(as_whole(&value))
                )
            else:
                self.add_label(event, number - FIRST_FIELD, &value)

    cdef int read_arguments(self, Cursor* cursor, Event* event) except -1 nogil:
        cdef Token key, value
        cdef int found
        cdef int32_t number
        cdef int64_t integer
        cursor.at += 1
        while True:
            found = next_key(cursor, &key)
            if found <= 0:
                return found == 0
            if not read_value(cursor, &value, 0):
                return False
            number = self.argument_keys.find(key.text, key.length)
            if number >= self.label_count:
                if parse_integer(as_whole(&value), &integer):
                    self.add_number(number - self.label_count, integer)
            elif number >= 0 and not is_null(&value):
                self.add_label(event, self.field_count + number, as_whole(&value))

    cdef inline int32_t string_number(self, const Token* value) except -1 nogil:
        if not value.escaped and value.opener != c'{' and value.opener != c'[':
            return self.strings.intern(value.text, value.length)
        self.scratch.size = 0
        add_text(self.scratch, value)
        return self.strings.intern(self.scratch.data, self.scratch.size)

    cdef inline int add_label(self, Event* event, int32_t key, const Token* value) except -1 nogil:
        if event.label_count < MAX_LABELS:
            event.labels[2 * event.label_count] = key
            event.labels[2 * event.label_count + 1] = self.string_number(value)
            event.label_count += 1
        return 0

    cdef inline int add_number(self, uint8_t key, int64_t value) except -1 nogil:
        self.number_event.add32(<int32_t>self.phase.size)
        self.number_key.add8(key)
        return self.number_value.add64(value)

    cdef inline int add_event(self, const Event* event, int64_t offset) except -1 nogil:
        self.phase.add8(event.phase)
        self.time_us.add64(event.time.whole)
        self.time_ps.add32(event.time.millionths)
        self.duration_ps.add64(event.duration)
        self.thread.add32(self.threads.intern(<const uint8_t*>event.thread, 8))
        self.kind.add32(self.kinds.intern(<const uint8_t*>event.labels, 8 * event.label_count))
        return self.offset.add64(offset)


cdef inline int64_t picoseconds(Decimal microseconds) noexcept nogil:
    if microseconds.whole >= INT64_MAX // 1_000_000:
        return INT64_MAX
    return max(microseconds.whole, -1) * 1_000_000 + microseconds.millionths


@cython.final
cdef class ArgumentScanner:
    cdef readonly Column event, key, values, value_offsets
    cdef readonly Interner keys
    cdef readonly int64_t done
    cdef Column scratch

    def __cinit__(self):
        self.event, self.key, self.values, self.value_offsets = [Column() for _ in range(4)]
        self.keys, self.scratch = Interner(), Column()
        self.value_offsets.add64(0)

    def scan(self, const uint8_t[::1] text, const int64_t[::1] starts):
        cdef Cursor cursor = cursor_in(text, 0)
        cdef Token arguments
        cdef Py_ssize_t index
        with nogil:
            for index in range(starts.shape[0]):
                if not 0 <= starts[index] < text.shape[0]:
                    break
                cursor.at = &text[starts[index]]
                if not find_arguments(&cursor, &arguments):
                    if cursor.at == cursor.end:
                        break
                    raise ValueError("no event starts here")
                if arguments.length:
                    self.add_arguments(&arguments)
                self.done += 1

    cdef int add_arguments(self, const Token* arguments) except -1 nogil:
        cdef Cursor cursor = Cursor(arguments.text + 1, arguments.text + arguments.length)
        cdef Token value, key = Token(<const uint8_t*>b"args", 4, c'"', False)
        if arguments.opener != c'{':
            return self.add(&key, arguments)
        while next_key(&cursor, &key) > 0 and read_value(&cursor, &value, 0):
            self.add(&key, &value)
        return 0

    cdef int add(self, const Token* key, const Token* value) except -1 nogil:
        self.scratch.size = 0
        add_text(self.scratch, key)
        self.key.add32(self.keys.intern(self.scratch.data, self.scratch.size))
        self.event.add64(self.done)
        add_text(self.values, value)
        return self.value_offsets.add64(self.values.size)


cdef bint find_arguments(Cursor* cursor, Token* arguments) noexcept nogil:
    cdef Token key, value
    cdef int found
    arguments.length = 0
    if cursor.at[0] != c'{':
        return False
    cursor.at += 1
    while True:
        found = next_key(cursor, &key)
        if found <= 0:
            return found == 0
        if not read_value(cursor, &value, -1):
            return False
        if key.length == 4 and memcmp(key.text, b"args", 4) == 0 and not is_null(&value):
            arguments[0] = value


def match_ends(const int32_t[::1] group, const uint8_t[::1] begins, const int32_t[::1] name):
    cdef Py_ssize_t row, count = group.shape[0]
    if begins.shape[0] != count or name.shape[0] != count or count > INT32_MAX:
        raise ValueError("columns differ in length")
    if np.min(group, initial=0) < 0:
        raise ValueError("a group is negative")
    matches = np.full(count, -1, np.int32)
    cdef int32_t[::1] end_of = matches
    # Each group's open begins are a linked stack.
    cdef int32_t[::1] top = np.full(int(np.max(group, initial=0)) + 1, -1, np.int32)
    cdef int32_t[::1] below = np.empty(count, np.int32)
    cdef int32_t* link
    cdef int tries
    with nogil:
        for row in range(count):
            link = &top[group[row]]
            if begins[row]:
                below[row], link[0] = link[0], row
                continue
            for tries in range(NAME_SEARCH):
                if link[0] < 0:
                    break
                if name[row] < 0 or name[link[0]] == name[row]:
                    end_of[link[0]] = row
                    link[0] = below[link[0]]
                    break
                link = &below[link[0]]
    return matches
