"""The Capture dialog, in Chromium against a real TensorBoard."""

import re

import pytest
from playwright.sync_api import expect

from tb_tpu_profile.demo import live
from tests.support.peers import require
from tests.support.profiler_servers import Current, closed_address
from tests.support.tensorboard import TensorBoard
from tests.support.xspace import MS, Space

PATIENCE = {"timeout": 120_000}


@pytest.fixture(scope="module")
def jax_job():
    require("jax")
    with live.job() as address:
        yield address


@pytest.fixture(scope="module")
def board(jax_job, tmp_path_factory):
    logdir = tmp_path_factory.mktemp("captures")
    with TensorBoard("--logdir", logdir, f"--tpu_profile_capture_address={jax_job}") as started:
        yield started


@pytest.fixture
def tab(new_tab, board):
    opened = new_tab(board.url)
    opened.open()
    return opened


def open_dialog(tab):
    tab.frame.get_by_role("banner").get_by_role("button", name="Capture profile").click()
    return tab.frame.get_by_role("dialog", name="Capture profile")


def press(dialog, name):
    dialog.get_by_role("button", name=name, exact=True).click()


def capture(dialog, address, duration_ms):
    dialog.get_by_label("Profiler address").fill(address)
    dialog.get_by_label("Duration (ms)").fill(str(duration_ms))
    press(dialog, "Capture")


def test_captures_a_real_jax_job_and_explores_it(tab, board, jax_job):
    dialog = open_dialog(tab)
    expect(dialog.get_by_label("Profiler address")).to_have_value(jax_job)
    expect(dialog).to_contain_text("Connected", **PATIENCE)
    dialog.get_by_label("Duration (ms)").fill("2000")
    press(dialog, "Capture")
    expect(dialog.get_by_role("list", name="Workers")).to_contain_text(jax_job)
    expect(dialog).to_be_hidden(**PATIENCE)
    tab.settle()
    run = tab.state()["run"]
    assert run == board.get("runs").json()[0]

    tab.open(run=run, view="timeline")
    expect(tab.main).to_contain_text("/host:CPU")
    search = tab.main.get_by_role("searchbox", name="Search events")
    search.fill("read_example")
    expect(tab.main.get_by_role("status", name="Matches")).to_contain_text(re.compile("[1-9]"))
    search.press("Enter")
    details = tab.main.get_by_role("complementary", name="Details")
    expect(details.get_by_role("table", name="Stats")).to_contain_text("_ipl_stage_cat")

    tab.open(run=run, view="op-profile")
    tree = tab.main.get_by_role("treegrid")
    expect(tree.get_by_role("row", name="jit_train_step")).to_contain_text(re.compile(r"\d+%"))
    tab.main.get_by_role("button", name="Scope").click()
    tab.main.get_by_role("searchbox").fill("attention")
    expect(tree).to_contain_text("attention")

    tab.open(run=run, view="memory-viewer")
    expect(tab.main.get_by_role("combobox", name="Module")).to_have_value(re.compile("train_step"))
    expect(tab.main.get_by_role("img", name=re.compile(r"peak of [\d.]+ MiB"))).to_be_visible()
    expect(tab.main.get_by_role("grid", name="Buffers at the peak")).to_contain_text("f32[")


def test_a_capture_survives_a_reload_and_can_be_stopped_or_cancelled(tab, board):
    before = len(board.get("runs").json())
    with Current() as server:
        down = closed_address()
        dialog = open_dialog(tab)
        capture(dialog, f"{server.address},{down}", 250_000)
        expect(dialog).to_contain_text("Recording…", **PATIENCE)
        press(dialog, "Cancel capture")
        assert server.dropped.wait(60)

        press(dialog, "Capture")
        expect(dialog).to_contain_text("Recording…", **PATIENCE)
        tab.refresh()
        dialog = tab.frame.get_by_role("dialog", name="Capture profile")
        expect(dialog.get_by_role("listitem")).to_have_text(
            [re.compile("recording"), re.compile("unreachable")], **PATIENCE
        )
        press(dialog, "Stop and keep")
        expect(dialog).to_contain_text("Saved 1 of 2 workers", **PATIENCE)
    expect(dialog).to_contain_text(f"{down} is unreachable")
    press(dialog, "PyTorch/XLA")
    expect(dialog).to_contain_text(f"profiler.start_server({down.partition(':')[2]})")
    assert tab.serious_accessibility_findings() == []
    press(dialog, "View profile")
    assert len(board.get("runs").json()) == before + 1
    recent = open_dialog(tab).get_by_role("group", name="Recent targets")
    expect(recent).to_contain_text(f"{server.address},{down}")


def test_a_failure_says_why_and_a_poor_capture_is_fixed_in_one_click(tab):
    space = Space()
    space.plane("/host:CPU").line("main").event("<b>decode</b>", MS, 80 * MS)
    with Current(space.bytes(), idle_times=1) as server:
        dialog = open_dialog(tab)
        dialog.get_by_label("Attempts").fill("1")
        capture(dialog, server.address, 100)
        expect(dialog.get_by_role("alert")).to_contain_text("the job was idle", **PATIENCE)
        press(dialog, "Try again")
        expect(dialog).to_contain_text("the most time in <b>decode</b>", **PATIENCE)
        press(dialog, "Capture for 1 s")
        expect(dialog.get_by_role("button", name="Capture for 5 s")).to_be_visible(**PATIENCE)
        assert [request.duration_ms for request in server.requests()] == [100, 100, 1000]
