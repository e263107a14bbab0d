"""The routes of the tab's SQL editor. DuckDB is imported late: most visits never use it."""

import contextlib
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, Any, Literal

import msgspec
import pyarrow as pa

from tb_tpu_profile.api.row_text import column_values, csv_pieces, is_number
from tb_tpu_profile.model.errors import ProfileError, UsageError
from tb_tpu_profile.views import replies
from tb_tpu_profile.web.messages import CSV, Reply
from tb_tpu_profile.web.routes.route import Call, Route, file_reply

ROWS_SHOWN = 10_000
_EXACT = 2**53  # JavaScript rounds integers beyond it
# A column's name, or one of the aggregates that keep its unit. DuckDB names others by their text.
_WITH_UNIT = re.compile(
    r"(?:(?:sum|avg|mean|median|min|max)\((?:\w+\.)?)?(?!\w*per_)\w*(?P<unit>_ps|bytes)\)?"
)


class SqlColumn(replies.Reply):
    name: str
    numeric: bool
    unit: Literal["time", "bytes"] | None
    values: list[Any]


class SqlResult(replies.Reply):
    row_count: int
    columns: list[SqlColumn]


class SchemaColumn(replies.Reply):
    name: str
    type: str


class SchemaTable(replies.Reply):
    name: str
    about: str
    columns: list[SchemaColumn]


@contextlib.contextmanager
def _result(call: Call, sort: str = "", limit: int | None = None) -> Iterator[pa.RecordBatchReader]:
    """`sort` is a column's number, with - before it to descend."""
    from tb_tpu_profile.api import sql

    if not re.fullmatch(r"(-?[0-9]{1,6})?", sort):
        raise UsageError(f"sort must be a column's number, not {sort!r}.")
    column = abs(int(sort)) if sort else None
    order = sql.Order(call.params.get("search", ""), column, sort.startswith("-"), limit)
    profile = call.selected_hosts()
    try:
        with sql.streamed(profile, call.required("query"), order=order) as reader:
            yield reader
    except ProfileError as error:
        profile.check_readable()  # otherwise the fault lies in the query
        raise UsageError(str(error)) from error


def _exact(value: Any) -> Any:
    too_long = isinstance(value, int | Decimal) and not -_EXACT <= value <= _EXACT
    return str(value) if too_long else value


def _column(name: str, column: pa.ChunkedArray) -> SqlColumn:
    numeric = is_number(column.type)
    found = _WITH_UNIT.fullmatch(name) if numeric else None
    unit: Any = found and ("time" if found["unit"] == "_ps" else "bytes")
    return SqlColumn(name, numeric, unit, list(map(_exact, column_values(column))))


def _rows(call: Call) -> SqlResult:
    from tb_tpu_profile.api.sql import first_rows

    with _result(call) as reader:
        table, count = first_rows(reader, ROWS_SHOWN)
    if sort := call.params.get("sort"):  # with a limit, sorting holds no more than it keeps
        with _result(call, sort, ROWS_SHOWN) as reader:
            table = reader.read_all()
    return SqlResult(count, list(map(_column, table.column_names, table.columns)))


def _csv(call: Call) -> Reply:
    def write(file: IO[bytes]) -> None:
        with _result(call, call.params.get("sort", "")) as reader:
            file.writelines(csv_pieces(reader.schema, reader))

    return file_reply(write, CSV, "query.csv")


def _schema(call: Call) -> list[SchemaTable]:
    from tb_tpu_profile.api.sql import describe

    return msgspec.convert(describe(), list[SchemaTable])


ROUTES = {"api/sql": Route(_rows), "api/sql/csv": Route(_csv), "api/sql/schema": Route(_schema)}
