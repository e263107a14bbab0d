"""All of a host's summaries in one piece, from which each can be read alone.

Whoever reads the host does the encoding, so a pod costs the server one write per host.
"""

import functools
import struct
import zlib
from collections.abc import Callable, Mapping

import msgspec
import pyarrow as pa

from tb_tpu_profile.model.contents import Contents
from tb_tpu_profile.store import encoding
from tb_tpu_profile.store.cache import Cache

_LENGTH = struct.Struct("<Q")
_Places = dict[str, tuple[int, int, int]]  # start, length and checksum


def pack(parts: Mapping[str, Contents | None]) -> bytes:
    """None stands for a summary without rows, as most are."""
    pieces, places, start = [], {}, 0
    for name, contents in parts.items():
        pieces.append(piece := b"" if contents is None else encoding.to_bytes(contents))
        places[name] = (start, len(piece), zlib.crc32(piece))
        start += len(piece)
    index = msgspec.json.encode(places)
    return b"".join([*pieces, index, _LENGTH.pack(len(index))])


class Bundle:
    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read = read
        (length,) = _LENGTH.unpack(read(size - _LENGTH.size, _LENGTH.size))
        self._places = msgspec.json.decode(read(size - _LENGTH.size - length, length), type=_Places)

    @classmethod
    def in_memory(cls, data: bytes) -> "Bundle":
        return cls(lambda start, length: data[start : start + length], len(data))

    @classmethod
    def in_cache(cls, cache: Cache, key: str) -> "Bundle | None":
        opened = cache.open_bytes(key)
        if opened is None:
            return None
        opened[0].close()
        try:
            return cls(functools.partial(cache.read_part, key), opened[1])
        except encoding.DECODING_ERRORS:
            return None

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def is_empty(self, name: str) -> bool:
        return name in self._places and not self._places[name][1]

    def get(self, name: str) -> Contents | None:
        """None also if the entry has since been evicted or damaged."""
        start, length, checksum = self._places.get(name, (0, 0, 0))
        if not length or zlib.crc32(piece := self._read(start, length)) != checksum:
            return None
        return encoding.decode(pa.py_buffer(piece))
