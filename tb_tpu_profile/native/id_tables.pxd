# Many tables of ids in one column, which `bounds` cuts.

from libc.stdint cimport int64_t, uint64_t


cdef inline Py_ssize_t check_bounds(const int64_t[::1] bounds, int64_t most) except -1:
    """Returns the number of tables."""
    cdef Py_ssize_t table, count = bounds.shape[0] - 1
    if not 0 <= count < 1 << 24 or bounds[0] != 0 or bounds[count] > most:
        raise ValueError("the bounds lie outside the column")
    for table in range(count):
        if bounds[table] > bounds[table + 1]:
            raise ValueError("the bounds do not ascend")
    return count


cdef inline Py_ssize_t place_of(const int64_t* ids, Py_ssize_t count, int64_t id) noexcept nogil:
    """Among ascending ids, the last of equals, as in a map; or -1."""
    cdef Py_ssize_t low = 0, high = count, middle
    if not count:
        return -1
    cdef uint64_t guess = <uint64_t>id - <uint64_t>ids[0]  # ids usually count up
    if guess < <uint64_t>count and ids[guess] == id:
        if guess + 1 == <uint64_t>count or ids[guess + 1] != id:
            return guess
    while low < high:
        middle = (low + high) >> 1
        if ids[middle] <= id:
            low = middle + 1
        else:
            high = middle
    return low - 1 if low and ids[low - 1] == id else -1
