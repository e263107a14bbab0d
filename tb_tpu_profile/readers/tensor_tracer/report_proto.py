"""The binary report of the summary modes: tensor_tracer_report.*"""

import re
from typing import Any

from google.protobuf.message import DecodeError

from tb_tpu_profile.model.contents import Contents, Notice
from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.model.schemas.tensor_tracer import REPORTS, REPORTS_TABLE, one_row
from tb_tpu_profile.model.source import Source, read_whole
from tb_tpu_profile.protos import message_class
from tb_tpu_profile.readers.event_files import file_name

# The configuration comes first: its version, device and mode.
_START = re.compile(rb"\n.{1,2}\n.[\w-]+\x12\x03[ct]pu\x1a.(full_tensor_)?summary", re.DOTALL)
_GRAPH_TAG = re.compile(r"\.([0-9a-f]{32})(?:\.gz|\.xz)?$")


def looks_like(head: bytes) -> bool:
    return _START.match(head) is not None


def read(source: Source) -> Contents:
    try:
        report = message_class("tensor_tracer", "Report").FromString(read_whole(source))
    except DecodeError as error:
        raise DamagedError("it is cut short, or is not a Tensor Tracer report") from error
    config = report.config
    if not config.trace_mode:
        raise DamagedError("it is not a Tensor Tracer report: it names no trace mode")
    name = file_name(source)
    tag = _GRAPH_TAG.search(name)
    contents = Contents()
    row = {
        "file": name,
        "graph_tag": tag and tag[1],
        "fingerprint": report.fingerprint or None,
        "mode": config.trace_mode,
        "settings": _settings(config),
        "signatures": [name.removeprefix("tensor_tracer_") for name in config.signatures],
        **_graph(report, contents.notices),
    }
    contents.tables[REPORTS_TABLE] = one_row(REPORTS, row)
    return contents


def _settings(config: Any) -> list[tuple[str, str]]:
    """Under the names that the text report uses."""
    settings = {
        "version": config.version,
        "device": config.device,
        "trace-mode": config.trace_mode,
        "submode": config.submode,
        "num-replicas": config.num_cores,
        "num-replicas-per-host": config.num_cores_per_host,
        "num-hosts": config.num_hosts,
    }
    return [(name, str(value)) for name, value in settings.items() if value]


def _graph(report: Any, notices: list[Notice]) -> dict[str, list[Any]]:
    nodes = report.graph.nodes
    op_names = [node.name for node in nodes]
    ops = {name: index for index, name in enumerate(op_names)}
    described = {entry.name: entry.tensor for entry in report.tensors}
    # With a fingerprint subfolder only the traced tensors are described; inputs name the rest.
    tensors = {name: index for index, name in enumerate(described)}
    sources, carried, targets = [], [], []
    dangling = 0
    for target, node in enumerate(nodes):
        for name in node.inputs:
            op, _, output = name.removeprefix("^").partition(":")
            if op not in ops:
                dangling += 1
                continue
            control = name.startswith("^")
            carried.append(
                -1 if control else tensors.setdefault(f"{op}:{output or 0}", len(tensors))
            )
            sources.append(ops[op])
            targets.append(target)
    if dangling:
        message = "Inputs that name an op missing from the report's graph were skipped."
        notices.append(Notice("damaged-report", message, dangling))
    entries = described.values()
    others = len(tensors) - len(described)
    return {
        "op_names": op_names,
        "op_types": [node.op for node in nodes],
        "tensor_names": list(tensors),
        "tensor_ops": [ops.get(name.partition(":")[0], -1) for name in tensors],
        "cache_indices": [t.cache_index if t.is_traced else -1 for t in entries] + [-1] * others,
        "reasons": [t.explanation.rpartition(" ")[2] for t in entries] + [""] * others,
        "trace_points": [t.trace_point for t in entries] + [""] * others,
        "edge_sources": sources,
        "edge_tensors": carried,
        "edge_targets": targets,
    }
