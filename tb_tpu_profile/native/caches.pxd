# Asking for memory before it is needed.

from libc.stdint cimport uint8_t

cdef extern from *:
    """
    #if defined(__GNUC__)
    #define fetch_early(place) __builtin_prefetch(place)
    #else
    #define fetch_early(place)
    #endif
    """
    void fetch_early(const void* place) noexcept nogil


cdef inline void fetch_ahead(const uint8_t* at, size_t step, const uint8_t* end) noexcept nogil:
    """For a loop that hops through a buffer, and would else wait for memory after every hop."""
    cdef size_t ahead = 4096
    if step <= 4096 and <size_t>(end - at) >= 4096 + step:
        while ahead < 4096 + step:
            fetch_early(at + ahead)
            ahead += 64
