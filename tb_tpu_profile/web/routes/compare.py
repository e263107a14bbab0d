"""Comparing the chosen run with a baseline, and downloading it in another format."""

import contextlib
import weakref
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tb_tpu_profile.api.answers import chosen_columns, select_hosts
from tb_tpu_profile.api.csv_text import csv_parts
from tb_tpu_profile.api.exporting import EXPORTS, exporter
from tb_tpu_profile.model.errors import UsageError
from tb_tpu_profile.store.profile import StoredProfile
from tb_tpu_profile.web.messages import Reply
from tb_tpu_profile.web.routes.route import Call, Route, csv_reply, file_reply

if TYPE_CHECKING:
    import pyarrow as pa

    from tb_tpu_profile.views.compare.view import Comparison

_LISTS = ("scopes", "ops", "categories")
_MOST_ROWS = 5000


def _baseline(call: Call) -> StoredProfile:
    base = call.profile("baseline")
    # Another job's hosts have other names; times are per device, so all of them will do.
    with contextlib.suppress(UsageError):
        base = select_hosts(base, call.params.get("hosts"))
    return base


def _comparison(call: Call) -> "Comparison":
    from tb_tpu_profile.api.comparing import comparison

    base, new = _baseline(call), call.selected_hosts()
    # Each sort and search asks again.
    return new.memo.get((comparison, weakref.ref(base)), lambda: comparison(base, new))


def _listed(call: Call, result: "Comparison") -> tuple[str, "pa.Table"]:
    """One list, in the order and with the filter that are on screen."""
    from tb_tpu_profile.views.ops.paging import arranged

    if (name := call.required("table")) not in _LISTS:
        raise UsageError(f"The table must be one of {', '.join(_LISTS)}.")
    texts = ("name", "scope") if name == "ops" else ("name",)
    search, sort = call.params.get("search", ""), call.params.get("sort")
    return name, arranged(getattr(result, name), texts, search, sort)


def _compare(call: Call) -> "Comparison":
    result = _comparison(call)
    lists = {name: getattr(result, name) for name in _LISTS}
    lists |= [_listed(call, result)] if "table" in call.params else []
    counts = result.row_counts | {name: len(rows) for name, rows in lists.items()}
    first_rows = {name: rows[:_MOST_ROWS] for name, rows in lists.items()}
    return replace(result, **first_rows, row_counts=counts)


def _compare_csv(call: Call) -> Reply:
    name, rows = _listed(call, _comparison(call))
    rows = chosen_columns(rows, call.params.get("columns", ""))
    return csv_reply(csv_parts(rows), f"compare-{name}.csv")


def _export(call: Call) -> Reply:
    to, table = call.required("to"), call.params.get("table")
    base = _baseline(call) if to == "html" and call.params.get("baseline") else None
    write, profile = exporter(to, table, base), call.selected_hosts()
    name = ".".join(filter(None, (profile.name, table, EXPORTS[to].suffix)))
    return file_reply(lambda file: write(profile, file), "application/octet-stream", name)


ROUTES = {
    "api/compare": Route(_compare),
    "api/compare.csv": Route(_compare_csv, heavy=True),
    "api/export": Route(_export, heavy=True),
}
