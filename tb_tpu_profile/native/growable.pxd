# A byte buffer that grows without the GIL. Start it zeroed, and free `data` at the end.

from libc.stdint cimport uint8_t
from libc.stdlib cimport realloc
from libc.string cimport memcpy

cdef struct Growable:
    uint8_t* data
    size_t size
    size_t capacity


cdef inline int append(Growable* buffer, const void* source, size_t size) except -1 nogil:
    cdef uint8_t* larger
    if buffer.data == NULL or buffer.size + size > buffer.capacity:
        larger = <uint8_t*>realloc(buffer.data, 2 * (buffer.size + size) + 256)
        if larger == NULL:
            with gil:
                raise MemoryError
        buffer.data = larger
        buffer.capacity = 2 * (buffer.size + size) + 256
    memcpy(buffer.data + buffer.size, source, size)
    buffer.size += size
    return 0


cdef inline bytes contents(Growable* buffer):
    return buffer.data[:buffer.size] if buffer.size else b""
