"""A second reading of each format, with the json module and XProf's protobuf classes."""

import gzip
import json
from collections import defaultdict
from decimal import Decimal

import pytest

from tests.support.xspace import XSpace

input_pipeline_pb2 = pytest.importorskip("xprof.protobuf.input_pipeline_pb2")
tf_stats_pb2 = pytest.importorskip("xprof.protobuf.tf_stats_pb2")
trace_events_old_pb2 = pytest.importorskip("xprof.protobuf.trace_events_old_pb2")


def load_json(path):
    data = path.read_bytes()
    text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode().strip()
    if text.startswith("[") and not text.endswith("]"):
        text = text.rstrip(",") + "]"
    return json.loads(text, parse_float=Decimal)


def chrome_events(path):
    """The count, the total duration in ps (None if the pairing is a judgement), the first ns."""
    trace = load_json(path)
    elements = trace if isinstance(trace, list) else trace["traceEvents"]
    base_us = Decimal(0 if isinstance(trace, list) else trace.get("baseTimeNanoseconds", 0)) / 1000
    for element in elements:
        base_us = element.get("args", {}).get("start_time_since_epoch_in_micros", base_us)
    timed = [e for e in elements if e.get("ph", "M") not in "MP"]
    slices = [e for e in timed if e["ph"] in "XBiIbnSTp"]
    total = sum(e.get("dur", 0) for e in slices if e["ph"] == "X")
    plain = not any(e["ph"] in "bS" for e in slices)
    stacks = defaultdict(list)
    for element in sorted(timed, key=lambda e: e["ts"]):
        stack = stacks[element.get("pid"), element.get("tid")]
        if element["ph"] == "B":
            stack.append(element)
        elif element["ph"] == "E" and stack:
            begin = stack.pop()
            total += element["ts"] - begin["ts"]
            plain &= element.get("name") in (None, "", begin["name"])
    end = max(e["ts"] + e.get("dur", 0) for e in timed)
    total += sum(end - begin["ts"] for stack in stacks.values() for begin in stack)
    first_ns = (base_us + min(e["ts"] for e in slices)) * 1000
    return len(slices), round(total * 10**6) if plain else None, int(first_ns)


def xplane_events(path):
    lines = [line for plane in XSpace.FromString(path.read_bytes()).planes for line in plane.lines]
    events = [(line.timestamp_ns, event) for line in lines for event in line.events]
    first_ns = min(ns + event.offset_ps // 1000 for ns, event in events)
    return len(events), sum(event.duration_ps for _, event in events), first_ns


def proto_events(path):
    events = trace_events_old_pb2.Trace.FromString(path.read_bytes()).trace_events
    first_ns = min(event.timestamp_ps for event in events) // 1000
    return len(events), sum(event.duration_ps for event in events), first_ns


def events(files):
    """One reading per host, from the richest kind of file among these."""
    for read, suffixes in (
        (xplane_events, ".xplane.pb"),
        (proto_events, ".trace"),
        (chrome_events, (".json", ".json.gz")),
    ):
        summaries = ("_page.", "_pipeline.", "_profile.", "_viewer.")
        chosen = [f for f in files if f.name.endswith(suffixes)]
        if chosen := [f for f in chosen if not any(part in f.name for part in summaries)]:
            return [read(file) for file in chosen]
    return []


def step_times_ms(path):
    if path.suffix == ".pb":
        result = input_pipeline_pb2.InputPipelineAnalysisResult.FromString(path.read_bytes())
        details = input_pipeline_pb2.PerGenericStepDetails
        return [details.FromString(step.value).step_time_ms for step in result.step_details]
    # The tooltips state each step's total, which the reader never looks at.
    cells = (cell["v"] for row in load_json(path)[0]["rows"] for cell in row["c"])
    tooltips = [cell for cell in cells if "Step time = " in str(cell)]
    return [float(tooltip.split("Step time = ")[1].removesuffix(" ms")) for tooltip in tooltips]


def framework_self_times_us(path):
    records = tf_stats_pb2.TfStatsDatabase.FromString(
        path.read_bytes()
    ).without_idle.tf_stats_record
    return [record.total_self_time_in_us for record in records]


def op_shares(path):
    categories = load_json(path)["byCategory"]["children"]
    return {
        op["name"][1:]: float(op["metrics"]["time"]) for c in categories for op in c["children"]
    }


def pod_durations_us(path):
    steps = load_json(path)["podStatsSequence"]["podStatsMap"]
    return [float(core["totalDurationUs"]) for s in steps for core in s["podStatsPerCore"].values()]
