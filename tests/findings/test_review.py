"""Findings from other sources than a trace of steps, and how the rules are run and shown."""

import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tb_tpu_profile
from tb_tpu_profile.findings.finding import Finding
from tb_tpu_profile.findings.ranking import ranked, review
from tb_tpu_profile.findings.registry import RULES
from tb_tpu_profile.findings.rules import padding
from tb_tpu_profile.meaning import host_names as names
from tb_tpu_profile.model.intervals import Intervals, shared_by, union, without
from tb_tpu_profile.readers.hlo import proto
from tb_tpu_profile.store.opening import open_profile
from tb_tpu_profile.tables.steps import habits
from tests.support.command import run_command
from tests.support.hlo import MIB, Allocator, Program
from tests.support.shared import FIXTURES
from tests.support.tpu_training import Training, program_id
from tests.support.xla_metrics import save_reports, training
from tests.support.xspace import MS


def overview_of(folder):
    return tb_tpu_profile.open_run(folder).view("overview")


def rules_in(overview, key="findings"):
    return [entry["rule"] for entry in overview[key]]


@pytest.mark.parametrize(
    ("fault", "rules", "subject"),
    [
        ({}, [], None),
        ({"compiles": 1}, ["recompilation"], "CompileTime"),
        ({"nonzero": 2}, ["cpu-fallback"], "aten::nonzero"),
        ({"reads": 3}, ["host-sync"], "aten::_local_scalar_dense"),
        ({"epochs": 1, "steps": 5, "nonzero": 2}, [], None),
    ],
)
def test_metrics_feed_the_rules_and_agree_with_their_view(tmp_path, fault, rules, subject):
    run = tb_tpu_profile.open_run(save_reports(tmp_path, training(**fault)))
    overview = run.view("overview")
    assert rules_in(overview) == rules
    assert [finding["subject"] for finding in overview["findings"]] == [subject] * len(rules)
    if rules:
        assert overview["verdict"].replace("`", "") == run.view("metrics")["verdict"]
    else:
        assert "cpu-fallback" in rules_in(overview, "not_checked" if fault else "passed")


def test_a_nan_is_a_finding_with_the_tensor_as_its_subject():
    first = overview_of(FIXTURES / "tensor_tracer/summary")["findings"][0]
    assert (first["rule"], first["subject"]) == ("non-finite-tensor", "attention/scale:0")
    assert (first["severity"], first["link"]["step"]) == ("critical", 6)


@pytest.mark.parametrize(("used", "key"), [(97, "findings"), (60, "passed")])
def test_memory_pressure(tmp_path, used, key):
    space = Training().spaces()["worker-0"]
    allocator = Allocator(space.planes["/host:CPU"].line("allocator"), "TPU_0_bfc", 100 * MIB)
    allocator.allocate(1, used * MIB, "logits")
    (entry,) = [e for e in overview_of(space.save(tmp_path))[key] if e["rule"] == "memory-pressure"]
    assert f"{used}% of its 100 MiB" in entry["summary"]


def test_padding_is_the_cause_when_it_fills_the_memory(tmp_path):
    program = Program("jit_train_step")
    main = program.computation("main")
    points = main.add("points", "parameter", "f32[65536,3]{1,0:T(8,128)}")
    program.buffer(points, is_entry_computation_parameter=True)
    hlo = {f"jit_train_step({program_id('jit_train_step')})": program.bytes()}
    space = Training(hlo=hlo).spaces()["worker-0"]
    Allocator(space.planes["/host:CPU"].line("allocator"), "TPU_0_bfc").allocate(1, 97 * MIB)
    (finding,) = overview_of(space.save(tmp_path))["findings"]
    assert (finding["rule"], finding["link"]["op"]) == ("padding", "points")
    assert "98% of the 32 MiB" in finding["summary"]


@pytest.mark.parametrize(("rows", "is_read"), [(8, False), (65536, True)])
def test_the_memory_plan_is_read_only_if_padding_may_fill_it(tmp_path, monkeypatch, rows, is_read):
    program = Program("jit_train_step")
    main = program.computation("main")
    weights = main.add("weights", "parameter", "f32[1024,1024]{1,0:T(8,128)}")
    program.buffer(weights, is_entry_computation_parameter=True)
    program.buffer(main.add("narrow", "iota", f"f32[{rows},3]{{1,0:T(8,128)}}"))
    hlo = {f"jit_train_step({program_id('jit_train_step')})": program.bytes()}
    monkeypatch.setattr(proto, "assignment_of", read := mock.Mock(wraps=proto.assignment_of))
    assert overview_of(Training(hlo=hlo).save(tmp_path))["failed_checks"] == []
    assert read.called == is_read


def test_a_device_that_dropped_events_is_not_called_idle(tmp_path):
    space = Training(pauses=dict.fromkeys(range(8), ("logging", 20 * MS))).spaces()["worker-0"]
    space.planes["/device:TPU:0"].line("XLA TraceMe").event("Trace Buffers Dropped", MS, 90 * MS)
    assert rules_in(overview_of(space.save(tmp_path))) == ["poor-capture"]


@pytest.mark.parametrize(("lost", "rules"), [(9, ["host-sync"]), (1, ["idle-device", "host-sync"])])
def test_a_cause_replaces_an_effect_of_about_its_own_size(lost, rules):
    cause = Finding("host-sync", "warning", "", "", "", lost, explains=["idle-device"])
    effect = Finding("idle-device", "warning", "", "", "", 10)
    assert [finding.rule for finding in ranked([cause, effect])] == rules


def test_each_rule_is_accounted_for_once(tmp_path):
    overview = overview_of(Training(offload_ps=9 * MS).save(tmp_path))
    listed = [
        rule for key in ("findings", "passed", "not_checked") for rule in rules_in(overview, key)
    ]
    assert sorted(listed) == sorted(rule.id for rule in RULES)
    assert {"cpu-fallback", "memory-pressure"} <= set(rules_in(overview, "not_checked"))


def test_a_rule_that_fails_is_reported_and_the_others_still_run(tmp_path, monkeypatch):
    monkeypatch.setattr(padding, "check", lambda profile: 1 / 0)
    healthy = overview_of(Training().save(tmp_path / "healthy"))
    assert rules_in(healthy, "failed_checks") == ["padding"]
    assert "1 check failed to run" in healthy["verdict"]
    assert rules_in(overview_of(Training(load_ps=20 * MS).save(tmp_path))) == ["input-bound"]


def test_a_summary_that_fails_leaves_the_overview_standing(tmp_path, monkeypatch):
    monkeypatch.setattr(habits, "stepping", lambda host: [][0])
    overview = overview_of(Training().save(tmp_path))
    assert "input-bound" in rules_in(overview, "failed_checks")
    assert overview["step_count"] == 8


def test_a_reopened_run_is_reviewed_without_its_events(tmp_path, monkeypatch):
    folder = Training(hosts=2, load_ps=20 * MS, pauses={4: ("save", 90 * MS)}).save(tmp_path)
    first = review(open_profile(folder)).findings
    assert {finding.rule for finding in first} == {"input-bound", "step-outlier"}
    reopened = open_profile(folder)
    unread = property(lambda host: pytest.fail("the events were read"))
    monkeypatch.setattr(type(reopened.hosts[0]), "recording", unread)
    assert review(reopened).findings == first


def test_the_terminal_shows_the_verdict_first_and_names_as_text(tmp_path):
    folder = Training(loader="[bold]load\x1b[2J", load_ps=20 * MS).save(tmp_path)
    shown = run_command("show", "overview", folder).stdout
    assert shown.startswith("The TPU waits for input")
    assert "[bold]load" in shown and "\x1b" not in shown
    assert all(part in shown for part in ("1. input-bound (critical)", "Step time", "Top ops"))


def test_the_manual_lists_every_rule():
    page = (Path(__file__).parents[2] / "docs/findings.md").read_text()
    assert {rule.id for rule in RULES} <= set(re.findall(r"^\| `([\w-]+)` \|", page, re.MULTILINE))


@pytest.mark.parametrize(
    ("chain", "loads"),
    [
        (["$train.py:9 getNextBatch"], True),
        (["$queue.py:154 get"], True),
        (["$dataset.py:40 __call__"], True),
        (["load_eval_batch"], True),
        (["upload_results"], False),
        (["log_metrics", "$util.py:3 read_config"], False),
        (["$time sleep"], False),
        (["$train.py:9 spread"], None),
        ([], None),
        (["$train.py:9 batch_stats"], False),
        (["$train.py:9 fetch_gradients"], False),
        (["$train.py:9 ready_check"], None),
        (["feed_forward", "batch_norm"], None),
    ],
)
def test_what_a_name_says_about_loading(chain, loads):
    assert names.is_loading(chain) is loads


def as_set(spans):
    return {instant for start, end in zip(*spans, strict=True) for instant in range(start, end)}


SPANS = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 8)), max_size=6).map(
    lambda pairs: union(Intervals(*np.array(pairs, np.int64).reshape(-1, 2).cumsum(axis=1).T))
)


@given(SPANS, SPANS, SPANS)
def test_interval_arithmetic_agrees_with_sets(first, second, third):
    assert as_set(without(first, second, third)) == as_set(first) - as_set(second) - as_set(third)
    assert as_set(shared_by(first, second)) == as_set(first) & as_set(second)


def test_a_cpu_verdict_says_that_it_counts_whole_programs_not_the_compute_part():
    overview = overview_of(Path(tb_tpu_profile.__file__).parent / "demo/runs/healthy")
    assert overview["verdict"].startswith("Compute limits this job: its programs run for 97%")
