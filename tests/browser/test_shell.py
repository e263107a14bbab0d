"""The top bar, the list of views and the address, mostly seen through the SQL view."""

import pytest
from playwright.sync_api import expect

from tests.support.tpu_training import Training
from tests.support.xspace import US, Space

HOSTS = "SELECT string_agg(DISTINCT host, '+' ORDER BY host) AS hosts FROM events"
MARKUP = "<img src=x onerror=alert(1)> & #=?%"


def one_event(name="work"):
    space = Space()
    space.plane("/host:CPU").line("main").event(name, 0, 5 * US)
    return space


@pytest.fixture(scope="module")
def run(server, logdir):
    for host in "abc":
        one_event().save(logdir / "shell", host)
    return "shell/run"


@pytest.fixture(scope="module")
def training(server, logdir):
    Training().save(logdir / "shell-training")
    return "shell-training/run"


def choose(tab, picker, text):
    tab.frame.get_by_role("banner").get_by_role("button", name=picker).first.click()
    tab.page.keyboard.type(text)
    tab.page.keyboard.press("Enter")
    tab.settle()


def view_link(tab, title):
    views = tab.frame.get_by_role("navigation", name="Views")
    if not (link := views.get_by_role("link", name=title)).is_visible():
        views.get_by_text("without data").click()
    return link


def test_views_are_grouped_by_question_and_folded_away_without_data(tab, training):
    views = tab.open(run=training, view="steps").frame.get_by_role("navigation", name="Views")
    ops = views.get_by_role("group", name="Which ops are slow?")
    expect(ops.get_by_role("link", name="Roofline")).to_be_visible()
    expect(views.get_by_role("link", name="Tensor Tracer")).to_be_hidden()
    expect(views).not_to_contain_text("NaN")
    view_link(tab, "Tensor Tracer").click()
    expect(tab.refresh().main).to_contain_text("no Tensor Tracer output")
    expect(tab.frame.get_by_role("link", name="Tensor Tracer")).to_be_visible()


@pytest.mark.parametrize("width", [420, 1010])
def test_the_top_bar_fits_a_narrow_window(tab, run, training, width):
    tab.page.set_viewport_size({"width": width, "height": 900})
    tab.open(run=run, view="kernels", baseline=training)
    bar = tab.frame.get_by_role("banner")
    boxes = [button.bounding_box() for button in bar.get_by_role("button").all()]
    assert max(box["x"] + box["width"] for box in boxes) <= width
    assert max(box["height"] for box in boxes) < 36
    bar.get_by_role("button", name="Baseline").click()
    choices = tab.frame.get_by_role("listbox").bounding_box()
    assert 0 <= choices["x"] < choices["x"] + choices["width"] <= width


def test_the_address_follows_the_tab_and_back_forward_and_refresh_follow_it(tab, run, training):
    tab.open(run=run, view="sql", query=HOSTS)
    view_link(tab, "Kernels").click()
    choose(tab, "Run", "shell-training")
    assert tab.state() == {"v": "1", "run": training, "view": "kernels"}

    tab.page.go_back()
    tab.settle(run=run, view="kernels")
    tab.page.go_back()
    expect(tab.main.get_by_role("gridcell")).to_have_text("a+b+c")
    tab.page.go_forward()
    tab.settle(view="kernels")

    view_link(tab, "SQL").click()  # comes back as it was left
    expect(tab.refresh(whole_page=True).main.get_by_role("gridcell")).to_have_text("a+b+c")

    tab.open(run=run, view="absent", v=2)
    expect(tab.main).to_contain_text("There is no view named “absent”")
    expect(tab.main).to_contain_text("made by a newer")


def test_hosts_baseline_theme_and_dimmed_views(tab, run, training):
    tab.open(run=run, view="sql", query=HOSTS)
    choose(tab, "Hosts", "b")
    expect(tab.main.get_by_role("gridcell")).to_have_text("b")
    tab.frame.get_by_role("button", name="Hosts b").click()
    tab.frame.get_by_role("option", name="c", exact=True).locator(".box").click()
    expect(tab.main.get_by_role("gridcell")).to_have_text("b+c")
    tab.page.keyboard.press("Escape")
    expect(tab.frame.get_by_role("listbox")).to_have_count(0)

    kernels = view_link(tab, "Kernels")
    expect(kernels).to_have_class("dimmed")
    kernels.click()
    reason = kernels.get_attribute("title").replace("`", "")
    expect(tab.main.locator("[data-state=unavailable]")).to_contain_text(reason)

    expect(view_link(tab, "Compare")).to_have_class("dimmed")
    choose(tab, "Baseline", "shell-training")
    assert tab.state().items() >= {"baseline": training, "view": "compare", "hosts": "b,c"}.items()

    tab.page.locator("app-header-dark-mode-toggle button").click()
    tab.page.get_by_role("menuitem", name="Dark").click()
    expect(tab.frame.locator("html")).to_have_css("color-scheme", "dark")


def test_reload_finds_new_runs_and_new_data_and_names_stay_text(tab, run, logdir):
    tab.open(run=run, view="sql", query="SELECT name FROM events")
    one_event(MARKUP).save(logdir / "shell", run=MARKUP)
    choose(tab.press_reload(), "Run", "onerror")
    assert tab.state()["run"] == f"shell/{MARKUP}"
    tab.open(run=f"shell/{MARKUP}", view="sql", query="SELECT name FROM events")
    expect(tab.main.get_by_role("gridcell")).to_have_text([MARKUP])

    one_event("late").save(logdir / "shell", "later", MARKUP)
    expect(tab.press_reload().main.get_by_role("gridcell")).to_have_text([MARKUP, "late"])
    expect(tab.frame.locator("img")).to_have_count(0)


def test_a_damaged_file_is_named_and_the_other_hosts_and_runs_still_open(tab, run, logdir):
    folder = one_event().save(logdir / "shell", "whole", "damaged")
    (folder / "broken.xplane.pb").write_bytes(b"\xff" * 64)
    tab.open(run="shell/damaged", view="sql", query=HOSTS)
    expect(tab.main.get_by_role("gridcell")).to_have_text("whole")
    tab.frame.get_by_role("button", name="1 notice").click()
    expect(tab.frame.get_by_role("dialog")).to_contain_text("broken.xplane.pb")
    tab.page.keyboard.press("Escape")

    tab.open(run="shell/damaged", view="timeline", hosts="broken")
    expect(tab.main.get_by_role("alert")).to_contain_text("broken.xplane.pb")
    tab.forgive("status of 500")
    tab.open(run=run, view="sql", query=HOSTS)
    expect(tab.main.get_by_role("gridcell")).to_have_text("a+b+c")


def test_the_pickers_draw_only_a_few_of_thousands_of_runs_and_hosts(tab, run):
    runs = [
        {"name": f"job-{n}", "host_count": 1024, "step_ps": 25e9, "verdict": "Waits for input."}
        for n in range(5000)
    ]
    tab.page.route("**/api/runs", lambda route: route.fulfill(json=runs))
    hosts = [f"worker-{n}" for n in range(1024)]
    tab.page.route("**/api/hosts?*", lambda route: route.fulfill(json=hosts))
    tab.open(run=run, view="sql", query=HOSTS)
    tab.frame.get_by_role("button", name=f"Run {run}").click()
    options = tab.frame.get_by_role("listbox").get_by_role("option")
    expect(options.first).to_contain_text("job-0Waits for input.1,024 hosts · 25 ms a step")
    assert options.count() < 40
    assert tab.serious_accessibility_findings() == []
    tab.page.keyboard.type("4999")
    expect(options).to_have_count(1)

    tab.frame.get_by_role("button", name="Hosts All 1024").click()
    tab.frame.get_by_role("listbox").evaluate("list => { list.scrollTop = list.scrollHeight }")
    expect(options.last).to_have_text("worker-1023")
    assert options.count() < 40


def test_a_view_whose_code_cannot_be_fetched_says_so_and_recovers(tab, run):
    tab.open(run=run, view="kernels")
    tab.page.route("**/chunks/sql-*.js", lambda route: route.abort())
    tab.open(run=run, view="sql", query=HOSTS)
    expect(tab.main.get_by_role("alert")).to_contain_text("could not be loaded")
    tab.forgive("ERR_FAILED")
    tab.page.unroute("**/chunks/sql-*.js")
    tab.main.get_by_role("button", name="Try again").click()
    expect(tab.main.get_by_role("gridcell")).to_have_text("a+b+c")


def test_a_killed_worker_gives_a_message_and_the_next_try_works(tab, server, run):
    tab.open(run=run, view="sql", query=HOSTS)
    (worker,) = server.workers()
    editor = tab.main.get_by_role("textbox", name="Query")
    editor.fill("SELECT sum(hash(range)) FROM range(1000000000000)")
    with tab.page.expect_request("**/api/sql?*"):
        editor.press("Control+Enter")
    while worker.cpu_percent(0.2) < 10:  # until the query is running
        pass
    worker.kill()
    expect(tab.main).to_contain_text("was killed")
    tab.forgive("status of 503")
    tab.page.go_back()
    expect(tab.main.get_by_role("gridcell")).to_have_text("a+b+c")
