"""Pieces of JSON for a whole column at once."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.model.columns import Ints
from tb_tpu_profile.readers.texts import joined


def microseconds(ps: Ints) -> pa.Array:
    return (
        pa.array(ps).cast(pa.decimal128(19, 0)).view(pa.decimal128(19, 6)).cast(pa.large_string())
    )


def text_of(texts: pa.Array) -> memoryview:
    """All the texts end to end, which is how Arrow holds them."""
    _, offsets, data = texts.buffers()
    first, end = np.frombuffer(offsets, np.int64)[[texts.offset, texts.offset + len(texts)]]
    return memoryview(data or b"")[first:end]


def escaped(column: pa.ChunkedArray) -> pa.Array:
    """The inside of a JSON string for each text."""
    texts = column.cast(pa.large_string()).combine_chunks()
    if not len(texts):
        return texts
    data = np.frombuffer(text_of(texts), np.uint8)
    special = np.unique(data[(data < 0x20) | (data == ord('"')) | (data == ord("\\"))])
    for character in map(chr, special[::-1]):  # the backslash first
        texts = pc.replace_substring(texts, character, json.dumps(character)[1:-1])
    return texts


def object_members(table: pa.Table, owners: Ints, count: int) -> pa.Array:
    """The inside of `count` objects. Each row's `key` and `value` go to the one in `owners`."""
    keys, values = escaped(table["key"]), escaped(table["value"].fill_null(""))
    members = joined('"', keys, '":"', values, '"')
    if (owners[1:] < owners[:-1]).any():
        members = members.take(np.argsort(owners, kind="stable"))
    offsets = np.append(0, np.cumsum(np.bincount(owners, minlength=count)))
    lists = pa.LargeListArray.from_arrays(offsets, members)
    return pc.binary_join(lists, pa.scalar(",", pa.large_string()))
