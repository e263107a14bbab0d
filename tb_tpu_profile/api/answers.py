"""Asking a view about a run."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from tb_tpu_profile.api.first_screens import first_screen
from tb_tpu_profile.api.given import is_fact, with_facts
from tb_tpu_profile.api.importing import import_meanwhile
from tb_tpu_profile.api.plain import is_long_table, screenful, to_json, to_plain
from tb_tpu_profile.api.views import PANELS, VIEWS, View
from tb_tpu_profile.model.errors import UnavailableError, UsageError
from tb_tpu_profile.store.profile import StoredProfile


def find_view(name: str) -> View:
    if name not in (views := VIEWS | PANELS):
        raise UsageError(f"There is no view {name!r}. The views are: {', '.join(views)}.")
    return views[name]


def select_hosts(profile: StoredProfile, hosts: Any) -> StoredProfile:
    """`hosts` is a list of names, a comma-separated one, or None for those already selected."""
    if not hosts:
        return profile
    if isinstance(hosts, str):
        hosts = [hosts] if hosts in profile.host_names else hosts.split(",")
    return profile.select(hosts)


def _read(profile: StoredProfile) -> None:
    profile.prepare()
    profile.check_readable()


def why_unavailable(profile: StoredProfile, view: str) -> str | None:
    _read(profile)
    if not profile.has_data:
        reasons = [notice.message for notice in profile.notices[:3]]
        return " ".join(reasons) or "The files of this run are empty. Capture the profile again."
    return find_view(view).module.unavailable(profile)


def answer_json(
    profile: StoredProfile,
    view: str,
    options: Mapping[str, Any],
    part: str | None = None,
    brief: bool = False,
) -> bytes:
    """The view's result, or `{"unavailable": why}`, encoded once. `brief` gives a `screenful`."""
    profile = with_facts(profile, options)
    options = {name: value for name, value in options.items() if not is_fact(name)}

    def encode() -> bytes:
        result = result_of(profile, view, options, part)
        return to_json(screenful(result) if brief else result)

    if part is not None or any(options[name] is not None for name in options.keys() - {"hosts"}):
        return encode()
    found = find_view(view)

    def work_out() -> bytes:
        import_meanwhile(found, chosen.head_start)
        _read(chosen)
        return encode()

    if options.keys() - {"hosts"}:  # they are all None, but may be misspelled
        _function(view, part, options)
    chosen = select_hosts(profile, options.get("hosts"))
    return first_screen(chosen, view + " in brief" * brief, work_out)


def answer(
    profile: StoredProfile, view: str, options: Mapping[str, Any], part: str | None = None
) -> dict[str, Any]:
    """The same as plain data."""
    return msgspec.json.decode(answer_json(profile, view, options, part))


def result_of(
    profile: StoredProfile, view: str, options: Mapping[str, Any], part: str | None = None
) -> Any:
    """What the view itself returns, which may hold Arrow and NumPy values; see `plain`."""
    function = _function(view, part, options)
    profile = select_hosts(with_facts(profile, options), options.get("hosts"))
    try:
        reason = why_unavailable(profile, view)
        return {"unavailable": reason} if reason else function(profile)
    except UnavailableError as error:
        return {"unavailable": str(error)}


def _function(
    view: str, part: str | None, options: Mapping[str, Any]
) -> Callable[[StoredProfile], Any]:
    from tb_tpu_profile.api.options import coerce_options

    module = find_view(view).module
    function = module.view if part is None else getattr(module, "PARTS", {}).get(part)
    if function is None:
        raise UsageError(f"The view {view} has no part {part!r}.")
    own = {name: value for name, value in options.items() if name != "hosts" and not is_fact(name)}
    return functools.partial(function, **coerce_options(function, own))


def member(result: Any, name: str) -> Any:
    """Of a struct or a mapping; None if it has no such."""
    return result.get(name) if isinstance(result, Mapping) else getattr(result, name, None)


def chosen_columns(rows: Any, columns: str) -> Any:
    """`columns` is a comma-separated list; without it, all of them."""
    if not columns:
        return rows
    if not set(columns.split(",")) <= set(known := getattr(rows, "column_names", ())):
        raise UsageError(f"The columns must be among: {', '.join(known)}.")
    return rows.select(columns.split(","))


def main_table(view: str, result: Any, columns: str = "") -> Any:
    """The rows that CSV shows, or None if the view has no one table."""
    rows = chosen_columns(member(result, getattr(find_view(view).module, "TABLE", "")), columns)
    # Arrow has headings even where it has no rows.
    stays = rows is None or is_long_table(rows) or (hasattr(rows, "schema") and not rows)
    return rows if stays else to_plain(rows)
