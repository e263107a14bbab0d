"""One table as one Parquet file, written piece by piece."""

from collections.abc import Iterable
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from tb_tpu_profile.model import stopping
from tb_tpu_profile.model.schemas.ops import OP_TEXT

_ROWS_AT_ONCE = 1 << 15


def write_parquet(schema: pa.Schema, pieces: Iterable[pa.Table], file: IO[bytes]) -> None:
    """Op text is spelled out, since readers would take its dictionary for categories."""
    schema = pa.schema(f.with_type(pa.large_string()) if f.type == OP_TEXT else f for f in schema)
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for piece in stopping.checked(pieces):
            for batch in piece.to_batches(_ROWS_AT_ONCE) if piece.schema != schema else [piece]:
                writer.write(batch.cast(schema))
