"""Protobuf messages as columns, for formats too large to parse into an object each."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import numpy.typing as npt

from tb_tpu_profile.model.arrays import Ints, Mask, Rows
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.native import _wire
from tb_tpu_profile.readers.window import window_on

if TYPE_CHECKING:  # an xplane file is scanned while Arrow loads
    import pyarrow as pa

_NEAR_BYTES = 32 << 10  # reading across a gap this small beats a second read
_READ_BYTES = 8 << 20


class Column(NamedTuple):
    """One field of many messages, or the messages themselves. See `native/_wire.pyi`."""

    data: bytes | memoryview | npt.NDArray[np.uint8]
    values: Ints
    sizes: Ints

    @property
    def present(self) -> Mask:
        return self.sizes != _wire.ABSENT

    @property
    def is_scalar(self) -> Mask:
        return self.sizes == _wire.SCALAR

    @property
    def integers(self) -> Ints:
        return self.values * self.is_scalar

    def take(self, rows: Rows | Mask) -> "Column":
        return Column(self.data, self.values[rows], self.sizes[rows])

    def pick(self, *numbers: int) -> list["Column"]:
        values, sizes, _ = _wire.pick(self.data, self.values, self.sizes, numbers)
        return [Column(self.data, *field) for field in zip(values, sizes, strict=True)]

    def explode(self, number: int) -> tuple[Ints, "Column"]:
        """Every occurrence of a repeated message field, and the row that each came from."""
        rows, starts, lengths = _wire.explode(self.data, self.values, self.sizes, number)
        return rows, Column(self.data, starts, lengths)

    def binary(self) -> "pa.Array":
        """Empty where the field is absent."""
        import pyarrow as pa

        offsets, joined = _wire.gather(self.data, self.values, self.sizes)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(joined)]
        return pa.Array.from_buffers(pa.large_binary(), len(self.values), buffers)

    def text(self) -> "pa.Array":
        from tb_tpu_profile.readers.texts import as_text

        return as_text(self.binary())


class Fields(NamedTuple):
    """The fields of one message in a file. A payload's start is its offset in the file."""

    numbers: Ints
    values: Ints
    sizes: Ints
    cut: bool  # the message or its last payload ends early; that payload's size is what is there
    malformed: bool  # what follows these fields is not protobuf
    entries: bytes  # of a plane; see `native/_window.pyi`

    def spans(self, number: int) -> tuple[Ints, Ints]:
        chosen = (self.numbers == number) & (self.sizes >= 0)
        if self.cut and len(chosen):
            chosen[-1] = False
        return self.values[chosen], self.sizes[chosen]

    def spans_with_cut(self, number: int) -> Iterator[tuple[int, int]]:
        chosen = (self.numbers == number) & (self.sizes >= 0)
        return zip(self.values[chosen].tolist(), self.sizes[chosen].tolist(), strict=True)

    def scalar(self, number: int) -> int:
        found = self.values[(self.numbers == number) & (self.sizes == _wire.SCALAR)]
        return int(found[-1]) if len(found) else 0


def columns_of(rows: bytes, width: int) -> Ints:
    """From rows of int64s."""
    return np.frombuffer(rows, np.int64).reshape(-1, width).T.copy()


def list_fields(source: Source, start: int, length: int, of_plane: bool = False) -> Fields:
    """Lists a message's fields without reading its large payloads."""
    rows, cut, malformed, entries = window_on(source).fields(start, length, of_plane)
    numbers, values, sizes = columns_of(rows, 3)
    return Fields(numbers, values, sizes, cut, malformed, entries)


def read_spans(source: Source, starts: Ints, lengths: Ints) -> Column:
    """The messages at these places of the file, fetched in few reads."""
    if not len(starts):
        return Column(b"", starts, lengths)
    first, end = int(starts.min()), int((starts + lengths).max())
    if end - first <= _NEAR_BYTES:
        data = np.zeros(end - first, np.uint8)
        source.read_into(first, data.data)
        return Column(data, starts - first, np.ascontiguousarray(lengths))
    order = np.argsort(starts, kind="stable")
    begins, ends = starts[order], np.maximum.accumulate((starts + lengths)[order])
    far = begins[1:] - ends[:-1] > _NEAR_BYTES
    firsts = np.flatnonzero(np.append(True, far | (np.diff(begins // _READ_BYTES) > 0)))
    sizes = ends[np.append(firsts[1:], len(order)) - 1] - begins[firsts]
    places = np.cumsum(sizes) - sizes
    data = np.zeros(int(sizes.sum()), np.uint8)
    reads = zip(begins[firsts].tolist(), places.tolist(), sizes.tolist(), strict=True)
    for begin, place, size in reads:
        source.read_into(begin, data[place : place + size].data)
    moved = np.empty_like(starts)
    moved[order] = begins + np.repeat(places - begins[firsts], np.diff(firsts, append=len(order)))
    return Column(data, moved, np.ascontiguousarray(lengths))
