# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""An HLO module, as a proto or as text, into columns. See the stub for each contract."""

from libc.stdio cimport snprintf
from libc.string cimport memchr, memset, strlen

from ._window cimport Window
from .wire_format cimport DELIMITED, Field, read_field, read_varint

include "_interning.pxi"
include "_hlo_builder.pxi"
include "_hlo_proto.pxi"
include "_hlo_tokens.pxi"
include "_hlo_text.pxi"


cdef Span whole(const uint8_t[::1] data) except *:
    if data.shape[0] > INT32_MAX:  # rows and bounds are 32-bit
        raise OverflowError("it is over 2 GiB")
    return Span(&data[0], &data[0] + data.shape[0]) if data.shape[0] else spelled("")


def scan_proto(Window window not None, int64_t start, int64_t length):
    if not 0 <= length <= INT32_MAX:
        raise ValueError("it is over 2 GiB")
    cdef ProtoScanner scanner = ProtoScanner()
    with nogil:
        scanner.out.fit(length // BYTES_A_ROW)
        scanner.module(window, start, start + length)
        scanner.out.fit(0)
    return scanner.out


def scan_text(const uint8_t[::1] data):
    cdef Span span = whole(data)
    cdef TextScanner scanner = TextScanner(Builder())
    with nogil:
        span.end = scanner.module(span.at, span.end)
        scanner.out.header.add(span.at, span.end - span.at)
    return scanner.out


def split_list(str text):
    cdef bytes data = text.encode(errors="replace")
    cdef Span item, rest = whole(data)
    items = []
    while next_item(&rest, &item, COMMA):
        items.append(item.at[: item.end - item.at].decode())
    return items


def unquote(str text):
    cdef bytes data = text.encode(errors="replace")
    cdef Column room = Column()
    cdef Span plain = whole(data)
    unescape(&plain, room)
    return plain.at[: plain.end - plain.at].decode("utf-8", "replace")
