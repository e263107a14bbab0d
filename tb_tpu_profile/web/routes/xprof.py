"""XProf's public routes, with its parameters, shapes and error codes."""

import importlib
import re
from dataclasses import dataclass
from types import ModuleType
from typing import Literal

from tb_tpu_profile import __version__
from tb_tpu_profile.api.answers import why_unavailable
from tb_tpu_profile.model.errors import NotFoundError, UnavailableError, UsageError
from tb_tpu_profile.store.profile import StoredProfile
from tb_tpu_profile.web.messages import JSON, Reply, text_reply
from tb_tpu_profile.web.routes.route import Call, Route, csv_reply, file_reply
from tb_tpu_profile.web.xprof.tables import first_table_csv, is_lazy, json_parts

ALL_HOSTS = "ALL_HOSTS"


@dataclass(frozen=True)
class Tool:
    adapter: str  # a module of web.xprof
    view: str  # the tool is listed when this view has data
    # "either" is one host or all of them; "offered" also lists ALL_HOSTS among the hosts.
    hosts: Literal["all", "one", "either", "offered"] = "either"
    listed: bool = True


TOOLS = {
    "overview_page": Tool("overview_page", "overview", "all"),
    "trace_viewer@": Tool("trace_viewer", "timeline"),
    "trace_viewer": Tool("trace_viewer", "timeline", "one", listed=False),
    "input_pipeline_analyzer": Tool("input_pipeline_analyzer", "input-pipeline", "offered"),
    "framework_op_stats": Tool("framework_op_stats", "framework-ops", "offered"),
    "hlo_stats": Tool("hlo_stats", "ops"),
    "hlo_op_stats": Tool("hlo_stats", "ops", listed=False),
    "op_profile": Tool("op_profile", "op-profile"),
    "roofline_model": Tool("roofline_model", "roofline"),
    "kernel_stats": Tool("kernel_stats", "kernels", "offered"),
    "memory_profile": Tool("memory_profile", "memory-profile", "one"),
    "memory_viewer": Tool("memory_viewer", "memory-viewer", "all"),
    "graph_viewer": Tool("graph_viewer", "graph", "all"),
    "megascale_stats": Tool("megascale_stats", "pod", "offered"),
    "pod_viewer": Tool("pod_viewer", "pod", "all", listed=False),
}


def _refuse_paths(call: Call) -> None:
    if call.params.keys() & {"session_path", "run_path"}:
        raise UsageError("Only runs in the log directory are served. Name one with `run`.")


def _profile(call: Call) -> StoredProfile:
    _refuse_paths(call)
    if re.search(r"(^|[/\\])\.\.([/\\]|$)|\0", call.required("run")):
        raise UsageError("Invalid run name.")
    return call.profile()


def _runs(call: Call) -> list[str]:
    _refuse_paths(call)
    return sorted((run.name for run in call.library.runs()), reverse=True)


def _run_tools(call: Call) -> list[str]:
    profile = _profile(call)
    return [
        tag
        for tag, tool in TOOLS.items()
        if tool.listed and why_unavailable(profile, tool.view) is None and _has_data(tool, profile)
    ]


def _adapter(tool: Tool) -> ModuleType:
    return importlib.import_module(f"tb_tpu_profile.web.xprof.{tool.adapter}")


def _has_data(tool: Tool, profile: StoredProfile) -> bool:
    """A tool that shows only a part of its view says for itself whether that part is there."""
    has_data = getattr(_adapter(tool), "has_data", None)
    return has_data is None or has_data(profile)


def _hosts(call: Call) -> list[dict[str, str]]:
    names = [host.name for host in _profile(call).hosts]
    tool = TOOLS.get(call.params.get("tag", ""))
    if tool and len(names) > 1 and tool.hosts == "offered":
        names.append(ALL_HOSTS)
    return [{"hostname": name} for name in sorted(names)]


def _module_list(call: Call) -> Reply:
    return text_reply(",".join(_profile(call).module_names))


def _select_hosts(profile: StoredProfile, tool: Tool, params: dict[str, str]) -> StoredProfile:
    known = sorted(host.name for host in profile.hosts)
    asked = params.get("hosts") or params.get("host") or ALL_HOSTS
    if tool.hosts == "all" or not known:
        return profile
    names = known if asked == ALL_HOSTS else [asked] if asked in known else asked.split(",")
    if unknown := set(names) - set(known):
        raise NotFoundError(f"This run has no host named {min(unknown)}.")
    return profile.select(names[:1] if tool.hosts == "one" else names)


def _data(call: Call) -> object:
    """An adapter returns data for JSON, or a Reply where its tool answers in another format."""
    profile = _profile(call)
    tool = TOOLS.get(call.params.get("tag", ""))
    if tool is None:
        raise NotFoundError(f"No Data: `tag` must be one of {', '.join(TOOLS)}.")
    selected = _select_hosts(profile, tool, call.params)
    selected.prepare()
    selected.check_readable()
    try:
        return _adapter(tool).answer(selected, call.params)
    except UnavailableError as error:
        raise NotFoundError(f"No Data: {error}") from error


def _data_json(call: Call) -> object:
    if not is_lazy(answer := _data(call)):
        return answer
    return file_reply(lambda file: file.writelines(json_parts(answer)), JSON, None)


def _data_csv(call: Call) -> Reply:
    if (parts := first_table_csv(_data(call))) is None:
        raise UsageError("This tool's answer is not a table. Use the route `data`.")
    return csv_reply(parts, f"{call.params['tag']}.csv")


ROUTES = {
    "runs": Route(_runs),
    "run_tools": Route(_run_tools),
    "hosts": Route(_hosts),
    "module_list": Route(_module_list),
    "version": Route(lambda call: text_reply(__version__)),
    "data": Route(_data_json, heavy=True),
    "data_csv": Route(_data_csv, heavy=True),
}
