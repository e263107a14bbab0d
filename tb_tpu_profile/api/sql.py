"""Running one SELECT over a run. It cannot reach files, the network, extensions or settings."""

import functools
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import duckdb
import pyarrow as pa

from tb_tpu_profile.api.sql_tables import TABLES, SqlTable
from tb_tpu_profile.model.errors import ProfileError
from tb_tpu_profile.store.profile import StoredProfile
from tb_tpu_profile.store.run_files import RunFiles

SECONDS = 60.0
MEMORY_BYTES = 2 << 30  # for the work, and again for the result
_CHECK_SECONDS = 0.05

_LISTS_TABLES = re.compile(
    r"^\W*show\b|information_schema|\b(duckdb|sqlite|pg)_\w+|\bquery(_table)?\s*\(", re.I
)


class _Stream:
    """A table that DuckDB can scan any number of times, made afresh for each scan."""

    def __init__(self, table: SqlTable, profile: StoredProfile, state: "_State") -> None:
        self._table = table
        self._profile = profile
        self._state = state

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        reader = pa.RecordBatchReader.from_batches(self._table.streamed_schema, self._batches())
        return reader.__arrow_c_stream__(requested_schema)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        try:
            for piece in self._table.rows(self._profile):
                yield from piece.to_batches()
        except ProfileError as error:
            self._state.failure = error  # DuckDB would bury it in a traceback
            raise


class _State:
    failure: ProfileError | None = None


def query(profile: StoredProfile, text: str, seconds: float = SECONDS) -> pa.Table:
    state = _State()
    with _connect() as connection:
        try:
            _check_is_one_select(connection, text)
            _register(connection, profile, text, state)
            return _run(connection, text, state, seconds)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise state.failure or ProfileError(_explain(error)) from None


def _run(
    connection: duckdb.DuckDBPyConnection, text: str, state: _State, seconds: float
) -> pa.Table:
    """In another thread, because the one that waits for DuckDB may not notice Ctrl-C."""
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor(1, "sql") as pool:
        result = pool.submit(lambda: _collect(connection.sql(text), state))
        try:
            while wait([result], _CHECK_SECONDS).not_done:
                if time.monotonic() > deadline:
                    advice = "`tb-tpu-profile query --timeout` allows more."
                    raise ProfileError(f"The query was stopped after {seconds:g} s. {advice}")
            return result.result()
        finally:
            while not result.done():  # DuckDB forgets an interrupt that precedes the execution
                connection.interrupt()
                wait([result], _CHECK_SECONDS)


def _connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_community_extensions": False,
            "memory_limit": f"{MEMORY_BYTES}B",
            "temp_directory": "",
        }
    )
    for setting in (
        "enable_progress_bar = false",
        "python_enable_replacements = false",
        "enable_external_access = false",
        "disabled_filesystems = 'LocalFileSystem'",
        "lock_configuration = true",
    ):
        connection.execute(f"SET {setting}")
    return connection


def _check_is_one_select(connection: duckdb.DuckDBPyConnection, text: str) -> None:
    if re.search("[\ud800-\udfff]", text):
        raise ProfileError("The query is not valid UTF-8.")
    statements = connection.extract_statements(text)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        # To find a PIVOT's columns, DuckDB would first create a type.
        pivots = re.search(r"\bpivot\b", text, re.IGNORECASE)
        advice = " Give PIVOT its columns: ON track IN ('a', 'b')." if pivots else ""
        raise ProfileError(f"A query must be exactly one SELECT statement.{advice}")


def _register(
    connection: duckdb.DuckDBPyConnection, profile: StoredProfile, text: str, state: _State
) -> None:
    """Only the tables that the text names are worked out."""
    words = set(re.findall(r"\w+", text.lower()))
    named = [table for table in TABLES if table.name in words or _LISTS_TABLES.search(text)]
    profile.prepare()
    if any(table.name != "notices" for table in named):
        profile.check_readable()
    for table in named:
        streamed = table.streamed_schema is not None
        rows = _Stream(table, profile, state) if streamed else table.rows(profile)
        connection.register(table.name, rows)


def _collect(result: Any, state: _State) -> pa.Table:
    open_reader = getattr(result, "to_arrow_reader", None) or result.fetch_arrow_reader
    reader = open_reader(1 << 16)
    batches, size = [], 0
    for batch in reader:
        batches.append(batch)
        size += batch.nbytes
        if size > MEMORY_BYTES:
            raise ProfileError(f"The result is over {MEMORY_BYTES >> 30} GiB. Add a LIMIT.")
    if state.failure:
        raise state.failure
    return pa.Table.from_batches(batches, reader.schema)


def _explain(error: Exception) -> str:
    message = str(error)
    if "Out of Memory" in message:
        return f"The query needs more than its {MEMORY_BYTES >> 30} GiB of memory."
    if isinstance(error, duckdb.PermissionException):
        return "A query can read the run's tables only, not files or the network."
    if isinstance(error, duckdb.CatalogException) and "Table with name" in message:
        names = ", ".join(table.name for table in TABLES)
        return f"{message.splitlines()[0]} The tables are: {names}."
    return message


@functools.cache
def describe() -> list[dict[str, Any]]:
    """The schema, which is the same for every run, so an empty one tells it."""
    empty = StoredProfile(RunFiles("", "", "", (), (), 0))
    described = []
    for table in TABLES:
        columns = query(empty, f"DESCRIBE {table.name}").to_pylist()
        columns = [{"name": c["column_name"], "type": c["column_type"]} for c in columns]
        described.append({"name": table.name, "about": table.about, "columns": columns})
    return described
