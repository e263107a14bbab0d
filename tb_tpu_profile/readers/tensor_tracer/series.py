"""Collecting a file's values into the dense rows of the `tracer_values` table."""

from array import array
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.model.columns import Floats, Ints, to_numpy
from tb_tpu_profile.model.contents import Contents, Notice
from tb_tpu_profile.model.schemas.tensor_tracer import VALUES, VALUES_TABLE, one_row

STATISTICS = ("norm", "max-abs", "max", "min", "mean", "var", "size", "sparsity")
_NEARLY_ZERO = 1e-6  # the tracer's own bound for sparsity
_NUMBER = r"^-?(\d+\.?\d*([eE][-+]?\d{1,3})?|nan|inf)$"


class CacheSeries:
    """Snapshots of the tracer's cache that have one shape."""

    def __init__(self, **cells: Any) -> None:
        self._cells = cells
        self._steps = array("q")
        self._values = bytearray()  # grows in place, where joining pieces would double the memory

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, step: int, float32s: bytes | memoryview) -> None:
        self._steps.append(step)
        self._values += float32s

    def table(self) -> pa.Table:
        values = np.frombuffer(self._values, "<f4")
        return one_row(VALUES, {**self._cells, "steps": self._steps, "values": values})


class PrintedSeries:
    """Whole tensors, of which we keep the statistics that the summary mode would have."""

    def __init__(self, **cells: Any) -> None:
        self.cells = cells
        self._tensors: dict[str, int] = {}
        self._record_tensors, self._cores, self._steps = array("i"), array("i"), array("q")
        self._statistics = bytearray()

    def add(
        self,
        tensors: Iterable[str],
        cores: Iterable[int],
        statistics: Floats,
        steps: Iterable[int] = (),
    ) -> None:
        known = self._tensors
        self._record_tensors.extend(known.setdefault(name, len(known)) for name in tensors)
        self._cores.extend(cores)
        self._steps.extend(steps)
        self._statistics += statistics.tobytes()

    def __len__(self) -> int:
        return len(self._cores)

    def table(self) -> pa.Table:
        row = {
            "tensor_count": len(self._tensors),
            "tensor_names": list(self._tensors),
            "signature_count": len(STATISTICS),
            "signatures": STATISTICS,
            "steps": self._steps or None,
            "cores": self._cores,
            "record_tensors": self._record_tensors,
            "statistics": np.frombuffer(self._statistics),
        }
        return one_row(VALUES, {**row, **self.cells})


def statistics_of(elements: Floats, counts: Ints) -> Floats:
    """A row of STATISTICS for each tensor, whose elements lie one tensor after another."""
    result = np.zeros((len(counts), len(STATISTICS)))
    filled = counts > 0
    sizes = counts[filled]
    if len(sizes):
        starts = np.cumsum(sizes) - sizes
        with np.errstate(all="ignore"):
            magnitude = np.abs(elements)
            mean = np.add.reduceat(elements, starts) / sizes
            columns = (
                np.sqrt(np.add.reduceat(elements**2, starts)),
                np.maximum.reduceat(magnitude, starts),
                np.maximum.reduceat(elements, starts),
                np.minimum.reduceat(elements, starts),
                mean,
                np.add.reduceat((elements - np.repeat(mean, sizes)) ** 2, starts) / sizes,
                sizes,
                np.add.reduceat(magnitude < _NEARLY_ZERO, starts, dtype=np.int64) / sizes,
            )
        result[filled] = np.column_stack(columns)
    return result


def parse_numbers(tokens: pa.Array, kind: pa.DataType) -> tuple[Any, Ints]:
    """The tokens as a NumPy array, and the places of those that are not numbers."""
    try:
        return to_numpy(tokens.cast(kind)), np.empty(0, np.int64)
    except pa.ArrowInvalid:
        sound = pc.match_substring_regex(tokens, _NUMBER)
        numbers = pc.if_else(sound, tokens, b"0").cast(kind)
        return to_numpy(numbers), np.flatnonzero(~to_numpy(sound))


def split_numbers(texts: list[bytes], kind: pa.DataType) -> tuple[Any, Ints, set[int]]:
    """The numbers in texts that single spaces separate, how many each holds, and which are bad."""
    lists = pc.split_pattern(pa.array([text or None for text in texts], pa.binary()), " ")
    counts = to_numpy(pc.list_value_length(lists), 0).astype(np.int64)
    numbers, bad = parse_numbers(lists.flatten(), kind)
    return numbers, counts, set(np.searchsorted(np.cumsum(counts), bad, "right").tolist())


def contents_of(
    series: Iterable[CacheSeries | PrintedSeries], notices: list[Notice], malformed: int
) -> Contents:
    contents = Contents(notices=notices)
    if malformed:
        message = "Records that do not hold a tensor's or a step's numbers were skipped."
        notices.append(Notice("damaged-record", message, malformed))
    if tables := [one.table() for one in series if len(one)]:
        contents.tables[VALUES_TABLE] = pa.concat_tables(tables)
    else:
        message = "It holds no traced values. The job may not have finished a step or flushed it."
        notices.append(Notice("no-tensor-values", message))
    return contents
