"""Running one SELECT over a run. It cannot reach files, the network, extensions or settings."""

import contextlib
import functools
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, TypeVar

import duckdb
import pyarrow as pa

from tb_tpu_profile.api.sql_sources import Sources
from tb_tpu_profile.api.sql_tables import TABLES
from tb_tpu_profile.model import stopping
from tb_tpu_profile.model.errors import ProfileError
from tb_tpu_profile.model.units import format_bytes
from tb_tpu_profile.store import budgets
from tb_tpu_profile.store.profile import StoredProfile
from tb_tpu_profile.store.run_files import RunFiles

T = TypeVar("T")

SECONDS = 60.0
MEMORY_BYTES = 2 << 30  # for the work, and again for a result that is held whole
_LEAST_MEMORY_BYTES = 256 << 20
_BATCH_ROWS = 1 << 15

# One query uses every core, so taking turns costs little, and they share one budget.
_QUEUE = threading.Semaphore()


class Order(NamedTuple):
    """What a table on screen does to a result."""

    search: str = ""  # words that a row's texts must all hold
    column: int | None = None  # to sort by, counted from 0
    descending: bool = False
    limit: int | None = None


def query(profile: StoredProfile, text: str, seconds: float = SECONDS) -> pa.Table:
    with streamed(profile, text, seconds) as reader:
        batches, size = [], 0
        for batch in reader:
            batches.append(batch)
            size += batch.nbytes
            if size > MEMORY_BYTES:
                raise ProfileError(f"The result is over {format_bytes(MEMORY_BYTES)}. Add a LIMIT.")
        return pa.Table.from_batches(batches, reader.schema)


def first_rows(reader: pa.RecordBatchReader, most: int) -> tuple[pa.Table, int]:
    """And how many there are in all."""
    batches, count = [], 0
    for batch in reader:
        if count < most:
            batches.append(batch.slice(0, most - count))
        count += len(batch)
    return pa.Table.from_batches(batches, reader.schema), count


@contextlib.contextmanager
def streamed(
    profile: StoredProfile, text: str, seconds: float = SECONDS, order: Order | None = None
) -> Iterator[pa.RecordBatchReader]:
    """The result in batches. Only the time spent waiting for them counts towards `seconds`."""
    _check_is_one_select(text)
    sources, memory = Sources(profile, text), _memory_bytes(profile)
    with (
        stopping.turn(_QUEUE),
        _connect(memory) as connection,
        ThreadPoolExecutor(1, "sql") as pool,
    ):
        running = _Running(connection, sources, pool, seconds, memory)
        try:
            yield running.reader(text, order)
        finally:
            running.stop()


class _Running:
    """DuckDB works in another thread, a batch ahead, while this one watches for reasons to stop."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        sources: Sources,
        pool: ThreadPoolExecutor,
        seconds: float,
        memory_bytes: int,
    ) -> None:
        self._memory_bytes = memory_bytes
        self._connection, self._sources, self._pool = connection, sources, pool
        self._seconds = self._seconds_left = seconds
        self._pending: Future[Any] | None = None

    def reader(self, text: str, order: Order | None) -> pa.RecordBatchReader:
        def start() -> tuple[list[str], pa.RecordBatchReader]:
            self._sources.register(self._connection)
            result = self._connection.sql(text)
            ordered = _ordered(result, order) if order else result
            return result.columns, ordered.to_arrow_reader(_BATCH_ROWS)

        def batches() -> Iterator[pa.RecordBatch]:
            fetch = functools.partial(next, source, None)
            coming = self._submit(fetch)
            while (batch := self._result(coming)) is not None:
                coming = self._submit(fetch)
                yield batch.rename_columns(names)

        names, source = self._result(self._submit(start))
        schema = pa.schema(map(pa.field, names, source.schema.types))
        return pa.RecordBatchReader.from_batches(schema, batches())

    def _submit(self, work: Callable[[], T]) -> Future[T]:
        self._pending = self._pool.submit(work)
        return self._pending

    def _result(self, pending: Future[T]) -> T:
        deadline = time.monotonic() + self._seconds_left
        while True:
            stopping.check()
            if time.monotonic() > deadline:
                advice = "`tb-tpu-profile query --timeout` allows more."
                raise ProfileError(f"The query was stopped after {self._seconds:g} s. {advice}")
            if wait([pending], stopping.POLL_SECONDS).done:
                break
        self._seconds_left = deadline - time.monotonic()
        try:
            result = pending.result()
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise self._sources.failure or ProfileError(
                _explain(error, self._memory_bytes)
            ) from None
        if self._sources.failure:
            raise self._sources.failure
        return result

    def stop(self) -> None:
        self._sources.is_over = True
        # DuckDB forgets an interrupt that precedes the execution.
        while self._pending and not self._pending.done():
            self._connection.interrupt()
            wait([self._pending], stopping.POLL_SECONDS)


def _ordered(result: duckdb.DuckDBPyRelation, order: Order) -> duckdb.DuckDBPyRelation:
    """By position, since a result's names may repeat."""
    numbers = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)")
    texts = [f"#{n}" for n, kind in enumerate(result.types, 1) if not numbers.fullmatch(str(kind))]
    text = duckdb.SQLExpression(f"lower(concat_ws(' ', {', '.join([*texts, 'NULL'])}))")
    for word in order.search.lower().split():
        holds = duckdb.FunctionExpression("contains", text, duckdb.ConstantExpression(word))
        result = result.filter(holds)
    if order.column is not None and order.column < len(result.types):
        result = result.order(f"#{order.column + 1} {'DESC' * order.descending} NULLS LAST")
    return result if order.limit is None else result.limit(order.limit)


def _memory_bytes(profile: StoredProfile) -> int:
    """What the run leaves of the budget, but enough to work with."""
    budget = budgets.memory_bytes()
    return min(MEMORY_BYTES, max(budget - profile.likely_bytes, budget // 4, _LEAST_MEMORY_BYTES))


def _connect(memory_bytes: int = _LEAST_MEMORY_BYTES) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_community_extensions": False,
            "memory_limit": f"{memory_bytes}B",
            "temp_directory": "",
            # DuckDB 1.5 would push a kind of filter into Arrow scans that they then refuse.
            "disabled_optimizers": "join_filter_pushdown",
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


_parser = functools.cache(_connect)  # opening a database takes longer than most queries


def _check_is_one_select(text: str) -> None:
    if re.search("[\ud800-\udfff]", text):
        raise ProfileError("The query is not valid UTF-8.")
    try:
        with _parser().cursor() as connection:
            statements = connection.extract_statements(text)
    except duckdb.Error as error:
        raise ProfileError(_explain(error)) from None
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        # To find a PIVOT's columns, DuckDB would first create a type.
        pivots = re.search(r"\bpivot\b", text, re.IGNORECASE)
        advice = " Give PIVOT its columns: ON track IN ('a', 'b')." if pivots else ""
        raise ProfileError(f"A query must be exactly one SELECT statement.{advice}")


def _explain(error: Exception, memory_bytes: int = _LEAST_MEMORY_BYTES) -> str:
    message = str(error)
    if "Out of Memory" in message:
        return f"The query needs more than its {format_bytes(memory_bytes)} of memory."
    if isinstance(error, duckdb.PermissionException):
        return "A query can read the run's tables only, not files or the network."
    if isinstance(error, duckdb.CatalogException) and "Table with name" in message:
        names = ", ".join(table.name for table in TABLES)
        return f"{message.splitlines()[0]} The tables are: {names}."
    return message


@functools.cache
def describe() -> list[dict[str, Any]]:
    """The schema, which is the same for every run, so an empty one tells it."""
    sources = Sources(StoredProfile(RunFiles("", "", "", (), (), 0)), "SHOW TABLES")
    described = []
    with _connect() as connection:
        sources.register(connection)
        for table in TABLES:
            found = connection.sql(f"DESCRIBE {table.name}").fetchall()
            columns = [{"name": name, "type": kind} for name, kind, *_ in found]
            described.append({"name": table.name, "about": table.about, "columns": columns})
    return described
