"""Reads the arguments of chosen events again from the file."""

import numpy as np
import pyarrow as pa

from tb_tpu_profile.model.columns import Ints, make_table
from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.model.schemas.recorded import ARGUMENTS
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.native import _trace_json
from tb_tpu_profile.readers.locating import nearby_runs
from tb_tpu_profile.readers.texts import text_column

_USUAL_EVENT_BYTES = 8 << 10
_CHANGED = "it has changed since it was opened"


def arguments_at(source: Source, offsets: Ints) -> pa.Table:
    """The arguments of the events at these offsets, in file order. `event` indexes `offsets`."""
    order = np.argsort(offsets, kind="stable")
    ascending = offsets[order]
    scanner = _trace_json.ArgumentScanner()
    for end in nearby_runs(ascending)[1:]:
        margin = _USUAL_EVENT_BYTES
        while scanner.done < end:
            starts = ascending[scanner.done : end]
            length = int(starts[-1] - starts[0]) + margin
            text = source.read(int(starts[0]), length)
            try:
                scanner.scan(text, starts - starts[0])
            except ValueError:
                raise DamagedError(_CHANGED) from None
            if scanner.done < end and len(text) < length:
                raise DamagedError(_CHANGED)
            margin *= 4
    keys = text_column(scanner.keys.offsets, scanner.keys.data)
    columns = {
        "event": order[np.asarray(memoryview(scanner.event)).view(np.int64)],
        "key": keys.take(np.asarray(memoryview(scanner.key)).view(np.int32)),
        "value": text_column(scanner.value_offsets, scanner.values),
    }
    return make_table(ARGUMENTS, columns)
