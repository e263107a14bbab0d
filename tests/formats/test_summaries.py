"""The summary files of TPU Nodes and of TensorFlow 2."""

import json

import pytest

from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.model.source import MemorySource
from tb_tpu_profile.readers.formats import BY_NAME
from tests.formats import samples
from tests.formats.traces import US, codes

MS = 10**9


def read(format, sample):
    return BY_NAME[format].reader.read(MemorySource(samples.encoded(sample)))


def known(contents, table):
    rows = contents.tables[table].to_pylist()
    return [{key: value for key, value in row.items() if value is not None} for row in rows]


def column(contents, table, name):
    return contents.tables[table][name].to_pylist()


def test_overview_json():
    contents = read("overview_json", samples.overview_json())
    assert (contents.facts.hardware, contents.facts.device_type) == ("TPU", "TPU v2")
    assert contents.facts.reported == {
        "mxu_utilization": 0.485,
        "device_idle_share": 0,
        "host_idle_share": 0.875,
        "input_share": 17.5 / 30,
        "step_time_ps": {
            "mean": 15 * MS,
            "deviation": 7.1 * MS,
            "minimum": 10 * MS,
            "maximum": 20 * MS,
        },
        "top_ops": [
            {
                "name": "conv1/Conv2D",
                "type": "Conv2D",
                "self_share": 0.5,
                "flops_per_second": 2.5e9,
            },
            {"name": "infeed", "type": None, "self_share": 0.25, "flops_per_second": None},
        ],
        "host_count": 1,
        "core_count": 8,
        "replica_count": 4,
        "cores_per_replica": 2,
        "statements": [{"topic": "input", "level": "host", "text": "Input-bound"}],
        "tips": [
            {
                "topic": "host",
                "text": "Read this if idle is <10% & falls",
                "links": ["https://example.org/?a=1&b=2"],
            }
        ],
    }
    assert codes(contents.notices) == {"impossible-value": 1}  # 700% of the bandwidth
    assert known(contents, "steps")[0] == {
        "step": 7,
        "label": "7",
        "inferred": False,
        "duration_ps": 10 * MS,
        "compute_ps": 6 * MS,
        "input_ps": 3.5 * MS,
        "idle_ps": 0.5 * MS,
    }


@pytest.mark.parametrize(
    "columns", ["noninfeedTimeMs infeedTimeMs", "tcComputeTimeMs tcInfeedTimeMs"]
)
def test_step_columns_of_other_eras(columns):
    cols = [{"id": id} for id in ["stepnum", *columns.split()]]
    table = {"cols": cols, "rows": [{"c": [{"v": "train 3"}, {"v": 2}, {"v": 1}]}]}
    (step,) = known(read("input_pipeline_json", [table]), "steps")
    assert (step["step"], step["compute_ps"], step["input_ps"]) == (3, 2 * MS, MS)
    assert step["duration_ps"] == 3 * MS


def test_input_pipeline_json():
    contents = read("input_pipeline_json", samples.input_pipeline_json())
    times = {"occurrences": 20, "total_ps": 3 * MS, "self_ps": 2 * MS}
    assert known(contents, "input_ops") == [
        {"name": "Iterator::Map", "category": "Preprocessing", **times}
    ]
    reported = contents.facts.reported
    assert reported["input_time_ps"] == {"Enqueue": 0, "Preprocessing": 2 * MS}
    assert reported["slowest_input_cores"] == {"7": "a:6"}
    assert reported["input_statement"]["text"] == "Input-bound"


@pytest.mark.parametrize(
    ("hardware", "part"), [("GPU", "host_ps"), ("CPU_ONLY", "compute_ps"), ("TPU", "compute_ps")]
)
def test_input_pipeline_pb(hardware, part):
    contents = read("input_pipeline_pb", samples.input_pipeline_pb(hardware))
    (step,) = known(contents, "steps")
    assert (step["step"], step["duration_ps"], step[part]) == (3, 10 * MS, 6 * MS)
    assert (step["input_ps"], step["idle_ps"]) == (3 * MS, MS)
    assert contents.facts.hardware == hardware[:3]
    assert contents.facts.reported["step_input_share"]["mean"] == 0.3
    assert contents.facts.reported["input_statement"]["level"] == "host"
    assert column(contents, "input_ops", "total_ps") == [3 * MS]


def test_a_capture_without_steps_has_no_step_time():
    result = samples.input_pipeline_pb()
    for field in ("step_details", "step_time_summary", "input_percent_summary"):
        result.ClearField(field)
    contents = read("input_pipeline_pb", result)
    assert "steps" not in contents.tables
    assert not contents.facts.reported.keys() & {"step_time_ps", "step_input_share", "input_share"}


def test_overview_pb():
    contents = read("overview_pb", samples.overview_pb())
    reported = contents.facts.reported
    assert (contents.facts.hardware, contents.facts.device_type) == ("GPU", "Nvidia GPU (Volta)")
    assert (reported["compute_16bit_share"], reported["compute_32bit_share"]) == (0, 1)
    assert not reported.keys() & {"mxu_utilization", "device_idle_share", "host_count"}
    assert reported["statements"] == [
        {"topic": "kernel_launch", "level": "high", "text": "Launches"}
    ]
    assert reported["tips"] == [{"topic": "host", "text": "trace_viewer", "links": []}]
    assert [notice.message for notice in contents.notices] == ["No step marker observed"]


def test_framework_ops_are_counted_once_and_idle_is_no_op():
    contents = read("tensorflow_stats", samples.tensorflow_stats())
    shared = {"occurrences": 4, "total_ps": 20 * US, "self_ps": 15 * US, "eager": False}
    assert known(contents, "framework_ops") == [
        {"side": "device", "type": "MatMul", "name": "a", "flops": 40_000, **shared},
        {"side": "host", "type": "Cast", "name": "b", **shared},
    ]
    assert contents.facts.reported == {"device_idle_ps": 50 * US}


def test_an_idle_time_that_overflowed_is_unknown():
    contents = read("tensorflow_stats", samples.tensorflow_stats(idle_us=2**63 / 1e6))
    assert (contents.facts.reported, codes(contents.notices)) == ({}, {"impossible-value": 1})


def test_kernel_stats():
    (kernel,) = known(read("kernel_stats", samples.kernel_stats()), "kernels")
    expected = {"name": "gemm", "op": "a", "grid": "4,2,1", "occupancy": 0.5, "total_ps": 90_000}
    assert kernel.items() >= expected.items()
    empty = read("kernel_stats", b"")
    assert (empty.tables, empty.notices) == ({}, [])


@pytest.mark.parametrize("name", ["a.memory_profile.pb", "a.memory_profile.json"])
def test_memory_profile(name):
    contents = read(*samples.FILES[name])
    assert column(contents, "allocator_samples", "heap_bytes") == [364, 300]
    assert column(contents, "allocator_samples", "activity") == ["allocation", "deallocation"]
    (peak,) = known(contents, "allocator_peaks")
    assert (peak["allocator"], peak["time_ps"], peak["capacity_bytes"]) == ("GPU_0_bfc", 5, 1000)
    live = known(contents, "allocations_at_peak")
    assert [(row["op"], row["remainder"]) for row in live] == [
        ("preallocated", True),
        ("conv", False),
    ]
    assert sum(row["allocation_bytes"] * row["count"] for row in live) == peak["heap_bytes"]


def test_op_profile_with_shares_only():
    contents = read("op_profile", samples.op_profile_2018())
    (op,) = known(contents, "ops")
    assert [fused["name"] for fused in json.loads(op.pop("reported_fused"))] == ["dot.1"]
    assert op == {
        "name": "fusion",
        "category": "convolution",
        "scope": "a/MatMul",
        "op_type": "MatMul",
        "text": "%fusion = fusion()",
        "costs_estimated": False,
        "reported_time_share": 0.75,
        "reported_flop_utilization": 0.5,
        "reported_bandwidth_utilization": 0.1,
    }
    assert contents.facts.reported["op_idle_share"] == 0.25


def test_op_profile_with_programs_duplicates_and_pruning():
    contents = read("op_profile", samples.op_profile_2024())
    first, second = known(contents, "ops")
    assert (first["name"], second["name"], second["deduplicated_name"]) == ("f.1", "f.2", "f.1")
    expected = {"program_id": 2**63 + 1, "category": "loop fusion", "source": "a.py:3"}
    expected |= {"self_ps": 300, "flops": 100, "model_flops": 50, "bytes": 10, "hbm_bytes": 8}
    assert first.items() >= expected.items()
    reported = contents.facts.reported
    assert [group["total_ps"] for group in reported["op_groups"]] == [1000, 800, 800]
    assert (reported["op_idle_ps"], codes(contents.notices)) == (200, {"ops-pruned": 2})


def test_a_loop_keeps_only_its_own_time():
    body = {"name": "%add", "metrics": {"time": 0.75}, "xla": {"expression": "add()"}}
    loop = {"name": "%while", "metrics": {"time": 1}, "xla": {"expression": "while()"}}
    root = {"metrics": {"time": 1}, "children": [{**loop, "children": [body]}]}
    contents = read("op_profile", {"byProgramStructure": root})
    assert column(contents, "ops", "reported_time_share") == [0.25, 0.75]


def test_pod_viewer():
    contents = read("pod_viewer", samples.pod_viewer())
    assert column(contents, "pod_steps", "core") == [2, 10]
    assert column(contents, "pod_steps", "replica") == [None, 1]
    assert column(contents, "pod_steps", "all_reduce_compute_ps") == [10 * US, 15 * US]
    assert column(contents, "pod_steps", "all_reduce_sync_ps") == [20 * US, None]
    assert column(contents, "pod_steps", "other_compute_ps") == [10 * US, 25 * US]
    assert column(contents, "pod_all_reduces", "replica_groups") == [[[0, 1]]]
    (channel,) = known(contents, "pod_channels")
    assert (channel["channel"], channel["source_cores"], channel["target_cores"]) == (9, [0], [10])
    assert (contents.facts.device_type, contents.facts.reported) == ("TPU v3", {"topology": [2, 4]})


def test_a_protobuf_cut_short_yields_its_whole_records():
    data = samples.encoded(samples.tensorflow_stats())
    contents = read("tensorflow_stats", data[: data.index(b"Cast")])
    assert column(contents, "framework_ops", "name") == ["a"]
    assert codes(contents.notices) == {"truncated": 1}


def test_json_cut_short_yields_its_whole_tables():
    data = samples.encoded(samples.input_pipeline_json())
    contents = read("input_pipeline_json", data[: data.index(b"Core name")])
    assert column(contents, "steps", "step") == [7, 8]
    assert codes(contents.notices) == {"truncated": 1}


@pytest.mark.parametrize("format", sorted({format for format, _ in samples.FILES.values()}))
def test_an_error_page_is_refused(format):
    with pytest.raises(DamagedError):
        read(format, b"<html><body>404 Not Found</body></html>")


def test_the_later_pod_viewer_names_its_parts():
    core = {"totalDurationUs": 10, "stepBreakdownUs": {"1": 6, "6": 3, "9": 1}}
    names = {1: "Device compute", 6: "Input", 9: "All others"}
    file = {
        "podStatsSequence": {"podStatsMap": [{"podStatsPerCore": {"0": core}}]},
        "stepBreakdownEvents": [{"id": id, "name": name} for id, name in names.items()],
    }
    (row,) = known(read("pod_viewer", file), "pod_steps")
    parts = row["high_flops_compute_ps"], row["infeed_ps"], row["other_compute_ps"]
    assert parts == (6 * US, 3 * US, US)


def test_the_oldest_steps_are_a_tpus():
    cols = [{"id": id} for id in ("stepnum", "noninfeedTimeMs", "infeedTimeMs")]
    table = {"cols": cols, "rows": [{"c": [{"v": "3"}, {"v": 2}, {"v": 1}]}]}
    assert read("input_pipeline_json", [table]).facts.hardware == "TPU"


def test_an_op_profile_by_provenance_keeps_its_programs():
    tree = {"name": "fusion.1", "metrics": {"rawTime": 5}, "xla": {"category": "dot"}}
    for level in ("dot", "mlp", "jit_f(3)", "by_provenance"):
        tree = {"name": level, "metrics": {"rawTime": 5}, "children": [tree]}
    (op,) = known(read("op_profile", {"byProvenance": tree}), "ops")
    assert (op["module"], op["name"], op["self_ps"]) == ("jit_f(3)", "fusion.1", 5)
