"""One table as one Parquet file, written piece by piece."""

from collections.abc import Iterable
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq


def write_parquet(schema: pa.Schema, pieces: Iterable[pa.Table], file: IO[bytes]) -> None:
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for piece in pieces:
            writer.write_table(piece)
