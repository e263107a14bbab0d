"""Reading a text file of any size in pieces that end where a record does."""

from collections.abc import Callable, Iterator

from tb_tpu_profile.model import limits
from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.model.source import Source

CHUNK_BYTES = 4 << 20


def blocks(source: Source, last_start: Callable[[bytes], int]) -> Iterator[bytes]:
    """`last_start` says where the last record of some text begins; 0 or less if it cannot tell."""
    offset, rest = 0, b""
    while more := source.read(offset, max(CHUNK_BYTES, len(rest))):
        offset += len(more)
        text = rest + more
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n")
        cut = max(last_start(text), 0)
        rest = text[cut:]
        if len(rest) > limits.RECORD_BYTES:
            raise DamagedError(f"it has a record of over {limits.RECORD_BYTES >> 20} MiB")
        if cut:
            yield text[:cut]
        source.report_progress(len(more))
    if rest:
        yield rest
