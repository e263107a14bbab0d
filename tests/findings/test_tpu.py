"""Built TPU profiles, each with one fault."""

import pytest

import tb_tpu_profile
from tests.support.tpu_program import Op, elementwise
from tests.support.tpu_training import Training
from tests.support.xspace import MS, US


def with_padded_op(ops):
    narrow = "f32[262144,3]{1,0:T(8,128)}"
    op = elementwise("jit(train_step)/points/add", "/src/geometry.py:7")
    op.shape, op.operands, op.duration_ps = narrow, f"{narrow} %param.3", 6 * MS
    return [*ops, op]


def with_compiler_remat(ops):
    return [*ops, Op("fusion.7.remat2", "loop fusion", 5 * MS, "jit(train_step)/norm/mul")]


FAULTS = {
    "infeed": ({"infeed_ps": 9 * MS}, "input-bound", ["infeed"]),
    "own loader": ({"load_ps": 20 * MS}, "input-bound", ["load_batch"]),
    "loader of any name": ({"loader": "munge", "load_ps": 20 * MS}, "input-bound", ["munge"]),
    "loader, no markers": (
        {"load_ps": 20 * MS, "annotations": False, "steps_line": False},
        "input-bound",
        ["load_batch"],
    ),
    "tf.data": ({"loader": "tf.data", "load_ps": 20 * MS}, "input-bound", ["Batch::Map"]),
    "grain": ({"loader": "grain", "load_ps": 20 * MS}, "input-bound", ["Decode"]),
    "skewed clock": ({"load_ps": 20 * MS, "skew_ps": 3 * MS}, "input-bound", ["load_batch"]),
    "recompiles": (
        {"recompiles": {4: 90 * MS, 6: 90 * MS}},
        "recompilation",
        ["train_step", "twice"],
    ),
    "one recompile": ({"recompiles": {5: 90 * MS}}, "recompilation", ["train_step", "step 105"]),
    "early recompile": ({"recompiles": {1: 90 * MS}}, "recompilation", ["train_step", "step 101"]),
    "checkpoint": ({"pauses": {4: ("save_state", 90 * MS)}}, "step-outlier", ["save_state", "104"]),
    "slow launches": ({"dispatch_ps": 20 * MS}, "dispatch-bound", ["train_step"]),
    "reads": ({"sync": True, "dispatch_ps": 4 * MS}, "host-sync", ["once a step"]),
    "logging": (
        {"pauses": dict.fromkeys(range(8), ("write_summaries", 20 * MS))},
        "idle-device",
        ["write_summaries"],
    ),
    "lazy tracing": (
        {
            "pauses": dict.fromkeys(range(8), ("XLAGraphExecutor::Trace", 20 * MS)),
            "loader": "SyncLiveTensorsGraph",
            "load_ps": US,
        },
        "idle-device",
        ["does not name", "torch.compile"],
    ),
    "offload": ({"offload_ps": 9 * MS}, "exposed-copies", ["host memory", "train.py:27"]),
    "outfeed": ({"outfeed_ps": 9 * MS}, "exposed-copies", ["outfeed"]),
    "all-reduce": ({"all_reduce_ps": 6 * MS}, "exposed-collectives", ["psum", "train.py:33"]),
    "layout": ({"formatting_ps": MS}, "data-formatting", ["layer_*/attention", "model.py:47"]),
    "layout in a loop": ({"formatting_ps": MS, "loop": True}, "data-formatting", ["model.py:47"]),
    "padding": ({"edit_ops": with_padded_op}, "padding", ["f32[262144,3]", "geometry.py:7"]),
    "slow ops": ({"op_slowdown": 6}, "low-utilisation", ["layer_*", "model.py"]),
    "checkpointing": ({"remat": True}, "rematerialisation", ["mlp", "model.py:58"]),
    "compiler's remat": ({"edit_ops": with_compiler_remat}, "rematerialisation", ["norm/mul"]),
    "no device trace": ({"device_planes": False}, "poor-capture", ["TPU trace is missing"]),
}

HEALTHY = {
    "plain": {},
    "no markers": {"annotations": False, "steps_line": False, "launches": False},
    "reads its loss": {"sync": True},
    "loader hidden by running ahead": {"load_ps": 5 * MS},
    "two programs and loops": {"split_update": True, "loop": True},
    "cut off": {"cut_off": True, "skew_ps": 900 * US},
    "compiles while warming up": {"recompiles": {0: 90 * MS}},
    "slow to stop": {"stop_ps": 900 * MS},
    "pod": {"hosts": 4, "sparse_cores": 1, "jitter": 0.03},
}


def overview_of(tmp_path, **job):
    return tb_tpu_profile.open_run(Training(**job).save(tmp_path)).view("overview")


@pytest.mark.parametrize(("job", "rule", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_the_only_finding(tmp_path, job, rule, words):
    overview = overview_of(tmp_path, **job)
    assert [finding["rule"] for finding in overview["findings"]] == [rule]
    (finding,) = overview["findings"]
    said = " ".join(finding[key] for key in ("subject", "summary", "remedy"))
    assert all(word in said for word in words), finding
    assert finding["remedy"] and finding["evidence"] and finding["link"]
    assert finding["severity"] == "info" or overview["verdict"] == finding["summary"]
    assert not overview["failed_checks"]


@pytest.mark.parametrize("job", HEALTHY.values(), ids=HEALTHY)
def test_a_healthy_job_has_no_finding(tmp_path, job):
    overview = overview_of(tmp_path, **job)
    assert overview["findings"] == overview["failed_checks"] == []
    assert overview["verdict"].startswith("The TPU itself limits this job")
    assert {"input-bound", "padding"} <= {check["rule"] for check in overview["passed"]}


def test_findings_are_ranked_by_the_time_that_they_could_recover(tmp_path):
    job = Training(offload_ps=4 * MS, all_reduce_ps=9 * MS, formatting_ps=MS)
    rows = tb_tpu_profile.open_run(job.save(tmp_path)).sql("SELECT * FROM findings").to_pylist()
    assert [(row["rank"], row["rule"]) for row in rows] == [
        (1, "exposed-collectives"),
        (2, "data-formatting"),
        (3, "exposed-copies"),
    ]
    assert [row["recoverable_ps"] / MS for row in rows] == pytest.approx([9, 6, 4], rel=0.02)


def test_one_long_pause_does_not_dilute_the_other_findings(tmp_path):
    findings = overview_of(tmp_path, formatting_ps=MS, pauses={4: ("save", 900 * MS)})["findings"]
    assert [finding["rule"] for finding in findings] == ["step-outlier", "data-formatting"]
    assert findings[1]["recoverable_ps"] == pytest.approx(6 * MS, rel=0.02)


def test_a_straggler_wins_over_the_waits_that_it_causes(tmp_path):
    findings = overview_of(tmp_path, hosts=4, slow_hosts={2: 1.8})["findings"]
    assert [(finding["rule"], finding["subject"]) for finding in findings] == [
        ("straggler", "worker-2")
    ]


def test_a_pod_that_is_starved_throughout_links_to_the_host_that_it_names(tmp_path):
    (finding,) = overview_of(tmp_path, hosts=2, load_ps=20 * MS)["findings"]
    assert finding["rule"] == "input-bound"
    assert f"`{finding['link']['host']}`" in finding["summary"]


def test_a_slow_step_links_to_its_own_time(tmp_path):
    run = tb_tpu_profile.open_run(Training(pauses={4: ("save_state", 90 * MS)}).save(tmp_path))
    link = run.view("overview")["findings"][0]["link"]
    (pause,) = run.sql("SELECT * FROM events WHERE name = 'save_state'").to_pylist()
    assert link["start_ps"] < pause["start_ps"] < link["end_ps"] < pause["start_ps"] + 92 * MS


def test_a_second_compilation_in_warm_up_is_told_without_a_warning(tmp_path):
    folder = Training(recompiles={0: 90 * MS, 1: 90 * MS}).save(tmp_path)
    (finding,) = tb_tpu_profile.open_run(folder).view("overview")["findings"]
    assert finding["severity"] == "info" and "a second time" in finding["summary"]
