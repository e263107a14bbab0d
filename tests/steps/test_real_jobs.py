"""Steps of JAX and TensorFlow jobs recorded here and now. Nothing depends on how fast they run."""

import statistics

import pytest

from tb_tpu_profile import open_run
from tb_tpu_profile.store.opening import open_profile
from tb_tpu_profile.web.xprof import input_pipeline_analyzer
from tests.support.step_jobs import LOAD_SECONDS, STEP_COUNT, record
from tests.support.xprof_peer import ask_xprof, records

LOAD_PS = LOAD_SECONDS * 1e12


@pytest.fixture(scope="module")
def jax(tmp_path_factory):
    return record("jax", tmp_path_factory.mktemp("jax"))


@pytest.fixture(scope="module")
def tensorflow(tmp_path_factory):
    return record("tensorflow", tmp_path_factory.mktemp("tensorflow"))


def ops_per_step(run, name):
    query = f"""select count(*) n from steps s join events e on not e.derived and e.name = '{name}'
        and e.start_ps >= s.start_ps and e.start_ps < s.start_ps + s.duration_ps group by s.step"""
    return run.sql(query)["n"].to_pylist()


def test_annotated_steps_hold_their_own_work_though_the_host_runs_ahead(jax):
    run = open_run(jax["marked"])
    result = run.view("steps")
    assert [row["step"] for row in result["steps"]] == list(range(100, 100 + STEP_COUNT))
    assert not result["summary"]["inferred"]
    assert ops_per_step(run, run.view("overview")["top_ops"][0]["name"]) == [1] * STEP_COUNT


@pytest.mark.parametrize(
    ("job", "programs"),
    [
        ("unmarked", ["jit_train_step"]),
        ("two_programs", ["jit_loss", "jit_descend"]),
        ("accumulating", ["jit_loss", "jit_subtract"]),
        ("averaging", ["jit_train_step"]),
    ],
)
def test_steps_are_inferred_from_program_runs(jax, job, programs):
    summary = open_run(jax[job]).view("steps")["summary"]
    assert (summary["count"], summary["inferred"]) == (STEP_COUNT, True)
    assert all(name in summary["origin"] for name in programs)


def test_a_recompilation_stays_in_its_step(jax):
    rows = open_run(jax["recompiling"]).view("steps")["steps"]
    assert [(row["step"], row["excluded"]) for row in rows if row["compilation_ps"]] == [(5, None)]


def test_grain_stages_are_a_wait_for_input(jax):
    result = open_run(jax["starved"]).view("input-pipeline")
    assert result["wait_ps"] >= 0.9 * LOAD_PS
    assert [(row["title"], row["depth"], row["occurrences"]) for row in result["stages"]] == [
        ("BatchDatasetIterator", 0, STEP_COUNT),
        ("SourceMapDataset", 1, STEP_COUNT),
    ]
    assert result["slowest_stage"] == "SourceMapDataset"


@pytest.mark.parametrize(("job", "source"), [("tf_data", "markers"), ("tf_loop", "loop")])
def test_tensorflow_steps_wait_for_tf_data(tensorflow, job, source):
    run = open_run(tensorflow[job])
    result = run.view("input-pipeline")
    assert (result["steps"]["count"], result["steps"]["source"]) == (STEP_COUNT, source)
    assert ops_per_step(run, "AssignSubVariableOp") == [1] * STEP_COUNT
    assert result["wait_ps"] > 0
    assert [row["title"] for row in result["stages"]][-1] == "TFRecord"


def test_unmarked_function_calls_are_steps(tensorflow):
    summary = open_run(tensorflow["tf_calls"]).view("steps")["summary"]
    assert (summary["count"], summary["inferred"]) == (STEP_COUNT, True)
    assert "`train_step`" in summary["origin"]


def test_the_route_agrees_with_xprof(jax, tensorflow):
    for folder in (jax["recompiling"], tensorflow["tf_data"]):
        [theirs] = ask_xprof(sorted(folder.rglob("*.xplane.pb")), [("input_pipeline_analyzer", {})])
        ours = input_pipeline_analyzer.answer(open_profile(folder), {})
        assert len(records(theirs[1])) == STEP_COUNT - 2
        apart = []
        for mine, other in zip(records(ours[1]), records(theirs[1]), strict=True):
            del mine["tooltip"], other["tooltip"]
            apart.append(abs(mine["otherTimeMs"] - other["otherTimeMs"]) / other["stepTimeMs"])
            for row in (mine, other):  # a thread that stalls moves time between the two
                row["hostComputeTimeMs"] += row.pop("otherTimeMs")
            # Work that outlasts its marker lengthens our step.
            assert mine == pytest.approx(other, abs=0.02 * other["stepTimeMs"])
        assert statistics.median(apart) < 0.005
        for mine, other in zip(records(ours[2]), records(theirs[2]), strict=True):
            assert mine == pytest.approx(other)
