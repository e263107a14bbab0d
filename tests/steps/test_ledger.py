"""The ledger adds up to each step, and every view of time agrees with it."""

import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tb_tpu_profile
from tb_tpu_profile.model.schemas.steps import STEP_PARTS
from tests.support.shared import CORPUS, needs_corpus
from tests.support.tpu_training import Training
from tests.support.xspace import MS, US

SOMETIMES = st.sampled_from([0, 0, 400 * US, 9 * MS])
JOBS = st.builds(
    Training,
    steps=st.integers(4, 7),
    hosts=st.integers(1, 2),
    layers=st.just(1),
    sparse_cores=st.integers(0, 1),
    steps_line=st.booleans(),
    annotations=st.booleans(),
    launches=st.booleans(),
    loop=st.booleans(),
    split_update=st.booleans(),
    sync=st.booleans(),
    infeed_ps=SOMETIMES,
    offload_ps=SOMETIMES,
    all_reduce_ps=st.sampled_from([200 * US, 5 * MS]),
    loader=st.sampled_from(["load_batch", "tokenize", "tf.data", "log_metrics"]),
    load_ps=st.sampled_from([300 * US, 20 * MS]),
    dispatch_ps=st.sampled_from([150 * US, 6 * MS]),
    recompiles=st.sampled_from([{}, {2: 50 * MS}]),
    pauses=st.sampled_from([{}, {2: ("save", 40 * MS)}]),
    skew_ps=st.sampled_from([0, 700 * US]),
    cut_off=st.booleans(),
    seed=st.integers(0, 9),
)


def assert_adds_up(run):
    sums = ", ".join(f"coalesce(sum(ps) FILTER (part = '{p}'), 0) AS in_{p}" for p in STEP_PARTS)
    stated = ", ".join(f"coalesce(sum({p}_ps), 0) AS in_{p}" for p in STEP_PARTS)
    grouped = "GROUP BY host, device, step ORDER BY host, device, step"
    ledger = run.sql(
        f"SELECT host, device, step, sum(ps) AS whole, {sums} FROM time_spent {grouped}"
    )
    whole = "sum(coalesce(period_ps, duration_ps)) AS whole"
    steps = run.sql(f"SELECT host, device, step, {whole}, {stated} FROM steps {grouped}")
    assert len(steps) and ledger.to_pylist() == [row for row in steps.to_pylist() if row["whole"]]
    assert not len(run.sql("SELECT * FROM time_spent WHERE ps <= 0 OR cause IS NULL"))


def mean_parts(run):
    """Over the steps that count on every device, by SQL alone."""
    rows = run.sql("""
        WITH main AS (SELECT * FROM steps WHERE device NOT LIKE '%Sparse%'),
        counted AS (SELECT * FROM main QUALIFY count(excluded) OVER (PARTITION BY host, step) = 0)
        SELECT part, sum(ps) / (SELECT count(*) FROM counted) AS ps
        FROM time_spent JOIN counted USING (host, device, step) GROUP BY part""").to_pylist()
    return dict.fromkeys(STEP_PARTS, 0) | {row["part"]: row["ps"] for row in rows}


@settings(max_examples=15)
@given(JOBS)
def test_every_view_is_a_sum_over_the_ledger(job):
    with tempfile.TemporaryDirectory() as folder:
        run = tb_tpu_profile.open_run(job.save(folder))
        assert_adds_up(run)
        overview = run.view("overview")
        if overview["step_time_ps"] is None:
            return
        parts, usual = mean_parts(run), overview["usual_step"]
        near = {"abs": 10 * US}
        assert run.view("steps")["summary"]["time"]["parts_ps"] == pytest.approx(parts, **near)
        assert run.view("input-pipeline")["wait_ps"] == pytest.approx(parts["input"], **near)
        for row in tb_tpu_profile.diff(run, run)["parts"]:
            assert row["new_ps"] == pytest.approx(parts[row["name"]], **near)
        host = run.view("pod")["hosts"][0]
        host["collectives_ps"] = host["transfer_ps"] + host["waiting_ps"]
        for part in ("compute", "collectives", "copies", "input"):
            assert host[f"{part}_ps"] == pytest.approx(parts[part], abs=50 * US)

        assert sum(usual["parts_ps"].values()) == pytest.approx(usual["step_ps"], abs=100)
        if not usual["slow_count"]:
            scale = usual["step_ps"] / sum(parts.values())
            assert usual["parts_ps"] == pytest.approx(
                {p: ps * scale for p, ps in parts.items()}, **near
            )
        busy = sum(usual["parts_ps"][part] for part in ("compute", "collectives", "copies"))
        assert overview["device_time"]["duty_cycle"] == pytest.approx(busy / usual["step_ps"])
        of_rule = {
            "input-bound": "input",
            "exposed-copies": "copies",
            "exposed-collectives": "collectives",
        }
        for finding in overview["findings"]:
            if part := of_rule.get(finding["rule"]):
                assert finding["evidence"][0]["value"] == pytest.approx(
                    usual["parts_ps"][part], abs=2
                )


def test_subjects_are_the_ops_and_the_users_code(tmp_path):
    job = Training(loader="tokenize", load_ps=20 * MS, all_reduce_ps=2 * MS)
    run = tb_tpu_profile.open_run(job.save(tmp_path))
    rows = run.sql("""
        SELECT cause, arg_max(subject, ps) AS subject, max(ps) AS ps FROM time_spent
        WHERE step = 103 GROUP BY cause""").to_pylist()
    largest = {row["cause"]: (row["subject"], row["ps"]) for row in rows}
    assert largest["loading"][0] == "tokenize"
    assert largest["collective"][0].startswith("all-reduce.") and largest["collective"][1] == 2 * MS
    assert largest["ops"][0].startswith("fusion.")


@needs_corpus
@pytest.mark.parametrize(
    "case",
    [
        "legacy-tpu-tensorboard-demo-2018",
        "tf2-gpu-demo-compute-bound",
        "tf2-gpu-demo-multi-worker",
        "tf2-cpu-empty-step-graph",
        "kineto-hta-cpu-only",
        "kineto-two-ranks",
        "jax-gpu-te-fused-attn",
        "tpu-v5e-jax-matmul",
        "tpu-v6e-xprof-inference",
    ],
)
def test_it_adds_up_on_real_profiles(case):
    assert_adds_up(tb_tpu_profile.open_run(CORPUS / case))
