"""The routes of the tab's SQL editor."""

import importlib
from decimal import Decimal
from types import ModuleType
from typing import Any

import pyarrow as pa

from tb_tpu_profile.api.csv_text import to_csv
from tb_tpu_profile.api.plain import rows_keeping_non_finite
from tb_tpu_profile.model.errors import ProfileError, UsageError
from tb_tpu_profile.web.messages import CSV, Reply
from tb_tpu_profile.web.routes.route import Call, Route

ROWS_SHOWN = 10_000
_EXACT = 2**53  # JavaScript rounds integers beyond it


def _sql() -> ModuleType:
    """Imported late: DuckDB would hold up the first view, and most visits never use it."""
    return importlib.import_module("tb_tpu_profile.api.sql")


def _result(call: Call) -> pa.Table:
    profile = call.selected_hosts()
    try:
        return _sql().query(profile, call.required("query"))
    except ProfileError as error:
        profile.check_readable()  # otherwise the fault lies in the query
        raise UsageError(str(error)) from error


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _exact(value: Any) -> Any:
    too_long = isinstance(value, int | Decimal) and not -_EXACT <= value <= _EXACT
    return str(value) if too_long else value


def _rows(call: Call) -> dict[str, Any]:
    table = _result(call)
    rows = [list(row.values()) for row in rows_keeping_non_finite(table.slice(0, ROWS_SHOWN))]
    return {
        "row_count": table.num_rows,
        "columns": [
            {
                "name": field.name,
                "numeric": _is_number(field.type),
                "values": [_exact(row[at]) for row in rows],
            }
            for at, field in enumerate(table.schema)
        ],
    }


def _csv(call: Call) -> Reply:
    return Reply(to_csv(_result(call)).encode(), CSV, download_as="query.csv")


ROUTES = {
    "api/sql": Route(_rows),
    "api/sql/csv": Route(_csv),
    "api/sql/schema": Route(lambda call: _sql().describe()),
}
