"""The registry of file formats.

A reader module has `read(source) -> Contents` and `looks_like(head) -> bool`, which sees the
first `HEAD_BYTES` of the unpacked file. If it records events it also has
`arguments(source, contents, rows) -> Table`, and if it locates HLO, `parse_module(data, name)`.
"""

import functools
import importlib
import re
from dataclasses import dataclass
from types import ModuleType

HEAD_BYTES = 16 << 10


@dataclass(frozen=True)
class Format:
    name: str
    reader_module: str
    # Matches the end of a file name, less any .gz or .xz. What precedes it names the host.
    pattern: str
    # Of a host's files that have a rank, only the highest readable one is read.
    event_rank: int = 0
    # Its files are redundant beside a readable xplane, from which they were computed.
    summarises: bool = False
    # Its files belong to the run rather than to one host.
    shared: bool = False
    # The name is common among foreign files, so the content must agree.
    needs_sniff: bool = False

    @property
    def reader(self) -> ModuleType:
        return importlib.import_module(f"tb_tpu_profile.readers.{self.reader_module}")


def _summary(name: str, module: str, pattern: str) -> Format:
    return Format(name, f"summaries.{module}", pattern, summarises=True)


# The first name that matches wins. Content is tried in the same order.
FORMATS = (
    Format("xplane", "xplane.reader", r"xplane\.pb", event_rank=4),
    Format("riegeli", "unreadable.riegeli", r"xplane\.riegeli"),
    Format("tracetable", "unreadable.tracetable", r"tracetable"),
    Format("chrome", "chrome.reader", r"(pt\.|perfetto_)?trace\.json", event_rank=2),
    Format("trace", "trace_proto", r"trace", event_rank=3),
    _summary("op_profile", "op_profile", r"op_profile\.json"),
    _summary("input_pipeline_json", "input_pipeline_json", r"input_pipeline\.json"),
    _summary("overview_json", "overview_json", r"overview_page\.json"),
    _summary("input_pipeline_pb", "input_pipeline_pb", r"input_pipeline\.pb"),
    _summary("overview_pb", "overview_pb", r"overview_page\.pb"),
    _summary("tensorflow_stats", "tensorflow_stats", r"tensorflow_stats\.pb"),
    _summary("kernel_stats", "kernel_stats", r"kernel_stats\.pb"),
    _summary("memory_profile", "memory_profile", r"memory_profile\.(json|pb)"),
    _summary("pod_viewer", "pod_viewer", r"pod_viewer\.json"),
    Format("memory_viewer", "hlo.memory_viewer_json", r"memory_viewer\.json", shared=True),
    Format("hlo", "hlo.proto", r"(hlo_proto|hlo)\.pb", shared=True),
    Format("tracer_report", "tensor_tracer.report_proto", r"tensor_tracer_report\..*", shared=True),
    Format("tracer_events", "tensor_tracer.events", r"tfevents\..*tensor_tracer.*", shared=True),
    Format("tracer_compact", "tensor_tracer.compact", r"compact_trace\.\d+", shared=True),
    Format("tracer_full", "tensor_tracer.full", r"trace\.all", shared=True),
    Format("tracer_text", "tensor_tracer.report_text", r"txt|log", shared=True, needs_sniff=True),
    Format("metrics", "xla_metrics", r"tfevents\..*", shared=True, needs_sniff=True),
    Format("chrome_by_content", "chrome.reader", r"json", event_rank=1, needs_sniff=True),
)
BY_NAME = {format.name: format for format in FORMATS}

_NAMES = re.compile(
    r"(?:^|\.)(?:" + "|".join(f"(?P<{f.name}>{f.pattern})" for f in FORMATS) + r")(?:\.gz|\.xz)?$"
)


@functools.lru_cache(maxsize=4096)  # the same names recur in every run
def by_file_name(file_name: str) -> tuple[Format, str] | None:
    """The format that a name suggests, and the part of the name before its suffix."""
    match = _NAMES.search(file_name)
    if match is None or match.lastgroup is None:
        return None
    return BY_NAME[match.lastgroup], file_name[: match.start()]


def by_content(head: bytes) -> Format | None:
    return next((format for format in FORMATS if format.reader.looks_like(head)), None)
