"""Locating the HLO modules in the plane `/host:metadata`, without parsing them."""

import re
from concurrent.futures import Executor

import numpy as np
import pyarrow as pa

from tb_tpu_profile.model.columns import Ints, table_of_rows
from tb_tpu_profile.model.schemas.recorded import HLO_LOCATIONS
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.readers.wire import SKIPPED_BYTES, Column, Windows, list_fields
from tb_tpu_profile.readers.xplane.layout import Plane, Planes
from tb_tpu_profile.readers.xplane.stats import Stats, positions

_PROGRAM_ID = re.compile(r"\((-?\d{1,20})\)$")
_BATCH_BYTES = 4 << 20
_DEPTH_OF_PROTO = 3  # an entry holds metadata, which holds a stat, which holds the proto


def locate_modules(source: Source, planes: Planes, pool: Executor) -> pa.Table:
    windows = Windows(source)

    def locate(plane: Plane, offsets: Ints, lengths: Ints) -> dict[str, dict[str, object]]:
        if lengths[-1] < _BATCH_BYTES:
            return _locate(plane, offsets, windows.read_spans(offsets, lengths))
        first, last = int(offsets[0]), int(offsets[-1])
        data = np.zeros(last + lengths[-1] - first, np.uint8)
        source.read_into(first, data[: last - first].data)
        _read_outline(source, last, data[last - first :].data, _DEPTH_OF_PROTO)
        return _locate(plane, offsets, Column(data, offsets - first, lengths))

    numbers = (n for n, name in enumerate(planes.names) if name.startswith("/host:metadata"))
    holders = [(plane, *plane.fields.spans(4)) for plane in map(planes.plane, numbers)]
    batches = [
        (plane, offsets[rows], lengths[rows])
        for plane, offsets, lengths in holders
        for rows in windows.neighbours(offsets, _BATCH_BYTES)
    ]
    modules: dict[str, dict[str, object]] = {}
    for found in reversed(list(pool.map(lambda batch: locate(*batch), batches))):
        modules |= found
    return table_of_rows(HLO_LOCATIONS, [modules[name] for name in sorted(modules)])


def _read_outline(source: Source, offset: int, message: memoryview, depth: int) -> None:
    """Reads a message but for the large payloads at that depth."""
    fields, done = list_fields(source, offset, len(message)), 0
    large = fields.sizes >= SKIPPED_BYTES
    for start, size in zip(fields.values[large] - offset, fields.sizes[large], strict=True):
        source.read_into(offset + done, message[done:start])
        done = int(start + size)
        if depth > 1:
            _read_outline(source, offset + int(start), message[start:done], depth - 1)
    source.read_into(offset + done, message[done:])


def _locate(plane: Plane, offsets: Ints, entries: Column) -> dict[str, dict[str, object]]:
    keys, metadata = entries.pick(1, 2)
    names = metadata.pick(2)[0].text().to_pylist()
    stats = Stats.decode(*metadata.explode(5))
    known = plane.stat_names.index_in(("program_id", "Hlo Proto", "HLO Proto"))
    which = np.append(known, -1)[positions(plane.stat_names.ids, stats.ids)]
    ids = stats.take((which == 0) & stats.is_integer)
    stated = dict(zip(ids.owners.tolist(), ids.values.values.tolist(), strict=True))
    protos = stats.take((which > 0) & (stats.values.sizes > 0))
    in_file = protos.values.values + (offsets - entries.values)[protos.owners]

    modules: dict[str, dict[str, object]] = {}
    places = zip(
        protos.owners.tolist(), in_file.tolist(), protos.values.sizes.tolist(), strict=True
    )
    for entry, offset, length in places:
        in_name = _PROGRAM_ID.search(names[entry])
        program_id = stated.get(entry, int(in_name[1] if in_name else keys.values[entry])) % 2**64
        name = f"{_PROGRAM_ID.sub('', names[entry])}({program_id})"
        modules[name] = {"name": name, "program_id": program_id, "offset": offset, "length": length}
    return modules
