"""One TensorBoard and one Chromium for all browser tests. Each test loads the plugin afresh."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.tab import Tab, launch_chromium
from tests.support.tensorboard import TensorBoard


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture(scope="package")
def logdir(tmp_path_factory):
    """The shared server's. Give each run in it a name that no other test uses."""
    return tmp_path_factory.mktemp("logdir")


@pytest.fixture(scope="package")
def server(logdir):
    with TensorBoard("--logdir", logdir) as started:
        yield started


@pytest.fixture(scope="package")
def add_run(server, logdir):
    """`add_run(folder, "name")` copies a run or a log directory in, and returns the run's name."""

    def add(source, name):
        if not (logdir / name).exists():
            shutil.copytree(source, logdir / name)
        runs = [run["name"] for run in server.get("api/runs").json()]
        return next(run for run in runs if run == name or run.startswith(f"{name}/"))

    return add


@pytest.fixture
def new_tab(browser):
    """`new_tab(url)`, for a server of the test's own. A console error fails the test."""
    tabs = []

    def make(url, **options):
        tabs.append(Tab(browser, url, **options))
        return tabs[-1]

    yield make
    problems = [problem for tab in tabs for problem in tab.problems]
    for tab in tabs:
        tab.page.context.close()
    assert not problems


@pytest.fixture(scope="package")
def spare_tabs():
    return {}


@pytest.fixture
def tab(request, browser, spare_tabs, server):
    """In the page that the last test left, if that one passed. A console error fails the test."""
    failures = request.session.testsfailed
    tab = spare_tabs.pop(server.url, None) or Tab(browser, server.url)
    yield tab
    problems = tab.problems[:]
    if not problems and request.session.testsfailed == failures and tab.empty():
        tab.problems.clear()
        spare_tabs[server.url] = tab
    else:
        tab.page.context.close()
    assert not problems
