"""Which async and flow events belong together."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from tb_tpu_profile.model.columns import Ints, Mask, Rows, take_or_null, to_numpy
from tb_tpu_profile.readers.chrome.scanning import Scanned
from tb_tpu_profile.readers.drafts import group_numbers
from tb_tpu_profile.readers.texts import matching


class Identity(NamedTuple):
    """A number per row, equal where category, scope and id are."""

    in_process: Ints  # and the process too
    anywhere: Ints  # the same as `in_process` for ids that are declared local


def processes_of(scanned: Scanned, rows: Rows) -> Ints:
    numbers: dict[str | None, int] = {}
    of_thread = [numbers.setdefault(pid, len(numbers)) for pid, _ in scanned.threads]
    return np.array(of_thread, np.int64)[scanned.thread[rows]]


def identify(scanned: Scanned, rows: Rows) -> Identity:
    identifier, local = _identifiers(scanned, rows)
    shared = group_numbers(identifier, scanned.label("cat", rows), scanned.label("scope", rows))
    process = processes_of(scanned, rows)
    return Identity(group_numbers(shared, process), group_numbers(shared, (process + 1) * local))


def _identifiers(scanned: Scanned, rows: Rows) -> tuple[Ints, Mask]:
    plain = scanned.reference("id", rows)
    if "id2" not in scanned.references:
        return plain, np.zeros(len(rows), np.bool_)
    wrapped = take_or_null(scanned.strings, scanned.reference("id2", rows))  # {"local":"0x1"}
    inner = pc.replace_substring_regex(wrapped, r'^\{"\w+":"?|"?\}$', "")
    texts = pc.coalesce(inner, take_or_null(scanned.strings, plain))
    codes = to_numpy(texts.dictionary_encode().indices, unknown=-1)
    return codes.astype(np.int64), matching(wrapped, r'^\{"local"')
