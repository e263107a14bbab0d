"""`Contents` as bytes: an Arrow stream for each table, and then an index of them."""

import struct
from typing import IO

import msgspec
import pyarrow as pa

from tb_tpu_profile.model.contents import Contents, Facts, Notice

DECODING_ERRORS = (ValueError, struct.error, pa.ArrowException)
_LENGTH = struct.Struct("<Q")


class _Index(msgspec.Struct):
    facts: Facts
    notices: list[Notice]
    tables: dict[str, tuple[int, int]]  # where each Arrow stream starts and ends


def encode(contents: Contents, file: IO[bytes] | pa.NativeFile) -> None:
    places = {}
    for name, table in contents.tables.items():
        start = file.tell()
        with pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
        places[name] = (start, file.tell())
    index = msgspec.json.encode(_Index(contents.facts, contents.notices, places))
    file.write(index + _LENGTH.pack(len(index)))


def to_bytes(contents: Contents) -> bytes:
    encode(contents, sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


def decode(data: pa.Buffer) -> Contents:
    """The tables point into `data`."""
    (length,) = _LENGTH.unpack(data[-_LENGTH.size :])
    index = msgspec.json.decode(data[-_LENGTH.size - length : -_LENGTH.size], type=_Index)
    tables = {
        name: pa.ipc.open_stream(data[start:end]).read_all()
        for name, (start, end) in index.tables.items()
    }
    return Contents(tables, index.facts, index.notices)
