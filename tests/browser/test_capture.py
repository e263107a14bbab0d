"""The Capture dialog, in Chromium against a real TensorBoard."""

import re

import pytest
from playwright.sync_api import expect

from tb_tpu_profile.demo import live
from tests.support.peers import require
from tests.support.profiler_servers import Current, Slow, closed_address
from tests.support.tensorboard import TensorBoard
from tests.support.xspace import MS, Space

PATIENCE = {"timeout": 120_000}


@pytest.fixture
def jax_job():
    """It trains without rest, so it lives no longer than its test."""
    require("jax")
    with live.job() as address:
        yield address


@pytest.fixture
def jax_board(jax_job, tmp_path):
    with TensorBoard("--logdir", tmp_path, f"--tpu_profile_capture_address={jax_job}") as started:
        yield started


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    logdir = tmp_path_factory.mktemp("captures")
    flags = (
        f"--tpu_profile_capture_address={closed_address()}",
        "--tpu_profile_host_names=my.board.test",
    )
    with TensorBoard("--logdir", logdir, *flags) as started:
        yield started


@pytest.fixture
def board(server):
    return server


@pytest.fixture
def tab(tab):
    return tab.open()


def open_dialog(tab):
    tab.frame.get_by_role("banner").get_by_role("button", name="Capture profile").click()
    return tab.frame.get_by_role("dialog", name="Capture profile")


def press(dialog, name):
    dialog.get_by_role("button", name=name, exact=True).click()


def capture(dialog, address, duration_ms):
    dialog.get_by_label("Profiler address").fill(address)
    dialog.get_by_label("Duration (ms)").fill(str(duration_ms))
    press(dialog, "Capture")


def test_captures_a_real_jax_job_and_explores_it(new_tab, jax_board, jax_job):
    tab = new_tab(jax_board.url).open()
    dialog = open_dialog(tab)
    expect(dialog.get_by_label("Profiler address")).to_have_value(jax_job)
    expect(dialog).to_contain_text("Connected", **PATIENCE)
    dialog.get_by_label("Duration (ms)").fill("2000")
    press(dialog, "Capture")
    expect(dialog.get_by_role("list", name="Workers")).to_contain_text(jax_job)
    expect(dialog).to_be_hidden(**PATIENCE)
    tab.settle()
    run = tab.state()["run"]
    assert run == jax_board.get("runs").json()[0]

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


def test_a_capture_that_ends_in_the_background_is_offered(tab, board):
    with Current() as good, Slow() as slow:
        before = board.post("capture_profile", service_addr=good.address, duration=10).json()["run"]
        tab.open(run=before, view="steps")
        dialog = open_dialog(tab)
        capture(dialog, slow.address, 10)
        expect(dialog).to_contain_text("Waiting for the profile", **PATIENCE)
        tab.page.keyboard.press("Escape")
        banner = tab.refresh().frame.get_by_role("banner")
        slow.ready.set()
        expect(banner).to_contain_text("Capture saved", **PATIENCE)
        expect(tab.frame.get_by_role("dialog")).to_be_hidden()
        assert (tab.state()["run"], tab.state()["view"]) == (before, "steps")
        assert tab.serious_accessibility_findings() == []
        press(banner, "View profile")
        shown = tab.state()["run"]
        assert shown == board.get("runs").json()[0] != before

        slow.ready.clear()
        dialog = open_dialog(tab)
        capture(dialog, f"{good.address},{slow.address}", 10)
        expect(dialog).to_contain_text("1 of 2 arrived", **PATIENCE)
        press(dialog, "Save without the rest")
        expect(dialog).to_contain_text(f"ended before {slow.address} had sent", **PATIENCE)

        press(dialog, "Change settings")
        dialog.get_by_label("Delay (ms)").fill("250000")
        capture(dialog, good.address, 10)
        expect(dialog).to_contain_text("Waiting to start", **PATIENCE)
        job = tab.frame.evaluate("sessionStorage['tpu_profile.capture.running']")
        tab.page.keyboard.press("Escape")
        board.post("api/capture/cancel", id=job)
        expect(banner.get_by_role("button", name="Capture profile")).to_be_visible()
        expect(banner).not_to_contain_text("failed")


def test_the_preset_for_kernels_says_what_a_capture_cannot_do(tab):
    with Current() as server:
        dialog = open_dialog(tab)
        dialog.get_by_label("Profiler address").fill(server.address)
        press(dialog, "Inside Pallas kernels")
        expect(dialog).to_contain_text("--xla_enable_custom_call_region_trace=true")
        assert tab.serious_accessibility_findings() == []
        press(dialog, "Capture")
        expect(dialog).to_be_hidden(**PATIENCE)
        options = server.requests()[0].opts.advanced_configuration
        assert options["tpu_num_chips_to_profile_per_task"].int64_value == 1


def test_a_page_whose_name_leads_to_loopback_reads_nothing(browser, board):
    status = "headers => fetch('plugin/tpu_profile/runs', { headers }).then(it => it.status)"
    forged = {"X-Forwarded-Host": "localhost", "Via": "1.1 proxy", "Sec-Fetch-Site": "same-origin"}
    with browser.new_page() as page:
        for name, expected in (("other.board.test", 403), ("my.board.test", 200)):
            page.goto(f"{board.url.replace('127.0.0.1', name)}data/logdir")
            assert [page.evaluate(status, it) for it in ({}, forged)] == [expected] * 2
