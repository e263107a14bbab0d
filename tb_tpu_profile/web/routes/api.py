"""The front end's own routes. They are private, and change with it."""

import logging

import msgspec

from tb_tpu_profile import __version__
from tb_tpu_profile.api.answers import (
    answer_json,
    find_view,
    main_table,
    member,
    result_of,
    why_unavailable,
)
from tb_tpu_profile.api.csv_text import csv_parts
from tb_tpu_profile.api.views import VIEWS, Group
from tb_tpu_profile.meaning.chips import CHIPS
from tb_tpu_profile.meaning.display import CategoryClass, category_classes
from tb_tpu_profile.model.contents import Notice
from tb_tpu_profile.model.errors import ProfileError, UnavailableError, UsageError
from tb_tpu_profile.store import headlines
from tb_tpu_profile.store.profile import StoredProfile
from tb_tpu_profile.views import replies
from tb_tpu_profile.web.messages import Reply
from tb_tpu_profile.web.routes.route import Call, Route, csv_reply


class ListedView(replies.Reply):
    name: str
    title: str
    group: Group


class ServerInfo(replies.Reply):
    version: str
    logdirs: list[str]
    capture_enabled: bool
    capture_address: str
    chips: list[str]
    views: list[ListedView]
    groups: list[Group]
    category_classes: dict[str, CategoryClass]


class RunEntry(replies.Reply, omit_defaults=True):
    name: str
    host_count: int
    step_ps: int | None = None  # these two are known only for runs that have been read
    verdict: str | None = None


class HostsRead(replies.Reply):
    done: int
    total: int


class RunInfo(replies.Reply):
    reading: HostsRead | None  # while a pod is being read, views show the hosts that are done
    unavailable: dict[str, str | None]
    notices: list[Notice]


class ReadingProgress(replies.Reply):
    stage: str
    done: int
    total: int


def _server(call: Call) -> ServerInfo:
    settings = call.settings
    return ServerInfo(
        version=__version__,
        logdirs=list(settings.logdirs.values()),
        capture_enabled=settings.capture_enabled,
        capture_address=settings.capture_address,
        chips=list(CHIPS),
        views=[ListedView(view.name, view.title, view.group) for view in VIEWS.values()],
        groups=list(Group),
        category_classes=category_classes(),
    )


def _runs(call: Call) -> list[RunEntry]:
    runs = call.library.runs()
    entries = [RunEntry(run.name, len(run.hosts)) for run in runs]
    read = headlines.recall(runs)
    for entry in entries:
        if headline := read.get(entry.name):
            entry.step_ps, entry.verdict = headline.step_ps, headline.verdict
    return entries


def _progress(call: Call) -> ReadingProgress | None:
    return msgspec.convert(call.library.progress(call.required("run")), ReadingProgress | None)


def _why_unavailable(view: str, profile: StoredProfile) -> str | None:
    try:
        return why_unavailable(profile, view)
    except ProfileError as error:
        return str(error)
    except Exception:  # a bug in one view must not cost the others; opening it will report it
        logging.getLogger(__name__).exception("Could not tell whether %s has data", view)
        return None


def _run(call: Call) -> RunInfo:
    profile = call.selected_hosts().so_far()
    done = profile.read_so_far
    return RunInfo(
        reading=None if done is None else HostsRead(done, len(profile.all_hosts)),
        unavailable={name: _why_unavailable(name, profile) for name in VIEWS},
        notices=[*profile.notices, *(Notice("unlisted", why) for why in call.library.unlisted)],
    )


def _fault_in_facts(call: Call) -> str | None:
    try:
        call.profile()
    except UsageError as error:
        return str(error)
    return None


def _view(call: Call) -> Reply:
    view, options, part = _question(call)
    if part is None and (rows := find_view(view).rows_in_tab):
        options.setdefault("limit", str(rows))
    return Reply(answer_json(call.selected_hosts().so_far(), view, options, part))


def _question(call: Call) -> tuple[str, dict[str, str], str | None]:
    view, _, part = call.rest.partition("/")
    return view, call.options("run", "hosts"), part or None


def _view_csv(call: Call) -> Reply:
    """`columns` picks some of the table's, in their order on screen."""
    view, options, part = _question(call)
    columns = options.pop("columns", "")
    result = result_of(call.selected_hosts(), view, options, part)
    if reason := member(result, "unavailable"):
        raise UnavailableError(reason)
    rows = main_table(view, result, columns)
    if rows is None:
        raise UsageError(f"{call.rest} has no table to save as CSV.")
    return csv_reply(csv_parts(rows), f"{view}.csv")


ROUTES = {
    "api/server": Route(_server),
    "api/runs": Route(_runs),
    "api/hosts": Route(lambda call: call.profile().host_names),
    "api/facts": Route(_fault_in_facts),
    "api/run": Route(_run),
    "api/progress": Route(_progress),
    "api/diagnosis": Route(lambda call: call.library.diagnosis()),
    "api/view/*": Route(_view),
    "api/csv/*": Route(_view_csv, heavy=True),
}
