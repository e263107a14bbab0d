"""Writing Riegeli files, so that a fuzzer's bytes get past the checksums."""

import pyarrow as pa

from tb_tpu_profile.readers.riegeli import BLOCK_BYTES, BLOCK_HEADER, CHUNK_HEADER, checksum

CODECS = {None: b"\0", "brotli": b"b", "zstd": b"z", "snappy": b"s"}


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _sealed(layout, *fields: int) -> bytes:
    return layout.pack(checksum(layout.pack(0, *fields)[8:]), *fields)


def chunk(data: bytes, record_count: int, decoded_size: int, kind: str = "r") -> bytes:
    fields = len(data), checksum(data), record_count << 8 | ord(kind), decoded_size
    return _sealed(CHUNK_HEADER, *fields) + data


def chunk_of(records: list[bytes], codec: str | None = "brotli", level: int | None = None) -> bytes:
    def packed(data: bytes) -> bytes:
        if not codec:
            return data
        return _varint(len(data)) + pa.Codec(codec, level).compress(data, asbytes=True)

    sizes, joined = packed(b"".join(_varint(len(record)) for record in records)), b"".join(records)
    data = CODECS[codec] + _varint(len(sizes)) + sizes + packed(joined)
    return chunk(data, len(records), len(joined))


def file_of(chunks: list[bytes]) -> bytes:
    file = bytearray()
    for data in (chunk(b"", 0, 0, "s"), *chunks):
        start, blocks = len(file), []
        while data:
            if len(file) % BLOCK_BYTES == 0:
                blocks.append(len(file))
                file += bytes(BLOCK_HEADER.size)
            room = -len(file) % BLOCK_BYTES
            file += data[:room]
            data = data[room:]
        for at in blocks:
            file[at : at + BLOCK_HEADER.size] = _sealed(BLOCK_HEADER, at - start, len(file) - at)
    return bytes(file)
