"""Undoing gzip, xz and UTF-16, piece by piece and within limits."""

import codecs
import contextlib
import importlib
import io
from collections.abc import Iterator
from typing import Any

from tb_tpu_profile.model import limits
from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.readers.formats import HEAD_BYTES

_OPENERS = {b"\x1f\x8b\x08": "gzip", b"\xfd7zXZ\x00": "lzma"}
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_MARK_BYTES = 8
_PIECE_BYTES = 1 << 20


class CutShortError(DamagedError):
    """The pieces so far are good, and there are no more."""


def is_packed(head: bytes) -> bool:
    return head.startswith((*_OPENERS, *_UTF16))


def unpack(file: Any, packed_size: int, piece_bytes: int = _PIECE_BYTES) -> Iterator[bytes]:
    import gzip
    import lzma
    import zlib

    total, stream = 0, io.BufferedReader(file)
    try:
        for piece in _pieces(stream, piece_bytes):
            limits.check_unpacked_size(total := total + len(piece), packed_size)
            yield piece
    except EOFError as error:
        raise CutShortError("its compressed data is cut short") from error
    except (zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise CutShortError(f"its compressed data is damaged ({error})") from error


def _pieces(stream: Any, piece_bytes: int) -> Iterator[bytes]:
    for _ in range(2):  # for a .gz that a server or a user compressed again
        for mark, opener in _OPENERS.items():
            if stream.peek(_MARK_BYTES).startswith(mark):
                stream = importlib.import_module(opener).open(stream)
                break
    is_utf16 = stream.peek(_MARK_BYTES).startswith(_UTF16)
    pieces = iter(lambda: stream.read1(piece_bytes), b"")  # `read` would lose a cut piece
    return map(str.encode, codecs.iterdecode(pieces, "utf-16", "replace")) if is_utf16 else pieces


def unpack_head(head: bytes, length: int = HEAD_BYTES) -> bytes:
    unpacked = bytearray()
    with contextlib.suppress(DamagedError):
        for piece in unpack(io.BytesIO(head), len(head), length):
            unpacked += piece
            if len(unpacked) >= length:
                break
    return bytes(unpacked[:length])
