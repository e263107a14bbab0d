"""Counter events: each numeric argument is one series of its process."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.model.columns import make_table, take_or_null, to_numpy
from tb_tpu_profile.model.contents import Notice
from tb_tpu_profile.model.schemas.recorded import COUNTERS
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.readers.chrome.arguments import arguments_at
from tb_tpu_profile.readers.chrome.clock import Clock
from tb_tpu_profile.readers.chrome.scanning import Scanned
from tb_tpu_profile.readers.drafts import distinct_groups
from tb_tpu_profile.readers.texts import joined, parse_numbers


def read_counters(
    source: Source, scanned: Scanned, clock: Clock, processes: Sequence[str], notices: list[Notice]
) -> pa.Table:
    """`processes` names the process of each scanned thread."""
    rows = np.flatnonzero(scanned.has_phase("C") & clock.usable)
    samples = arguments_at(source, scanned.offset[rows])
    values = parse_numbers(samples["value"].combine_chunks(), pa.float64())
    if values.null_count:
        message = "Counter values that are not numbers were skipped."
        notices.append(Notice("counter-not-a-number", message, values.null_count))
    samples, values = samples.filter(values.is_valid()), values.drop_null()
    rows = rows[to_numpy(samples["event"])]
    keys = samples["key"].combine_chunks().dictionary_encode()
    identifier = scanned.reference("id", rows)

    series, first = distinct_groups(scanned.label("name", rows), identifier, to_numpy(keys.indices))
    name = scanned.label_text("name", rows[first]).fill_null("")
    name = pc.coalesce(
        joined(name, "[", take_or_null(scanned.strings, identifier[first]), "]"), name
    )
    key = keys.take(first).dictionary_decode().cast(pa.large_string())
    implied = pc.or_(pc.equal(key, "value"), pc.equal(key, name))
    names = _sorted_dictionary(pc.if_else(implied, name, joined(name, " ", key))).take(series)
    owners = _sorted_dictionary(pa.array(processes, pa.string())).take(scanned.thread[rows])

    time = clock.time_ps[rows]
    order = np.lexsort((time, to_numpy(names.indices), to_numpy(owners.indices)))
    columns = {"process": owners, "name": names, "time_ps": time, "value": values}
    return make_table(COUNTERS, columns).take(order)


def _sorted_dictionary(texts: pa.Array) -> pa.Array:
    distinct = texts.unique().sort()
    return pa.DictionaryArray.from_arrays(pc.index_in(texts, distinct), distinct.cast(pa.string()))
