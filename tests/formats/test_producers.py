"""Traces of every producer give ops, steps and kernels through the same analyses as an xplane."""

import json

import pytest

from tb_tpu_profile import open_run
from tb_tpu_profile.readers import trace_proto
from tests.formats import samples
from tests.formats.traces import US, Read, complete, process, thread


def ask(tmp_path, name, query):
    (tmp_path / name).write_bytes(samples.FILES[name][1])
    return [tuple(row.values()) for row in open_run(tmp_path / name).sql(query).to_pylist()]


def test_a_tpu_trace_fills_the_op_table(tmp_path):
    query = "select module, name, category, scope, occurrences, self_ps, flops, bytes from ops"
    assert ask(tmp_path, "tpu.trace.json", query + " order by self_ps desc")[0] == (
        *("jit_f(12)", "fusion.1", "convolution fusion", "jit(f)/mlp/dot_general"),
        *(3, 90 * US, 3000, 192),
    )


def test_a_tpu_trace_has_steps(tmp_path):
    query = "select step, period_ps from steps order by step"
    assert ask(tmp_path, "tpu.trace.json", query) == [(0, 100 * US), (1, 100 * US), (2, None)]


def test_only_smdebugs_step_events_are_steps():
    names = ("Step:ModeKeys.TRAIN", "Forward")
    read = Read([process(1, "Step"), *(complete(name, 0, 1, step_num="4") for name in names)])
    assert [read.kind(name)["_r"] for name in names] == [1, None]


def test_kineto_kernels_belong_to_the_innermost_op_that_launched_them(tmp_path):
    query = "select name, op, grid, registers, occurrences, total_ps from kernels order by op"
    assert ask(tmp_path, "kineto.pt.trace.json", query) == [
        ("gemm", op, "4,2,1", 30, 1, 20 * US) for op in ("aten::addmm", "aten::mm")
    ]


def test_kineto_steps(tmp_path):
    query = "select step, inferred from steps order by step"
    assert ask(tmp_path, "kineto.pt.trace.json", query) == [(5, False), (6, False)]


def test_only_the_gpus_own_work_stays_on_a_kineto_stream():
    read = Read(samples.kineto_trace())
    assert {(t.name, t.role) for t in read.recording.tracks if t.device == "GPU:0"} == {
        ("stream 7", "stream"),
        ("stream 7 annotations", "producer-derived"),
        ("stream 7 waits", "other"),
    }
    assert read.track("PyTorch Profiler (0)").role == "other"
    assert read.kind("Memcpy HtoD")["memcpy_details"] == "size:256"
    assert read.arrows == [("cudaLaunchKernel", "gemm")] * 2
    assert (read.facts.hardware, read.facts.device_type) == ("GPU", "A100")


def test_a_tf1_kernel_counts_once(tmp_path):
    query = "select side, type, name, occurrences, total_ps from framework_ops order by side"
    assert ask(tmp_path, "tf1.trace.json", query) == [
        ("device", "MatMul", "dense/MatMul", 1, 9 * US),
        ("host", "MatMul", "dense/MatMul", 1, 2 * US),
    ]


@pytest.mark.parametrize("batch", [2, 1000])
def test_trace_proto(monkeypatch, batch):
    monkeypatch.setattr(trace_proto, "_BATCH_EVENTS", batch)
    read = Read(samples.trace_proto(repeats=2), trace_proto)
    assert read.slices[2:5] == [
        ("/host:CPU", "python", "Process", 100 * US, 9 * US),
        ("/host:CPU", "python", "Relu", 100 * US, 2 * US),
        ("/device:TPU:0", "XLA Ops", "fusion.1", 7, US),
    ]
    assert read.arguments[3] == {"long name": "dense/Relu:Relu", "label": "id=-5,async=false"}
    assert read.kind("Relu")["long_name"] == "dense/Relu:Relu"
    assert read.kind("fusion.1")["flops"] == 12
    assert read.recording.stat("id").events.tolist() == [1, 3]
    assert (read.stat("id"), read.stat("run_id")) == ({"Relu": -5}, {"fusion.1": 4})
    assert (read.facts.hardware, read.notices) == ("TPU", {})


def test_a_trace_proto_cut_short():
    read = Read(samples.trace_proto()[:-5], trace_proto)
    assert (read.names, read.notices) == (["Process", "Relu"], {"truncated": 1})


def test_local_trace_has_framework_ops(tmp_path):
    query = "select type, name, total_ps from framework_ops where side = 'host'"
    assert ask(tmp_path, "local.trace", query) == [("Relu", "dense/Relu", 2 * US)]


def test_an_old_kineto_trace_finds_its_gpu_by_its_kernels():
    events = [
        complete("aten::mm", 0, 9, 77, "77", "Operator"),
        complete("cudaLaunchKernel", 1, 1, 77, "77", "Runtime", correlation=3),
        complete("gemm", 5, 9, 0, "stream 7", "Kernel", correlation=3),
    ]
    read = Read({"schemaVersion": 1, "traceEvents": events})
    assert (read.track("gemm").device, read.kind("gemm")["tf_op"]) == ("GPU:0", "aten::mm")


def test_a_gpu_xplanes_json_has_kernels_and_ops(tmp_path):
    details = "regs:32 static_shared:0 dynamic_shared:0 grid:8,1,1 block:64,1,1 occ_pct:50"
    launch = {"kernel_details": details, "hlo_op": "dot.1", "hlo_module": "jit_f"}
    events = [
        process(1, "/device:GPU:0"),
        *(thread(1, 13, "Stream #13(Compute)"), thread(1, 0xDEADBEEF + 5, "XLA Ops")),
        *(complete("gemm", 0, 7, 1, 13, **launch), complete("dot.1", 0, 7, 1, 0xDEADBEEF + 5)),
    ]
    (tmp_path / "a.trace.json").write_text(json.dumps(events))
    run = open_run(tmp_path)
    assert run.sql("select name, grid from kernels").to_pylist() == [
        {"name": "gemm", "grid": "8,1,1"}
    ]
    assert run.sql("select name, self_ps from ops").to_pylist() == [
        {"name": "dot.1", "self_ps": 7 * US}
    ]
