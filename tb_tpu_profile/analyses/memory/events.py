"""Allocator events as a table of samples, and what follows from their addresses."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.model.columns import Ints, Mask, make_table, to_numpy
from tb_tpu_profile.model.recording import Recording
from tb_tpu_profile.model.schemas.memory import ALLOCATOR_SAMPLES

_EVENTS_AT_ONCE = 1 << 15  # each has a dozen arguments, which arrive as text
_INTEGERS = {
    "bytes_reserved": "stack_bytes",
    "bytes_allocated": "heap_bytes",
    "bytes_available": "free_bytes",
    "peak_bytes_in_use": "lifetime_peak_bytes",
    "requested_bytes": "requested_bytes",
    "allocation_bytes": "allocation_bytes",
    "group_id": "step",
}
_TEXTS = {"tf_op": "op", "region_type": "region", "shape": "shape"}
_ALLOCATOR_KEYS = ("allocator_name", "index_on_host", "device_ordinal")
_KEYS = (*_INTEGERS, *_TEXTS, *_ALLOCATOR_KEYS, "addr", "fragmentation", "data_type")
# TensorFlow's element types by number, from 1.
_DATA_TYPES = """float double int32 uint8 int16 int8 string complex64 int64 bool qint8 quint8 qint32
    bfloat16 qint16 quint16 uint16 complex128 half resource variant uint32 uint64 float8_e5m2
    float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz int4 uint4""".split()  # noqa: SIM905
DESCRIPTION = ("op", "region", "data_type", "shape")


def allocator_kinds(recording: Recording) -> Mask:
    return recording.kinds_matching("^Memory(A|Dea)llocation$")


def read_samples(recording: Recording) -> pa.Table:
    rows = recording.rows_of(allocator_kinds(recording))
    if not len(rows):
        return ALLOCATOR_SAMPLES.empty_table()
    pieces = np.split(rows, range(_EVENTS_AT_ONCE, len(rows), _EVENTS_AT_ONCE))
    samples = pa.concat_tables(_read(recording, piece) for piece in pieces)
    samples = samples.filter(samples["heap_bytes"].is_valid())  # else it only has the name
    order = pc.sort_indices(samples, [("allocator", "ascending"), ("time_ps", "ascending")])
    return samples.take(order)


def _read(recording: Recording, rows: Ints) -> pa.Table:
    text = _columns(recording.arguments(rows), rows)
    allocates = to_numpy(pc.equal(recording.names(rows), "MemoryAllocation"))
    type_numbers = to_numpy(_integers(text["data_type"]), unknown=0)
    is_named = (type_numbers >= 1) & (type_numbers <= len(_DATA_TYPES))
    return make_table(
        ALLOCATOR_SAMPLES,
        {
            "event": rows,
            "time_ps": recording.start_ps[rows],
            "allocator": pc.coalesce(*(text[key] for key in _ALLOCATOR_KEYS)).fill_null(""),
            "activity": pc.if_else(pa.array(allocates), "allocation", "deallocation"),
            "address": _integers(text["addr"]).view(pa.uint64()),
            "fragmentation": _numbers(text["fragmentation"], pa.float64(), r"\d+\.?\d*(e-?\d\d?)?"),
            "data_type": pa.array(_DATA_TYPES).take(pa.array(type_numbers - 1, mask=~is_named)),
            **{column: _integers(text[key]) for key, column in _INTEGERS.items()},
            **{column: _blank_to_null(text[key]) for key, column in _TEXTS.items()},
        },
    )


def _columns(arguments: pa.Table, rows: Ints) -> dict[str, pa.Array]:
    """For each key, one value or null per row."""
    key = to_numpy(pc.index_in(arguments["key"], pa.array(_KEYS)), unknown=len(_KEYS))
    places = np.full((len(_KEYS) + 1, len(rows)), -1, np.int32)
    places[key, np.searchsorted(rows, to_numpy(arguments["event"]))] = np.arange(len(arguments))
    values = arguments["value"].combine_chunks()
    return {
        name: values.take(pa.array(found, mask=found < 0))
        for name, found in zip(_KEYS, places, strict=False)
    }


def _numbers(text: pa.Array, kind: pa.DataType, pattern: str) -> pa.Array:
    """What is not a number is unknown."""
    try:
        return text.cast(kind)
    except pa.ArrowInvalid:
        return pc.if_else(pc.match_substring_regex(text, f"^{pattern}$"), text, None).cast(kind)


def _integers(text: pa.Array) -> pa.Array:
    return _numbers(text, pa.int64(), r"-?\d{1,18}")


def _blank_to_null(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(text, ""), None, text)


def in_use_bytes(samples: pa.Table) -> Ints:
    return to_numpy(samples["stack_bytes"], unknown=0) + to_numpy(samples["heap_bytes"], unknown=0)


def peak_row(samples: pa.Table) -> int:
    """A sample at which the most was in use: of several, the last in the file, as in XProf."""
    used = in_use_bytes(samples)
    ties = np.flatnonzero(used == used.max())
    return int(ties[to_numpy(samples["event"], unknown=0)[ties].argmax()])


def live_rows(samples: pa.Table) -> Ints:
    """Among one allocator's samples, the allocations that no later sample frees or replaces."""
    known = np.flatnonzero(to_numpy(samples["address"].is_valid()))[::-1]
    _, first = np.unique(to_numpy(samples["address"], unknown=0)[known], return_index=True)
    last = np.sort(known[first])
    return last[_allocates(samples)[last]]


def origin_rows(samples: pa.Table) -> Ints:
    """For a release, the allocation that it ends if that was recorded; else the sample itself."""
    addresses, allocates = to_numpy(samples["address"], unknown=0), _allocates(samples)
    order = np.argsort(addresses, kind="stable")
    earlier, later = order[:-1], order[1:]
    paired = (addresses[earlier] == addresses[later]) & allocates[earlier] & ~allocates[later]
    origins = np.arange(len(samples))
    origins[later[paired]] = earlier[paired]
    return origins


def _allocates(samples: pa.Table) -> Mask:
    return to_numpy(pc.equal(samples["activity"], "allocation"), unknown=False)


def highest_rows(samples: pa.Table, count: int) -> Ints:
    """At most `count` samples: the highest of each stretch, so that no peak is lost."""
    if len(samples) <= count:
        return np.arange(len(samples))
    width, longer = divmod(len(samples), count)
    split = (count - longer) * width
    used = in_use_bytes(samples)
    short = used[:split].reshape(-1, width).argmax(axis=1) + np.arange(0, split, width)
    long = used[split:].reshape(-1, width + 1).argmax(axis=1) + np.arange(longer) * (width + 1)
    return np.concatenate([short, long + split])


def described(samples: pa.Table, rows: Ints, *also: str) -> pa.Table:
    """Those samples, each release with the op and tensor of its allocation."""
    chosen, origins = samples.take(rows), origin_rows(samples)[rows]
    for name in (*DESCRIPTION, *also):
        position = chosen.schema.get_field_index(name)
        chosen = chosen.set_column(position, name, samples[name].take(origins))
    return chosen
