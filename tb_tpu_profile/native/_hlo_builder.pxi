# The columns of an HLO module, which the scanners of its two forms fill alike.

cdef struct Span:
    const uint8_t* at
    const uint8_t* end

cdef struct Label:
    int32_t scope, op_type, file, line, frame, duplicate

cdef struct Record:
    int32_t opcode, shape, label, attributes, config, number


cdef inline int32_t numbered(Interner pool, Span span) except -1 nogil:
    return pool.intern(span.at, span.end - span.at) if span.end > span.at else 0


cdef inline Span spelled(const char* text) noexcept nogil:
    return Span(<const uint8_t*>text, <const uint8_t*>text + strlen(text))


cdef inline Span held(Column column) noexcept nogil:
    return Span(column.data, column.data + column.size)


cdef inline int32_t* ints(Column column) noexcept nogil:
    return <int32_t*>column.data


cdef inline int32_t count_of(Column column) noexcept nogil:
    return <int32_t>(column.size >> 2)


cdef inline int32_t narrowed(uint64_t number) noexcept nogil:
    return <int32_t>number if number <= <uint64_t>INT32_MAX else INT32_MAX


cdef Interner new_pool():
    """Number 0 is the empty string."""
    cdef Interner pool = Interner()
    pool.intern(<const uint8_t*>b"", 0)
    return pool


cdef Column new_bounds():
    cdef Column bounds = Column()
    bounds.add32(0)
    return bounds


@cython.final
cdef class Builder:
    cdef readonly Column name_bytes, name_bounds, computation_bytes, computation_name_bounds
    cdef readonly Column opcode, shape, label, attributes, config, number, place
    cdef readonly Column operands, operand_bounds, callees, callee_bounds, control, control_bounds
    cdef readonly Column computation_bounds, roots, header, lost_lines
    cdef readonly Interner opcodes, shapes, labels, scopes, words, details, configs
    cdef readonly int32_t entry
    # In text, a callee is the key of its name until `finish`: it may be defined later.
    cdef Interner keys
    cdef Column computation_keys, scratch, first_labels
    cdef int32_t count, parameter, constant

    def __cinit__(self):
        self.name_bytes, self.name_bounds = Column(), Column()
        self.computation_bytes, self.computation_name_bounds = Column(), Column()
        self.name_bounds.add64(0)
        self.computation_name_bounds.add64(0)
        self.opcode, self.shape, self.label, self.place = Column(), Column(), Column(), Column()
        self.attributes, self.config, self.number = Column(), Column(), Column()
        self.operands, self.operand_bounds = Column(), new_bounds()
        self.callees, self.callee_bounds = Column(), new_bounds()
        self.control, self.control_bounds = Column(), new_bounds()
        self.computation_bounds, self.roots, self.header = new_bounds(), Column(), Column()
        self.lost_lines, self.computation_keys, self.scratch = Column(), Column(), Column()
        self.opcodes, self.shapes, self.scopes = new_pool(), new_pool(), new_pool()
        self.words, self.details, self.configs = new_pool(), new_pool(), new_pool()
        self.labels, self.keys, self.first_labels = Interner(), new_pool(), Column()
        self.labelled(Label(0, 0, 0, 0, 0, 0))
        self.parameter = numbered(self.opcodes, spelled("parameter"))
        self.constant = numbered(self.opcodes, spelled("constant"))
        self.entry = -1

    cdef void fit(self, Py_ssize_t rows) noexcept nogil:
        """Leaves room for about this many more. Growing copies, while unwritten room costs little."""
        self.opcode.fit(4 * rows)
        self.shape.fit(4 * rows)
        self.label.fit(4 * rows)
        self.attributes.fit(4 * rows)
        self.config.fit(4 * rows)
        self.number.fit(4 * rows)
        self.operand_bounds.fit(4 * rows)
        self.callee_bounds.fit(4 * rows)
        self.control_bounds.fit(4 * rows)
        self.name_bounds.fit(8 * rows)
        self.place.fit(8 * rows)
        self.operands.fit(8 * rows)
        self.name_bytes.fit(16 * rows)

    cdef inline int32_t labelled(self, Label label) except -1 nogil:
        """Most scopes have one label, which then needs no hashing."""
        while count_of(self.first_labels) <= label.scope:
            self.first_labels.add32(-1)
        cdef int32_t* first = ints(self.first_labels) + label.scope
        if first[0] < 0:
            first[0] = self.labels.append(<const uint8_t*>&label, sizeof(Label))
        elif memcmp(<Label*>self.labels.data.data + first[0], &label, sizeof(Label)):
            return self.labels.intern(<const uint8_t*>&label, sizeof(Label))
        return first[0]

    cdef inline int32_t computation_count(self) noexcept nogil:
        return count_of(self.roots)

    cdef inline int32_t first_row(self) noexcept nogil:
        """Of the computation that is being read."""
        return ints(self.computation_bounds)[self.computation_count()]

    cdef inline int32_t add(self, Span name, Record* record, int64_t place) except -1 nogil:
        """Its operands, callees and control predecessors are those added since the last."""
        if name.end > name.at:
            self.name_bytes.add(name.at, name.end - name.at)
        self.name_bounds.add64(self.name_bytes.size)
        self.opcode.add32(record.opcode)
        self.shape.add32(record.shape)
        self.label.add32(record.label)
        self.attributes.add32(record.attributes)
        self.config.add32(record.config)
        self.number.add32(record.number)
        self.place.add64(place)
        self.operand_bounds.add32(count_of(self.operands))
        self.callee_bounds.add32(count_of(self.callees))
        self.control_bounds.add32(count_of(self.control))
        self.count += 1
        return self.count - 1

    cdef int close(self, Span name, int32_t key, int32_t root) except -1 nogil:
        """Ends a computation. Without a root, its last instruction is that."""
        if name.end > name.at:
            self.computation_bytes.add(name.at, name.end - name.at)
        self.computation_name_bounds.add64(self.computation_bytes.size)
        if root < 0 and self.count > self.first_row():
            root = self.count - 1
        self.roots.add32(root)
        self.computation_keys.add32(key)
        return self.computation_bounds.add32(self.count)

    cdef int finish(self) except -1 nogil:
        cdef int32_t i
        self.scratch.size = 0
        for i in range(self.keys.count):
            self.scratch.add32(-1)
        for i in range(self.computation_count()):
            ints(self.scratch)[ints(self.computation_keys)[i]] = i
        for i in range(count_of(self.callees)):
            ints(self.callees)[i] = ints(self.scratch)[ints(self.callees)[i]]
        return 0
