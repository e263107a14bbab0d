"""Values in event files: the whole cache per step (summary), or whole tensors."""

import math
import re
from typing import Any

import numpy as np
import numpy.typing as npt
from google.protobuf.message import DecodeError

from tb_tpu_profile.model import limits
from tb_tpu_profile.model.contents import Contents, Notice
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.protos import message_class
from tb_tpu_profile.readers import event_files
from tb_tpu_profile.readers.tensor_tracer.series import (
    CacheSeries,
    PrintedSeries,
    contents_of,
    statistics_of,
)

_CACHE = "tensor_tracer_summary"
_TAG = re.compile(rf"(?:.*?/)??{_CACHE}/(.+?)(?:\.([0-9a-f]{{32}}))?")
_FLOAT32, _BFLOAT16, _FLOAT16 = 1, 14, 19
# TensorFlow's dtype -> NumPy's, and the list that holds the elements if the bytes do not.
_DTYPES = {
    _FLOAT32: ("<f4", "floats"),
    2: ("<f8", "doubles"),
    3: ("<i4", "ints"),
    4: ("u1", "ints"),
    5: ("<i2", "ints"),
    6: ("i1", "ints"),
    9: ("<i8", "longs"),
    10: ("u1", "bools"),
    _BFLOAT16: ("<u2", "half_bits"),
    17: ("<u2", "ints"),
    _FLOAT16: ("<u2", "half_bits"),
    22: ("<u4", "ints"),
    23: ("<u8", "longs"),
}
_MOST_CORES = 1 << 16


def looks_like(head: bytes) -> bool:
    return f"{_CACHE}/".encode() in head and event_files.starts_with_record(head)


def read(source: Source) -> Contents:
    event_class = message_class("summary_event", "Event")
    collected = _Collector(event_files.file_name(source))
    notices: list[Notice] = []
    malformed = 0
    for batch in event_files.batches(source, notices):
        for record in batch.records():
            try:
                event = event_class.FromString(record)
            except DecodeError:
                malformed += 1
                continue
            for value in event.summary.values:
                if tag := _TAG.fullmatch(value.tag):
                    malformed += not collected.add(tag[1], tag[2], event.step, value.tensor)
    return contents_of([*collected.caches.values(), *collected.whole.values()], notices, malformed)


class _Collector:
    def __init__(self, file: str) -> None:
        self._file = file
        self.caches: dict[tuple[Any, ...], CacheSeries] = {}
        self.whole: dict[str | None, PrintedSeries] = {}

    def add(self, name: str, graph_tag: str | None, step: int, tensor: Any) -> bool:
        shape = [dimension.size for dimension in tensor.shape.dimensions]
        if not shape or min(shape) < 0 or not 0 < shape[0] <= _MOST_CORES:
            return False
        elements = _elements(tensor, math.prod(shape))
        if elements is None:
            return False
        if name != _CACHE:
            self._add_whole(name, graph_tag, step, elements, cores=shape[0])
            return True
        if len(shape) != 3 or tensor.dtype != _FLOAT32 or not len(elements):
            return False
        key = (graph_tag, *shape)
        if key not in self.caches:
            self.caches[key] = CacheSeries(
                file=self._file,
                grammar="summary",
                graph_tag=graph_tag,
                cores=np.arange(shape[0]),
                tensor_count=shape[1],
                signature_count=shape[2],
            )
        self.caches[key].add(step, elements.data)
        return True

    def _add_whole(
        self, name: str, graph_tag: str | None, step: int, elements: npt.NDArray[Any], cores: int
    ) -> None:
        if graph_tag not in self.whole:
            self.whole[graph_tag] = PrintedSeries(
                file=self._file, grammar="tensor-summary", graph_tag=graph_tag
            )
        with np.errstate(invalid="ignore"):  # a signalling NaN
            wide = elements.astype(np.float64)
        statistics = statistics_of(wide, np.full(cores, len(elements) // cores))
        self.whole[graph_tag].add([name] * cores, range(cores), statistics, [step] * cores)


def _elements(tensor: Any, count: int) -> npt.NDArray[Any] | None:
    if tensor.dtype not in _DTYPES:
        return None
    kind, field = _DTYPES[tensor.dtype]
    size = count * np.dtype(kind).itemsize
    content = tensor.content
    if len(content) == size:
        elements = np.frombuffer(content, kind)
    else:
        listed = np.array(getattr(tensor, field)).astype(kind)
        if content or not 0 < len(listed) <= count or size > limits.RECORD_BYTES:
            return None
        elements = np.pad(listed, (0, count - len(listed)), "edge")
    if tensor.dtype == _BFLOAT16:
        return (elements.astype(np.uint32) << 16).view(np.float32)
    return elements.view("<f2") if tensor.dtype == _FLOAT16 else elements
