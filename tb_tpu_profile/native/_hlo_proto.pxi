# A serialized HloModuleProto into columns. The field numbers are those of protos/hlo.proto.

cdef enum:
    LONGEST_LITERAL = 256  # bytes; longer ones are never printed
    BYTES_A_ROW = 128  # a guess, on the low side


cdef inline Span payload(const uint8_t* after, Field* field) noexcept nogil:
    return Span(after - (field.value if field.wire == DELIMITED else 0), after)


cdef int malformed() except -1 nogil:
    with gil:
        raise ValueError("malformed")


cdef inline const uint8_t* next_field(
    const uint8_t* at, const uint8_t* end, Field* field
) except NULL nogil:
    at = read_field(at, end, field)
    if at == NULL:
        malformed()
    return at


@cython.final
cdef class Places:
    """Where each id stands in a list. An id's upper half only names its computation."""

    cdef Column slots
    cdef const int64_t* ids

    def __cinit__(self):
        self.slots = Column()

    cdef int index(self, Column ids, int32_t first) except -1 nogil:
        """Of the int64s from `first` on."""
        cdef Py_ssize_t size = 16, count = ids.size >> 3
        cdef int32_t row
        while size < 8 * (count - first):
            size *= 2
        self.slots.size = 0
        self.slots.reserve(size)
        self.slots.size, self.ids = size, <int64_t*>ids.data
        memset(self.slots.data, 0xFF, size)
        for row in range(first, count):
            self.slot(<uint32_t>self.ids[row])[0] = row
        return 0

    cdef inline int32_t* slot(self, uint32_t id) noexcept nogil:
        """Holds the place, or -1. Ids tend to count up, so neighbours share a line of the cache."""
        cdef size_t mask = (self.slots.size >> 2) - 1
        cdef size_t at = (16 * mixed(0, id >> 4) + id) & mask
        cdef int32_t* rows = ints(self.slots)
        while rows[at] >= 0 and <uint32_t>self.ids[rows[at]] != id:
            at = (at + 17) & mask
        return rows + at

    cdef inline void resolve(self, Column ids, int32_t first) noexcept nogil:
        cdef int32_t i
        for i in range(first, count_of(ids)):
            ints(ids)[i] = self.slot(<uint32_t>ints(ids)[i])[0]


@cython.final
cdef class ProtoScanner:
    cdef Builder out
    cdef Column shared_configs, computation_ids
    cdef Places places
    # Neighbours often have the same shape and metadata, and comparing is quicker than hashing.
    cdef Span last_shape, last_metadata
    cdef int32_t last_shape_number, last_label, last_scope

    def __cinit__(self):
        self.out, self.places = Builder(), Places()
        self.shared_configs, self.computation_ids = Column(), Column()

    cdef int module(self, Window window, int64_t at, int64_t end) except -1 nogil:
        cdef Field field
        cdef int64_t size
        cdef const uint8_t* whole
        cdef Span inside
        while at < end:
            size = window.header(at, end, &field) - at
            if size < 0:
                malformed()
            size += <int64_t>field.value if field.wire == DELIMITED else 0
            whole = window.whole(at, size, end)
            if whole == NULL:
                malformed()
            at += size
            inside = payload(whole + size, &field)
            if field.number == 3 and field.wire == DELIMITED:
                self.computation(inside)
            elif field.number == 22:
                self.shared_configs.add32(numbered(self.out.configs, inside))
            elif field.number != 3 and field.number != 4:
                self.out.header.add(whole, size)
        self.places.index(self.computation_ids, 0)
        self.places.resolve(self.out.callees, 0)
        self.share_configs()
        return 0

    cdef void share_configs(self) noexcept nogil:
        cdef int32_t* configs = ints(self.out.config)
        cdef int32_t row, shared
        for row in range(self.out.count):
            if configs[row] < 0:
                shared = -1 - configs[row]
                configs[row] = (
                    ints(self.shared_configs)[shared] if shared < count_of(self.shared_configs) else 0
                )

    cdef int computation(self, Span span) except -1 nogil:
        cdef Field field
        cdef Span name = Span(NULL, NULL)
        cdef uint64_t id = 0, root_id = 0
        cdef const uint8_t* at = span.at
        self.last_shape = self.last_metadata = name  # the window may have moved
        self.last_shape_number = self.last_label = 0
        while at < span.end:
            at = next_field(at, span.end, &field)
            if field.number == 2 and field.wire == DELIMITED:
                self.instruction(payload(at, &field))
            elif field.number == 1:
                name = payload(at, &field)
            elif field.number == 5:
                id = field.value
            elif field.number == 6:
                root_id = field.value
        cdef int32_t first = self.out.first_row()
        self.places.index(self.out.place, first)
        self.places.resolve(self.out.operands, ints(self.out.operand_bounds)[first])
        self.places.resolve(self.out.control, ints(self.out.control_bounds)[first])
        self.computation_ids.add64(id)
        return self.out.close(name, 0, self.places.slot(<uint32_t>root_id)[0])

    cdef int instruction(self, Span span) except -1 nogil:
        cdef Field field
        cdef Span inside, name = Span(NULL, NULL)
        cdef Record record = Record(0, 0, 0, 0, 0, 0)
        cdef int64_t id = 0
        cdef const uint8_t* at = span.at
        cdef const uint8_t* start
        self.out.scratch.size = 0
        while at < span.end:
            start, at = at, next_field(at, span.end, &field)
            inside = payload(at, &field)
            if field.number == 1:
                name = inside
            elif field.number == 2:
                record.opcode = numbered(self.out.opcodes, inside)
            elif field.number == 3:
                if not same(inside, self.last_shape):
                    self.last_shape = inside
                    self.last_shape_number = numbered(self.out.shapes, inside)
                record.shape = self.last_shape_number
            elif field.number == 7:
                if not same(inside, self.last_metadata):
                    self.last_metadata, self.last_label = inside, self.metadata(inside)
                record.label = self.last_label
            elif field.number == 35:
                id = <int64_t>field.value
            elif field.number == 9 or field.number == 13 or field.number == 26:
                record.number = narrowed(field.value)
            elif field.number == 36:
                self.ids(self.out.operands, inside, field.wire, field.value)
            elif field.number == 37:
                self.ids(self.out.control, inside, field.wire, field.value)
            elif field.number == 38:
                self.ids(self.out.callees, inside, field.wire, field.value)
            elif field.number == 43:
                record.config = numbered(self.out.configs, inside) or record.config
            elif field.number == 99:
                record.config = self.shared_config(inside) or record.config
            elif field.number != 8 or field.value <= LONGEST_LITERAL:
                self.out.scratch.add(start, at - start)
        if self.out.scratch.size:
            record.attributes = numbered(self.out.details, held(self.out.scratch))
        return self.out.add(name, &record, id)

    cdef inline int ids(self, Column target, Span span, int wire, uint64_t id) except -1 nogil:
        if wire != DELIMITED:
            return target.add32(<int32_t>id)
        while span.at < span.end:
            span.at = read_varint(span.at, span.end, &id)
            if span.at == NULL:
                malformed()
            target.add32(<int32_t>id)
        return 0

    cdef int32_t metadata(self, Span span) except -1 nogil:
        cdef Field field
        cdef Label label = Label(0, 0, 0, 0, 0, 0)
        cdef Span scope
        cdef const uint8_t* at = span.at
        while at < span.end:
            at = next_field(at, span.end, &field)
            if field.number == 1:
                label.op_type = numbered(self.out.words, payload(at, &field))
            elif field.number == 2:
                scope = payload(at, &field)  # as a fusion has those of its body, further up
                label.scope = self.last_scope = self.out.scopes.intern_after(
                    self.last_scope, scope.at, scope.end - scope.at
                )
            elif field.number == 3:
                label.file = numbered(self.out.words, payload(at, &field))
            elif field.number == 4:
                label.line = <int32_t>field.value
            elif field.number == 12:
                label.duplicate = numbered(self.out.words, payload(at, &field))
            elif field.number == 15:
                label.frame = <int32_t>field.value
        return self.out.labelled(label)

    cdef int32_t shared_config(self, Span span) except? -1 nogil:
        """The module lists those that it shares later, so until `finish` they count from -1."""
        cdef Field field
        cdef const uint8_t* at = span.at
        while at < span.end:
            at = next_field(at, span.end, &field)
            if field.number == 1:
                return numbered(self.out.configs, payload(at, &field))
            if field.number == 2:
                return -1 - narrowed(field.value)
        return 0


cdef inline bint same(Span one, Span other) noexcept nogil:
    cdef Py_ssize_t length = one.end - one.at
    return length == other.end - other.at and (not length or not memcmp(one.at, other.at, length))
