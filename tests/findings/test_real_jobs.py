"""Faults planted in real JAX and TensorFlow jobs, recorded on this machine's CPU."""

from pathlib import Path

import pytest

import tb_tpu_profile
from tests.support.peers import run_python

FAULTS = {
    "input-annotated": ("input-bound", ["read_shards", "fetch_shard"]),
    "input-annotated-outside": ("input-bound", ["my_pipeline"]),
    "input-annotated-untraced": ("input-bound", ["tokenize"]),
    "input-function": ("input-bound", ["fetch_shard", "jax_jobs.py:"]),
    "input-function-unmarked": ("input-bound", ["fetch_shard"]),
    "input-numpy": ("input-bound", ["augment"]),
    "input-unnamed": ("idle-device", ["does not name"]),
    "logging": ("idle-device", ["log_metrics"]),
    "callback": ("exposed-copies", ["callbacks into Python", "debug_callback"]),
    "numpy-update": ("idle-device", ["descend"]),
    "numpy-update-in-place": ("idle-device", ["massage"]),
    "neutral-name-new-data": ("input-bound", ["cook"]),
    "neutral-name-no-data": ("idle-device", ["ponder"]),
    "neutral-name-scalar": ("idle-device", ["ponder"]),
    "neutral-name-afterwards": ("idle-device", ["ponder"]),
    "neutral-name-in-turns": ("idle-device", ["advance"]),
    "pool-new-data": ("input-bound", ["`Executor.map` → `cook` (jax_jobs.py"]),
    "pool-no-data": ("idle-device", ["`ponder` (jax_jobs.py"]),
    "simulator": ("idle-device", ["simulate"]),
    "recompiling": ("recompilation", ["train_step", "6 times"]),
    "recompiling-unmarked": ("recompilation", ["train_step"]),
    "recompiling-once": ("recompilation", ["train_step", "step 7"]),
    "checkpoint-annotated": ("step-outlier", ["save", "step 7"]),
    "checkpoint-function": ("step-outlier", ["save_checkpoint", "step 7"]),
    "checkpoint-unmarked": ("step-outlier", ["save_checkpoint", "step 7"]),
    "evaluation": ("step-outlier", ["run_evaluation", "step 7"]),
    "evaluation-queued": ("step-outlier", ["validate", "jit_loss", "step 7"]),
    "eager": ("dispatch-bound", ["eager_step", "tanh"]),
    "eager-unmarked": ("dispatch-bound", ["tanh"]),
    "eager-gradient": ("dispatch-bound", ["eager_gradient"]),
    "items": ("host-sync", ["log_items"]),
    "reads": ("host-sync", ["log_rows", "100 times"]),
    "reads-untraced": ("host-sync", ["100 times"]),
}
HEALTHY = [
    "healthy",
    "healthy-unmarked",
    "healthy-blocking",
    "healthy-reads-loss",
    "healthy-untraced",
    "healthy-loader",
    "healthy-cold",
    "healthy-tiny",
    "healthy-tiny-unmarked",
]


def record(framework, folder):
    run_python(framework, Path(__file__).with_name(f"{framework}_jobs.py"), folder)
    return lambda job: tb_tpu_profile.open_run(folder / job).view("overview")


@pytest.fixture(scope="module")
def jax_overview(tmp_path_factory):
    return record("jax", tmp_path_factory.mktemp("jax"))


@pytest.fixture(scope="module")
def tensorflow_overview(tmp_path_factory):
    return record("tensorflow", tmp_path_factory.mktemp("tensorflow"))


def assert_first(overview, rule, words):
    first = overview["findings"][0]
    assert (first["rule"], first["summary"]) == (rule, overview["verdict"])
    assert first["severity"] != "info" and first["recoverable_ps"] > 0
    assert all(word in f"{first['subject']} {first['summary']}" for word in words), first
    assert not overview["failed_checks"]


def assert_no_warning(overview):
    assert [f["summary"] for f in overview["findings"] if f["severity"] != "info"] == []
    assert "input-bound" in [check["rule"] for check in overview["passed"]]
    assert not overview["failed_checks"]


@pytest.mark.parametrize("job", FAULTS)
def test_a_jax_fault_comes_first(jax_overview, job):
    assert_first(jax_overview(job), *FAULTS[job])


@pytest.mark.parametrize("job", HEALTHY)
def test_a_healthy_jax_job_gets_no_warning(jax_overview, job):
    assert_no_warning(jax_overview(job))


def test_reading_is_not_reported_as_dispatch_too(jax_overview):
    assert "dispatch-bound" not in [f["rule"] for f in jax_overview("reads")["findings"]]


def test_code_of_unknown_purpose_gets_a_remedy_for_either(jax_overview):
    unknown, known = (
        jax_overview(job)["findings"][0] for job in ("neutral-name-no-data", "logging")
    )
    assert "batches" in unknown["remedy"] and "results" in unknown["remedy"]
    assert "batches" not in known["remedy"]


def test_a_wait_for_a_pool_is_about_the_function_that_it_runs(jax_overview):
    finding = jax_overview("pool-no-data")["findings"][0]
    assert finding["subject"] == "ponder" and "another thread already" in finding["remedy"]


@pytest.mark.parametrize("job", ["starved", "starved-unmarked"])
def test_the_slow_stage_of_tf_data_is_named(tensorflow_overview, job):
    assert_first(tensorflow_overview(job), "input-bound", ["Map"])


def test_tensorflow_recompiles_for_each_shape(tensorflow_overview):
    assert_first(tensorflow_overview("recompiling"), "recompilation", ["activate", "4 times"])


def test_tensorflow_traces_anew_for_each_number(tensorflow_overview):
    assert_first(tensorflow_overview("retracing"), "recompilation", ["recompiled"])


def test_a_call_that_few_steps_make_is_named(tensorflow_overview):
    assert_first(tensorflow_overview("evaluation"), "step-outlier", ["held_out", "step 3"])


def test_eager_tensorflow_is_bound_by_dispatch(tensorflow_overview):
    assert_first(tensorflow_overview("eager"), "dispatch-bound", ["ops of about"])


def test_a_healthy_tensorflow_job_gets_no_warning(tensorflow_overview):
    assert_no_warning(tensorflow_overview("healthy"))
