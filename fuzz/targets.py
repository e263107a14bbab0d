"""What the fuzzer calls. Any bytes must give a result or a stated reason."""

import contextlib
import io
import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

from fuzz import riegeli, scanners
from tb_tpu_profile.model.errors import DamagedError, UnavailableError
from tb_tpu_profile.model.hlo import shapes
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.recording import Recording
from tb_tpu_profile.model.source import MemorySource
from tb_tpu_profile.readers import formats
from tb_tpu_profile.store import unpacking
from tb_tpu_profile.store.archives import Archive
from tb_tpu_profile.store.filesystems import Identity
from tb_tpu_profile.tables.hlo.costs import costs_of
from tb_tpu_profile.tables.hlo.instructions import instruction_rows
from tb_tpu_profile.tables.memory.buffers import buffers_of, spaces_in_use
from tb_tpu_profile.tables.memory.levers import levers_of
from tb_tpu_profile.tables.memory.plan import memory_spaces
from tb_tpu_profile.tables.timeline.index import Index, index_table
from tb_tpu_profile.views.graph.listing import Listing

_ENOUGH_PIECES = 8  # of a MiB each


def read(format: str, data: bytes) -> None:
    reader, source = formats.BY_NAME[format].reader, MemorySource(data, "input")
    reader.looks_like(data[: formats.HEAD_BYTES])
    for question in ("hosts_in", "job_of"):
        getattr(reader, question, lambda _: None)(source)
    contents = reader.read(source)
    for table in contents.tables.values():
        table.validate(full=True)
    if "events" in contents.tables:
        _browse(Recording(contents.tables, partial(reader.arguments, source, contents)))
    for row in contents.tables["hlo"].to_pylist() if "hlo" in contents.tables else ():
        part = MemorySource(source.read(row["offset"], row["length"]))
        _analyse(reader.module_in(part, row["name"]))


def _browse(recording: Recording) -> None:
    """The native code below trusts what readers promise, so it is where a broken promise shows."""
    if not len(recording):
        return
    start, duration = recording.start_ps, recording.duration_ps
    assert duration.min() >= 0 and (start + duration >= start).all()
    assert recording.kind.min() >= 0 and recording.kind.max() < len(recording.kinds)
    assert (recording.nesting.self_ps <= duration).all()
    index, rows = Index.from_table(recording, index_table(recording)), np.arange(len(recording))
    assert (index.order[index.locate(rows)[2]] == rows).all()
    lanes = np.arange(len(index.lane_bounds) - 1)
    window = int(start.min()), int((start + duration).max())
    first, end = index.lanes.overlapping(lanes, *window)
    index.lanes.sample(first, end, np.full(len(lanes), 1 << 20), 0, len(recording))
    parent = recording.nesting.parent
    index.lanes.totals(first, end, *window, recording.kind, parent, len(recording.kinds))
    recording.arguments(rows).validate(full=True)


def _analyse(module: HloModule) -> None:
    if len(module):
        _ = Listing(module.columns).matching("x"), costs_of(module, True), module.devices
        instruction_rows(module, np.arange(len(module))).validate(full=True)
    for op in module:
        _ = op.category, op.frames, op.replica_groups, op.shardings, op.shape.padded_bytes
    for space in spaces_in_use(module) if len(module) or memory_spaces(module) else ():
        buffers_of(module, space).validate(full=True)
        levers_of(module, space)


def planned_text(data: bytes) -> None:
    """A module's text and its buffer assignment, parted by a zero."""
    module, _, plan = data.partition(b"\0")
    if len(parsed := formats.BY_NAME["hlo_text"].reader.parse_module(module, "f", plan)):
        _analyse(parsed)


def parse_shapes(data: bytes) -> None:
    text = data.decode(errors="replace")
    found = [shapes.parse_shape(text), shapes.result_shape(text), *shapes.operand_shapes(text)]
    for shape in found:
        _ = shape and (shape.text, shape.padded_bytes, shape.unpadded_bytes, shape.tiling)


def unpack(data: bytes) -> None:
    formats.by_content(unpacking.unpack_head(data[: formats.HEAD_BYTES]))
    sum(map(len, itertools.islice(unpacking.unpack(io.BytesIO(data), len(data)), _ENOUGH_PIECES)))


def riegeli_chunk(data: bytes) -> None:
    """With true checksums, twice over, and then cut."""
    chunk = riegeli.chunk(data[2:], 1, int.from_bytes(data[:2]))
    read("riegeli", riegeli.file_of([chunk, chunk, chunk])[:-3])


def archive(data: bytes) -> None:
    opened, source = Archive("input", Identity(len(data), "", 0)), MemorySource(data)
    (opened.add_zip if data.startswith(b"PK") else opened.add_tar)(source)
    for member in opened.members.values():
        with member.open() as stream:
            stream.read(1 << 20)


_OTHER_PARSERS = {
    "shapes": parse_shapes,
    "unpack": unpack,
    "archive": archive,
    "riegeli_chunk": riegeli_chunk,
    "planned_text": planned_text,
    **scanners.SCANNERS,
}

# Target -> its parsers, of which an input's first byte picks one. Add to the ends only, so that
# saved inputs keep their meaning.
PARSERS = {
    "xplane": ["xplane"],
    "riegeli": ["riegeli", "riegeli_chunk"],
    "trace_json": ["chrome"],
    "trace_proto": ["trace"],
    "summaries": [
        format.name for format in formats.FORMATS if "summaries." in format.reader_module
    ],
    "hlo": ["hlo", "memory_viewer", "shapes"],
    "event_files": [
        *("tracer_report", "tracer_events", "tracer_compact", "tracer_full", "tracer_text"),
        "metrics",
    ],
    "unpacking": ["unpack"],
    "archives": ["archive"],
    "scanners": list(scanners.SCANNERS),
    "hlo_text": ["hlo_text", "planned_text"],
    "memory_reports": ["memory_report", "out_of_memory", "device_memory"],
}


def _target(parsers: list[str]) -> Callable[[bytes], None]:
    def run(data: bytes) -> None:
        name = parsers[data[0] % len(parsers)] if data else parsers[0]
        with contextlib.suppress(DamagedError, UnavailableError):
            if name in _OTHER_PARSERS:
                _OTHER_PARSERS[name](data[1:])
            else:
                read(name, data[1:])

    return run


TARGETS = {name: _target(parsers) for name, parsers in PARSERS.items()}
