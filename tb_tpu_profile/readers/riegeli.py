"""The records of a Riegeli file, end to end, as one source.

The file is a series of chunks, each with a checksummed header. At every multiple of 64 KiB a block
header cuts in, which says where the next chunk starts.
"""

import bisect
import contextlib
import functools
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import pyarrow as pa

from tb_tpu_profile.model import limits
from tb_tpu_profile.model.contents import Notice
from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.model.source import InMemory, Source
from tb_tpu_profile.native import _highway

SIGNATURE = bytes.fromhex("83af70d10d884a3f")
BLOCK_BYTES = 1 << 16
BLOCK_HEADER = struct.Struct("<QQQ")  # hash, distance back to the chunk's start, and on to its end
CHUNK_HEADER = struct.Struct("<QQQQQ")  # hash, size, data's hash, type and records, decoded size
checksum = functools.partial(_highway.hash64, b"Riegeli/records\n" * 2)

_USABLE_BYTES = BLOCK_BYTES - BLOCK_HEADER.size
_CODECS = {ord("b"): "brotli", ord("z"): "zstd", ord("s"): "snappy"}
_WITHOUT_RECORDS = b"spm"  # signature, padding and metadata
_HELD_BYTES = 1 << 30  # of decoded chunks; a larger file is decoded again for each pass over it
_FAULTS = {
    "truncated": "The file is cut short. Its whole records are shown.",
    "damaged": "Parts of the file fail their checksums, so the records in them were skipped.",
    "section-skipped": "Chunks of a kind that XLA does not write were skipped.",
}


class Chunk(NamedTuple):
    start: int  # of its data, among the file's bytes less the block headers
    size: int
    decoded_size: int  # of its whole records


class _Listed(NamedTuple):
    chunk: Chunk
    data_hash: int | None  # None if the file ends within it


def _in_file(place: int) -> int:
    return place + (place // _USABLE_BYTES + 1) * BLOCK_HEADER.size


def _less_headers(offset: int) -> int:
    blocks, rest = divmod(offset, BLOCK_BYTES)
    return blocks * _USABLE_BYTES + max(rest - BLOCK_HEADER.size, 0)


def _read(source: Source, place: int, length: int) -> bytes:
    first = _in_file(place)
    data = memoryview(source.read(first, min(_in_file(place + length), source.size) - first))
    cuts = range(-first % BLOCK_BYTES, len(data), BLOCK_BYTES)
    later = (data[cut + BLOCK_HEADER.size : cut + BLOCK_BYTES] for cut in cuts)
    return b"".join([data[: cuts.start], *later])


def _is_sound(header: bytes, layout: struct.Struct) -> bool:
    return len(header) == layout.size and layout.unpack(header)[0] == checksum(header[8:])


def _list_chunks(source: Source, faults: Counter[str]) -> Iterator[_Listed]:
    place, end = 0, _less_headers(source.size)
    while place < end:
        header = _read(source, place, CHUNK_HEADER.size)
        if not _is_sound(header, CHUNK_HEADER):
            faults["damaged" if len(header) == CHUNK_HEADER.size else "truncated"] += 1
            place = _next_chunk(source, place)
            continue
        _, size, data_hash, packed, decoded_size = CHUNK_HEADER.unpack(header)
        kind, start = packed & 0xFF, place + CHUNK_HEADER.size
        is_whole = start + size <= end
        faults["truncated"] += not is_whole and kind not in _WITHOUT_RECORDS
        if kind == ord("r"):
            chunk = Chunk(start, min(size, end - start), decoded_size)
            yield _Listed(chunk, data_hash if is_whole else None)
        elif kind not in _WITHOUT_RECORDS:
            faults["section-skipped"] += 1
        # A chunk is padded to as many bytes as it has records.
        place = max(start + size, _less_headers(_in_file(place) + (packed >> 8)))


def _next_chunk(source: Source, place: int) -> int:
    for block in range(
        (_in_file(place) // BLOCK_BYTES + 1) * BLOCK_BYTES, source.size, BLOCK_BYTES
    ):
        if _is_sound(header := source.read(block, BLOCK_HEADER.size), BLOCK_HEADER):
            _, back, on = BLOCK_HEADER.unpack(header)
            is_later = _less_headers(max(block - back, 0)) > place
            return _less_headers(block - back if is_later else block + on)
    return source.size


def _varint(data: bytes | memoryview, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("no varint")


def _unpacked(method: int, stored: memoryview, most_bytes: int, is_cut: bool) -> memoryview:
    if not method:
        return stored
    size, at = _varint(stored, 0)
    if size > most_bytes and not is_cut:
        raise ValueError("larger than its header says")
    if not is_cut:
        return memoryview(pa.decompress(stored[at:], size, _CODECS[method])).cast("B")
    start = bytearray()
    with contextlib.suppress(OSError, pa.ArrowException):
        stream = pa.CompressedInputStream(pa.py_buffer(stored[at:]), _CODECS[method])
        while len(start) < most_bytes and (piece := stream.read(BLOCK_BYTES)):
            start += piece
    return memoryview(start)


def _decode(data: bytes, decoded_size: int, is_cut: bool) -> memoryview:
    """A chunk's whole records. Raises ValueError, or what Arrow raises."""
    sizes_length, at = _varint(data, 1)
    method, view = data[0], memoryview(data)
    records = _unpacked(method, view[at + sizes_length :], decoded_size, is_cut)[:decoded_size]
    if not is_cut:
        return records
    sizes = _unpacked(method, view[at : at + sizes_length], BLOCK_BYTES, False)
    whole = at = 0
    while at < len(sizes):
        size, at = _varint(sizes, at)
        if whole + size > len(records):
            break
        whole += size
    return records[:whole]


class Records(InMemory):
    """Implements `Source`. `cut` says that the last chunk is."""

    def __init__(self, source: Source, chunks: Sequence[Chunk] = (), cut: bool = False) -> None:
        self.path, self.size, self.cut = source.path, 0, cut
        self.chunks: list[Chunk] = []
        self._source = source
        self.seams: list[int] = []  # where each chunk starts
        self._held: dict[int, memoryview] = {}
        self._decoded = functools.lru_cache(maxsize=16)(functools.partial(_decoded, source))
        for chunk in chunks:
            self._add(chunk)

    def _add(self, chunk: Chunk) -> None:
        self.chunks.append(chunk)
        self.seams.append(self.size)
        self.size += chunk.decoded_size

    @classmethod
    def check(cls, source: Source, pool: Executor, notices: list[Notice]) -> "Records":
        """Those that are whole."""
        faults: Counter[str] = Counter()
        listed = list(_list_chunks(source, faults))
        limits.check_unpacked_size(sum(chunk.decoded_size for chunk, _ in listed), source.size)
        records = cls(source)
        for first in range(0, len(listed), 16):
            batch = listed[first : first + 16]
            checked = pool.map(functools.partial(_checked, source), batch)
            for (chunk, data_hash), decoded in zip(batch, checked, strict=True):
                faults["damaged"] += decoded is None and data_hash is not None
                if decoded:
                    if records.size < _HELD_BYTES:
                        records._held[len(records.chunks)] = decoded
                    records._add(chunk._replace(decoded_size=len(decoded)))
                    records.cut = data_hash is None
                source.report_progress(chunk.size)
        notices += [Notice(code, _FAULTS[code], count) for code, count in faults.items() if count]
        return records

    def view(self, offset: int, length: int) -> memoryview:
        end, pieces = min(offset + length, self.size), []
        while offset < end:
            number = bisect.bisect_right(self.seams, offset) - 1
            decoded = self._held.get(number) or self._decoded(
                self.chunks[number], self.cut and number == len(self.chunks) - 1
            )
            pieces.append(decoded[offset - self.seams[number] : end - self.seams[number]])
            offset += len(pieces[-1])
        return pieces[0] if len(pieces) == 1 else memoryview(b"".join(pieces))


def _checked(source: Source, listed: _Listed) -> memoryview | None:
    chunk, data_hash = listed
    data = _read(source, chunk.start, chunk.size)
    with contextlib.suppress(ValueError, KeyError, OSError, pa.ArrowException):
        if data_hash is None or checksum(data) == data_hash:
            return _decode(data, chunk.decoded_size, data_hash is None)
    return None


def _decoded(source: Source, chunk: Chunk, is_cut: bool) -> memoryview:
    with contextlib.suppress(ValueError, KeyError, OSError, pa.ArrowException):
        decoded = _decode(_read(source, chunk.start, chunk.size), chunk.decoded_size, is_cut)
        if len(decoded) == chunk.decoded_size:
            return decoded
    raise DamagedError("it has changed since it was opened")
