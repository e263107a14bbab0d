"""Undoing gzip, xz and UTF-16, piece by piece and within limits."""

import codecs
import contextlib
import itertools
import lzma
import zlib
from collections.abc import Iterable, Iterator

from tb_tpu_profile.model import limits
from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.readers.formats import HEAD_BYTES

_GZIP, _XZ = b"\x1f\x8b\x08", b"\xfd7zXZ\x00"
_PIECE_BYTES = 1 << 20
_XZ_MEMORY_BYTES = 1 << 30


class CutShortError(DamagedError):
    """The pieces so far are good, and there are no more."""


def is_packed(head: bytes) -> bool:
    return head.startswith((_GZIP, _XZ)) or _utf16_codec(head) is not None


def unpack(pieces: Iterable[bytes], packed_size: int) -> Iterator[bytes]:
    limit = max(packed_size * limits.COMPRESSION_RATIO, limits.COMPRESSION_RATIO_APPLIES_FROM_BYTES)
    limit = min(limit, limits.DECOMPRESSED_BYTES)
    # Twice, for a .gz that a server or a user compressed again.
    total = 0
    for piece in _transcoded(_decompressed(_decompressed(iter(pieces)))):
        total += len(piece)
        if total > limit:
            raise DamagedError(
                f"it unpacks to more than {limit >> 20:,} MiB, the limit for a file of its size. "
                "If it really is a profile, decompress it first"
            )
        yield piece


def unpack_head(head: bytes) -> bytes:
    if not is_packed(head):
        return head
    unpacked = b""
    with contextlib.suppress(DamagedError):
        for piece in unpack([head], len(head)):
            unpacked += piece
            if len(unpacked) >= HEAD_BYTES:
                break
    return unpacked[:HEAD_BYTES]


def _peek(pieces: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    first = next(filter(None, pieces), b"")
    return first, itertools.chain([first], pieces)


def _decompressed(pieces: Iterator[bytes]) -> Iterator[bytes]:
    first, pieces = _peek(pieces)
    try:
        if first.startswith(_GZIP):
            yield from _gunzipped(pieces)
        else:
            yield from _unxzed(pieces) if first.startswith(_XZ) else pieces
    except (zlib.error, lzma.LZMAError) as error:
        raise CutShortError(f"its compressed data is damaged ({error})") from error


def _gunzipped(pieces: Iterator[bytes]) -> Iterator[bytes]:
    stream = zlib.decompressobj(wbits=31)
    for piece in pieces:
        while piece:
            if stream.eof:
                if not _GZIP.startswith(piece[:3]):
                    return  # padding after the last member
                stream = zlib.decompressobj(wbits=31)
            yield stream.decompress(piece, _PIECE_BYTES)
            piece = stream.unused_data if stream.eof else stream.unconsumed_tail
    yield stream.flush()
    if not stream.eof:
        raise CutShortError("its compressed data is cut short")


def _unxzed(pieces: Iterator[bytes]) -> Iterator[bytes]:
    stream = lzma.LZMADecompressor(memlimit=_XZ_MEMORY_BYTES)
    for piece in pieces:
        yield stream.decompress(piece, _PIECE_BYTES)
        while not stream.eof and not stream.needs_input:
            yield stream.decompress(b"", _PIECE_BYTES)
        if stream.eof:
            return
    raise CutShortError("its compressed data is cut short")


def _utf16_codec(head: bytes) -> str | None:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    for codec, text, zeros in (("utf-16-le", 0, 1), ("utf-16-be", 1, 0)):
        sample = head[text:32:2]
        if sample.lstrip().startswith((b"[", b"{")) and head[zeros:4:2] == b"\0\0":
            return codec
    return None


def _transcoded(pieces: Iterator[bytes]) -> Iterator[bytes]:
    first, pieces = _peek(pieces)
    if codec := _utf16_codec(first):
        pieces = (text.encode() for text in codecs.iterdecode(pieces, codec, "replace"))
    yield from pieces
