"""`overview_page` and `input_pipeline_analyzer`, cell by cell against XProf's.

Each allowance here is a row of docs/xprof.md.
"""

import json
import shutil

import pytest

from tb_tpu_profile.store.opening import open_profile
from tb_tpu_profile.web.xprof import input_pipeline_analyzer, overview_page
from tests.support.shared import CORPUS, XPLANE_CASES, needs_corpus, xplanes
from tests.support.tpu_training import Training
from tests.support.xprof_peer import ask_xprof, records
from tests.support.xspace import MS, US

JOBS = {
    "healthy": Training(),
    "loops, infeed and a slow host": Training(
        hosts=2, loop=True, infeed_ps=900 * US, outfeed_ps=50 * US, slow_hosts={1: 1.2}
    ),
    "SparseCores": Training(sparse_cores=2, offload_ps=300 * US, annotations=False),
    "starved": Training(loader="tf.data", load_ps=12 * MS, split_update=True, dispatch_ps=MS),
}
PROSE = ("conclusion", "statement", "nextstep")
NOT_GIVEN = {
    "device_duty_cycle_high_confidence_percent",
    "idle_time_high_confidence_ps",
    "hardware_utilization_unavailable",
    "host_trace_level",
    *(f"sc_{name}" for name in ("idle_time_avg", "infeed_time_avg", "outfeed_time_avg")),
    "sc_steptime_average",
}


def both(folder):
    questions = [("overview_page", {}), ("input_pipeline_analyzer", {})]
    theirs = ask_xprof(sorted(folder.glob("*.xplane.pb")), questions)
    profile = open_profile(folder)
    return [overview_page.answer(profile, {}), input_pipeline_analyzer.answer(profile, {})], theirs


def column_ids(table):
    return [column["id"] for column in table.get("cols", [])]


def assert_same_rows(ours, theirs, key=None, rel=1e-6, but="tooltip"):
    assert column_ids(ours) == column_ids(theirs)
    rows = [records(table) for table in (ours, theirs)]
    if key:
        rows = [sorted(some, key=lambda row: row[key]) for some in rows]
    for mine, other in zip(*rows, strict=True):
        mine.pop(but, None), other.pop(but, None)
        assert mine == {
            id: pytest.approx(cell, rel=rel, abs=1e-7) if isinstance(cell, float) else cell
            for id, cell in other.items()
        }


def assert_same_properties(ours, theirs, allowed=()):
    def compared(name):
        return not (name in NOT_GIVEN or name in allowed or name.endswith(PROSE))

    expected = {name: text for name, text in theirs["p"].items() if compared(name)}
    expected = {name: "0.0" if text == "-nan" else text for name, text in expected.items()}
    assert {name: ours["p"].get(name) for name in expected} == expected


@pytest.mark.parametrize("name", JOBS)
def test_built_tpu_training(tmp_path, name):
    job = JOBS[name]
    (page, analyzer), (their_page, their_analyzer) = both(job.save(tmp_path))
    assert (len(page), len(analyzer)) == (len(their_page), len(their_analyzer))
    assert len(records(their_page[1])) == job.steps
    assert_same_rows(page[0], their_page[0])
    assert_same_rows(page[1], their_page[1])
    assert_same_rows(analyzer[1], their_analyzer[1])
    assert_same_rows(analyzer[2], their_analyzer[2], "opName")
    assert records(analyzer[0])[0] == records(their_analyzer[0])[0]
    if job.infeed_ps:
        hosts = [
            [core.split(":")[0] for core in records(table)[1].values()]
            for table in (analyzer[0], their_analyzer[0])
        ]
        assert hosts[0] == hosts[1]
    allowed = {"device_duty_cycle_percent"} if job.sparse_cores else set()
    assert_same_properties(page[0], their_page[0], allowed)
    assert_same_properties(page[1], their_page[1])
    assert_same_properties(page[2], their_page[2], {"is_training"})
    assert_same_properties(analyzer[2], their_analyzer[2])


@needs_corpus
@pytest.mark.parametrize("case", XPLANE_CASES)
def test_real_xplanes(tmp_path, case):
    for path in xplanes(case):
        shutil.copyfile(path, tmp_path / path.name)
    (page, analyzer), (their_page, their_analyzer) = both(tmp_path)
    assert [column_ids(table) for table in page] == [column_ids(table) for table in their_page]
    assert_same_rows(analyzer[2], their_analyzer[2], "opName")
    assert_same_properties(analyzer[2], their_analyzer[2])
    allowed = {"host_idle_time_percent"} if their_page[2]["p"]["device_type"] == "CPU" else set()
    if records(their_page[0]):
        # Only this case has GEMM library calls, whose FLOPs XProf leaves out.
        but = "flopRate" if case == "jax-gpu-te-fused-attn" else None
        assert_same_rows(page[0], their_page[0], but=but)
    else:
        allowed |= {"device_tf_op_percent", "host_tf_op_percent", "device_duty_cycle_percent"}
    if records(their_page[1]):
        assert_same_rows(page[1], their_page[1], rel=0.005)  # we count kernels of no step too
        assert_same_properties(page[1], their_page[1], {"all_other_bottleneck"})
    else:
        allowed |= {"active_steptime_ms_average", "tc_active_ms_average"}
    assert_same_properties(page[0], their_page[0], allowed)
    assert_same_properties(page[2], their_page[2], {"is_training"})


def test_steps_are_given_though_the_cores_recorded_nothing(tmp_path):
    space = Training(device_planes=False, sync=True).spaces()["worker-0"]
    space.plane("/device:TPU:0", device_type_string="TPU v4")
    page = overview_page.answer(open_profile(space.save(tmp_path)), {})
    assert len(records(page[1])) == 8
    assert "The TPU trace is missing" in records(page[6])[0]["message"]


@needs_corpus
def test_an_old_summary_answers_with_its_own_figures():
    folder = CORPUS / "legacy-tpu-tensorboard-demo-2018"
    stated = json.loads((folder / "profile_demo.overview_page.json").read_text())
    page = overview_page.answer(open_profile(folder), {})
    for table, column in ((0, "selfTimePercent"), (1, "infeedPercentAverage")):
        expected = [row[column] for row in records(stated[table])]
        assert [row[column] for row in records(page[table])] == pytest.approx(expected, rel=0.02)
