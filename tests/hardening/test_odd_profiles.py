"""Whatever a run holds, every view, table and route gives an answer or a reason."""

import random

import pytest

from tb_tpu_profile import open_run
from tests.support.every_file import every_file
from tests.support.every_question import faults, odd_run
from tests.support.hlo import two_modules
from tests.support.odd_spaces import odd_space
from tests.support.shared import FIXTURES
from tests.support.small_runs import write
from tests.support.xspace import Space

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")  # NumPy's overflows


def check(folder, files):
    for name, data in files.items():
        write(folder / name, data)
    for question, error in faults(folder):
        raise AssertionError(question) from error


@pytest.mark.parametrize(
    ("name", "oddity"),
    [
        ("tpu.xplane.pb", "largest"),
        ("tpu.xplane.pb", "tiny"),
        ("loops.xplane.pb", "some smallest"),
        ("gpu.xplane.pb", "some huge durations"),
        ("gpu.xplane.pb", "largest"),
    ],
)
def test_extremes(tmp_path, name, oddity):
    check(tmp_path, {name: odd_space(name, oddity)})


def test_a_run_with_no_host_and_only_a_summary_of_its_module(tmp_path):
    check(tmp_path, {"b.memory_viewer.json": every_file()["b.memory_viewer.json"]})


def test_a_fusion_that_contains_itself_twice(tmp_path):
    def tie(program):
        body = program.proto.hlo_module.computations[0]
        for instruction in body.instructions[1:]:
            instruction.opcode = "fusion"
            instruction.called_computation_ids.append(body.id)

    check(tmp_path, {"tpu.xplane.pb": two_modules(tie).bytes()})


def test_impossible_times_are_set_aside_and_counted(tmp_path):
    space = Space()
    ops = space.plane("/device:TPU:0").line("XLA Ops")
    ops.event("fusion", 0, 7, device_offset_ps=-(2**63), device_duration_ps=2**63 - 1)
    host = space.plane("/host:CPU").line("main")
    for duration in (5, *[2**61 - 2**20] * 6):
        host.event("work", 0, duration)
    run = open_run(space.save(tmp_path))
    assert run.sql("SELECT self_ps FROM ops").to_pylist() == [{"self_ps": 7}]
    counts = run.sql("SELECT code, sum(count)::INT AS n FROM notices GROUP BY code").to_pylist()
    assert {row["code"]: row["n"] for row in counts} == {
        "impossible-value": 2,
        "impossible-time": 4,
    }


def test_damaged_hlo_costs_only_the_views_that_show_it(tmp_path):
    name = "gpu.xplane.pb"
    check(tmp_path / "damaged", {name: odd_space(name, "damaged HLO")})
    damaged = open_run(tmp_path / "damaged")
    whole = open_run(write(tmp_path / "whole" / name, every_file()[name]))
    times = "SELECT name, self_ps FROM ops ORDER BY ALL"
    assert len(whole.sql(times)) > 0 and damaged.sql(times) == whole.sql(times)
    for view in ("overview", "ops", "op-profile", "framework-ops", "timeline"):
        assert "unavailable" not in damaged.view(view)
    for view in ("graph", "memory-viewer"):
        assert f"{name} cannot be read" in damaged.view(view)["problem"]


@pytest.mark.parametrize("seed", range(4))
def test_odd_runs(tmp_path, seed):
    check(tmp_path, odd_run(random.Random(seed)))


def test_a_metrics_report_from_the_end_of_time(tmp_path):
    (tmp_path / "events.out.tfevents.1.host").write_bytes(
        (FIXTURES / "odd" / "late-report.tfevents").read_bytes()
    )
    check(tmp_path, {})
    assert open_run(tmp_path).sql("SELECT code FROM notices")["code"][0].as_py() == "damaged-record"
