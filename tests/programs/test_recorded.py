"""Real JAX servers and their look-alikes, recorded on this machine's CPU, and public profiles."""

from pathlib import Path

import pytest

import tb_tpu_profile
from tests.support.peers import run_python
from tests.support.shared import CORPUS, SHARED, needs_corpus

TRAINING_ONLY = {"input-bound", "step-outlier"}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    run_python("jax", Path(__file__).with_name("jax_jobs.py"), folder)
    return folder


def overview(path, **facts):
    found = tb_tpu_profile.open_run(path, **facts).view("overview")
    assert not found["failed_checks"]
    return found


def by_rule(found):
    return {finding["rule"]: finding for finding in found["findings"]}


@pytest.mark.parametrize(
    ("job", "prefills", "decodes"),
    [
        ("one-function", 4, 33),
        ("one-function-traced", 4, 33),
        ("unnamed", 4, 33),
        ("two-functions-traced", 4, 33),
        ("marked", 4, 33),
        ("asynchronous", 4, 33),
        ("waiting", 4, 33),
        ("waiting-traced", 4, 33),
        ("only-decoding", 0, 20),
        ("four-at-a-time", 4, 20),
        ("sampling-on-the-host", 4, 33),
        ("cold", 2, 16),
    ],
)
def test_a_server_of_any_style_is_one(jobs, job, prefills, decodes):
    found = overview(jobs / job)
    assert (found["serving"]["prefill_steps"], found["serving"]["decode_steps"]) == (
        prefills,
        decodes,
    )
    assert not by_rule(found).keys() & {*TRAINING_ONLY, "recompilation"}


@pytest.mark.parametrize(
    "job",
    [
        "training-buckets",
        "training-short-batch",
        "training-and-generating",
        "scoring-buckets",
        "scoring-with-memory",
        "classifying",
    ],
)
@pytest.mark.parametrize("file", ["*.xplane.pb", "*.json.gz"])
def test_a_look_alike_is_judged_by_steps(jobs, job, file):
    found = overview(next((jobs / job).rglob(file)))
    assert found["serving"] is None and found["step_time_ps"]


def test_trace_json_shows_an_unnamed_server_by_its_ops(jobs):
    found = overview(next((jobs / "unnamed").rglob("*.json.gz")))
    assert (found["serving"]["prefill_steps"], found["serving"]["decode_steps"]) == (4, 33)
    assert not by_rule(found).keys() & TRAINING_ONLY


def test_the_gap_is_named_and_a_wait_for_requests_is_not(jobs):
    assert by_rule(overview(jobs / "one-function"))["host-sync"]["subject"] == "fetch_token"
    for job in ("waiting", "waiting-traced"):
        parts = {part["name"]: part["ps"] for part in overview(jobs / job)["serving"]["parts"]}
        assert parts["no requests"] > 5e10


def test_a_new_shape_is_named(jobs):
    assert "`s32[77]`" in by_rule(overview(jobs / "new-shape"))["recompilation"]["summary"]


def test_trace_json_tells_programs_apart_without_their_ids(jobs):
    def rows(file):
        found = overview(next((jobs / "one-function").rglob(file)))["programs"]
        return [(row["name"], row["runs"], row["p50_ps"]) for row in found if row["role"]]

    assert rows("*.json.gz") == rows("*.xplane.pb") != []


def test_several_tokens_a_step_and_the_floor(jobs):
    found = overview(jobs / "four-at-a-time", peak_gbps=1000)
    serving = found["serving"]
    assert serving["token_p50_ps"] == pytest.approx(found["step_time_ps"] / 4, rel=0.2)
    weights, cache = 4 * 192 * (300 + 19 * 192), 4 * 2 * 4 * 160 * 192
    assert serving["floor"]["bytes"] == 4 * (weights + cache)


def test_marked_steps_keep_their_numbers(jobs):
    run = tb_tpu_profile.open_run(jobs / "marked")
    steps = run.sql("SELECT step FROM steps WHERE label LIKE 'decode%'")["step"].to_pylist()
    assert steps == list(range(1, 34))


@needs_corpus
def test_public_profiles():
    def rows(path):
        found = tb_tpu_profile.open_run(path).view("programs")["programs"]
        return [(row["name"], row["role"], row["inputs"], row["runs"]) for row in found]

    assert rows(SHARED / "cases/serving") == [
        ("jit_forward", "prefill", "s32[640]", 4),
        ("jit_forward", "decode", "s32[1]", 60),
    ]
    assert rows(CORPUS / "tpu-vllm-trace")[0] == ("jit_step_fun", "prefill", "s32[1024]", 1)
    assert rows(CORPUS / "kineto-sglang-decode") == [("step[DECODE]", "decode", "bs=32", 1)]
    offload = ("jit_f", None, "3 × f32[5,1024,1024,256]", 100)
    assert rows(CORPUS / "tpu-v6e-xprof-inference")[0] == offload
    assert rows(CORPUS / "jax-gpu-te-fused-attn")[0][::3] == ("jit_loss_fn", 5)


def test_a_new_length_of_prompt_is_no_change_of_the_program(jobs):
    result = tb_tpu_profile.diff(jobs / "one-function", jobs / "new-shape")
    assert result["program"]["same"]
    assert [row["about"] for row in result["programs"] if row["status"]] == ["prefill, s32[77]"]
