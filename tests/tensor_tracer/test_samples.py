"""Output of TensorFlow 2.22 and 1.15, against tensors recomputed with NumPy."""

import json

import numpy as np
import pytest

from tb_tpu_profile import list_runs, open_run
from tests.support.shared import SHARED, needs_corpus

pytestmark = needs_corpus
SAMPLES = SHARED / "tensor-tracer"
CASES = sorted(path.parent.name for path in SAMPLES.glob("*/truth.json"))
SIGNATURES = {
    "norm": np.linalg.norm,
    "max": np.max,
    "min": np.min,
    "mean": np.mean,
    "var": np.var,
    "size": np.size,
    "max-abs": lambda elements: np.abs(elements).max(),
    "sparsity": lambda elements: (np.abs(elements) < 1e-6).mean(),
    "nan-inf": lambda elements: float(not np.isfinite(elements).all()),
}


def truth(case):
    steps = json.loads((SAMPLES / case / "truth.json").read_text())["steps"]
    return [{name: np.array(e, float) for name, e in step["tensors"].items()} for step in steps]


@pytest.mark.parametrize("case", CASES)
def test_values_match(case):
    expected = truth(case)
    rows = open_run(SAMPLES / case).sql("select * from tensor_values").to_pylist()
    tensors, signatures = ({row[key] for row in rows} for key in ("tensor", "signature"))
    assert len(rows) == len(expected) * len(tensors) * len(signatures)
    known = [row for row in rows if row["tensor"] in expected[0]]
    assert len(known) > len(rows) * 0.7
    for row in known:
        elements = expected[row["step"]][row["tensor"]]
        with np.errstate(invalid="ignore"):
            value = SIGNATURES[row["signature"]](elements)
        assert row["value"] == pytest.approx(value, rel=1e-4, abs=1e-6, nan_ok=True), row


@pytest.mark.parametrize("case", CASES)
def test_the_true_origin_is_the_only_one(case):
    run = open_run(SAMPLES / case)
    view = run.view("tensor-tracer")
    traced = set(run.sql("select distinct tensor from tensor_values")["tensor"].to_pylist())
    bad = [
        (step, name)
        for step, tensors in enumerate(truth(case))
        for name, elements in tensors.items()
        if name in traced and not np.isfinite(elements).all()
    ]
    assert [(origin["step"], origin["tensor"]) for origin in view["origins"]] == bad[:1]
    for origin in view["origins"]:
        assert origin["spread"] == [name for step, name in bad[1:] if step == origin["step"]]
    assert view["report"]["cycles"] == []
    assert view["trends"] is None or view["trends"]["exploding"] == []


def test_every_folder_is_listed_as_a_run():
    assert sorted(run["name"].partition("/")[0] for run in list_runs(SAMPLES)) == CASES


@pytest.mark.parametrize("case", ["part-tensor-brief", "summary-tracepoints"])
def test_the_untraced_true_source_is_among_the_ops_in_between(case):
    [origin] = open_run(SAMPLES / case).view("tensor-tracer")["origins"]
    assert [one["tensor"] for one in origin["inputs"]] == ["dense/relu:0"]
    assert "head/log:0" in [one["tensor"] for one in origin["untraced"] if one["direct"]]


def test_trace_points_of_a_text_report():
    report = open_run(SAMPLES / "part-tensor-brief").view("tensor-tracer")["report"]
    points = {point["name"]: point["tensor"] for point in report["trace_points"]}
    assert points == {"after_dense": "dense/relu:0", "logits": "head/logits:0"}


def test_an_inf_that_turns_into_a_nan():
    [origin] = open_run(SAMPLES / "summary-inf-then-nan").view("tensor-tracer")["origins"]
    assert (origin["kind"], origin["step"], origin["first_nan_step"]) == ("Inf", 2, 3)


@pytest.mark.parametrize("case", ["full-tensor", "tf115-norm"])
def test_steps_are_found_in_a_printed_trace_without_its_report(case):
    view = open_run(SAMPLES / case / "trace.all").view("tensor-tracer")
    assert view["record_count"] == 5
    assert view["verdict"].startswith("The first NaN is at step 3, in head/log:0")
