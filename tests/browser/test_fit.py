"""The tab in the places where people run TensorBoard."""

import pytest
from playwright.sync_api import expect

from tests.support.firefox import FIREFOX, firefox, wait_for
from tests.support.peers import require
from tests.support.proxy import foreign_page, stripping_proxy
from tests.support.tab import tab_hash
from tests.support.tensorboard import TensorBoard
from tests.support.tpu_training import Training

# This browser denies storage to frames of other sites. TensorBoard's own page cannot start
# without it, so that page gets a stand-in; the tab's frame does not.
_STORAGE_FOR_TENSORBOARD = """if (location.search.includes("tensorboardColab")) {
  const value = { getItem: () => null, setItem() {}, removeItem() {} };
  Object.defineProperty(window, "localStorage", { value });
}"""
_STORAGE_ERROR = "() => { try { localStorage } catch (error) { return error.name } }"
_POST = "fetch('capture_profile', {method: 'POST'}).then((answer) => answer.text())"


@pytest.fixture(scope="module")
def run(server, logdir):
    Training().save(logdir / "fit")
    return "fit/run"


def check_it_works(tab):
    """A view whose code, styles, chart library and data each have to be fetched."""
    tab.frame.get_by_role("link", name="Steps", exact=True).first.click()
    expect(tab.settle(view="steps").main.locator("canvas").first).to_be_visible()
    assert tab.state()["view"] == "steps"


def check_it_may_post(tab):
    assert "service_addr" in tab.frame.evaluate(_POST)  # missed only once the origin has passed
    tab.forgive("status of 400")


def test_an_empty_log_directory_explains_itself_until_a_run_appears(new_tab, tmp_path):
    with TensorBoard("--logdir", tmp_path / "logs", "--load_fast=true") as server:
        tab = new_tab(server.url)
        tab.page.goto(server.url)  # no event file and no hash: the tab is chosen by itself
        tab.attach(tab.page)
        expect(tab.page.get_by_role("tab")).to_have_text(["Profile"])
        expect(tab.main).to_contain_text(f'jax.profiler.trace("{tmp_path / "logs"}")')
        tab.main.get_by_role("button", name="PyTorch/XLA").click()
        expect(tab.main).to_contain_text("xp.start_trace")
        expect(tab.main).to_contain_text(server.get("api/diagnosis").json()["text"])
        expect(tab.frame.get_by_role("button", name="Capture profile").first).to_be_visible()
        assert tab.settle().serious_accessibility_findings() == []

        Training().save(tmp_path / "logs")
        assert tab.press_reload().state()["run"] == "run"
        check_it_works(tab)


def test_logdir_spec_and_path_prefix_with_capture_off(new_tab, tmp_path):
    Training().save(tmp_path / "one")
    Training().save(tmp_path / "t w o" / "deep" / "er")
    spec = f"first:{tmp_path / 'one'},second:{tmp_path / 't w o'}"
    flags = ["--logdir_spec", spec, "--path_prefix=/a/b", "--tpu_profile_no_capture"]
    with TensorBoard(*flags) as server:
        assert server.url.endswith("/a/b/")
        assert server.get("runs").json() == ["second/deep/er/run", "first/run"]
        tab = new_tab(server.url).open(run="second/deep/er/run", view="ops")
        check_it_works(tab)
        expect(tab.frame.get_by_role("button", name="Capture profile")).to_have_count(0)


def test_beside_xprof_and_tensorflow(new_tab, tmp_path):
    require("xprof")
    require("tensorflow")
    Training().save(tmp_path)
    with TensorBoard("--logdir", tmp_path, alone=False) as server:
        tab = new_tab(server.url).open(view="ops")
        names = tab.page.get_by_role("tab").all_text_contents()
        assert sorted(name.strip() for name in names) == ["TPU Profile", "profile"]
        check_it_works(tab)


def test_a_failure_to_load_shows_in_the_tab(new_tab, tmp_path):
    broken = "sys.modules['tb_tpu_profile.web.worker'] = None"
    with TensorBoard("--logdir", tmp_path, prelude=broken) as server:
        tab = new_tab(server.url)
        tab.page.goto(server.url)
        tab.attach(tab.page)
        expect(tab.frame.get_by_role("alert")).to_contain_text("tb_tpu_profile.web.worker")


def test_behind_a_proxy_that_strips_a_prefix(new_tab, server, run):
    with stripping_proxy(server.url, "/user/me/proxy/6006") as url:
        tab = new_tab(url).open(run=run, view="ops")
        check_it_works(tab)
        check_it_may_post(tab)
        tab.page.goto("about:blank")


def test_in_a_frame_of_another_site_with_storage_blocked(new_tab, server, run):
    source = f"{server.url}?tensorboardColab=true{tab_hash(run=run, view='ops')}"
    html = f'<link rel=icon href="data:,"><iframe src="{source}" width=1300 height=800></iframe>'
    with foreign_page(html) as url:
        tab = new_tab(server.url)
        tab.page.add_init_script(_STORAGE_FOR_TENSORBOARD)
        tab.page.goto(url)
        tab.forgive(f"request outside the server: {url}")
        tab.attach(tab.page.wait_for_selector("iframe").content_frame())
        assert tab.frame.evaluate(_STORAGE_ERROR) == "SecurityError"
        check_it_works(tab)
        check_it_may_post(tab)

        target = f"{server.url}data/plugin/tpu_profile/capture_profile"
        with tab.page.expect_response(target) as refused:
            tab.page.evaluate("to => void fetch(to, {method: 'POST', mode: 'no-cors'})", target)
        assert refused.value.status == 403
        tab.problems[:] = [problem for problem in tab.problems if target not in problem]


def test_on_its_own_without_tensorboard_around_it(tab, run):
    entry = f"{tab.url}data/plugin_entry.html?name=tpu_profile"
    tab.page.route("**/favicon.ico", lambda route: route.fulfill(body=""))
    tab.page.goto(entry + tab_hash(run=run, view="ops"))
    tab.frame, tab.main = tab.page.main_frame, tab.page.locator("main")
    check_it_works(tab)
    assert tab.page.url.startswith(f"{entry}#")


@pytest.mark.skipif(FIREFOX is None, reason="Firefox is not installed")
def test_firefox_draws_the_views(server, run, tmp_path):
    def drawn(view, selector):
        return browser.evaluate(f"""(() => {{
          const page = document.querySelector("iframe[src*=tpu_profile]")?.contentDocument;
          const main = page?.querySelector("main[data-view={view}]");
          if (!main || page.querySelector("[aria-busy=true]")) return null;
          const failure = main.querySelector("[data-state=error]");
          return failure?.innerText ?? (main.querySelector("{selector}")?.offsetWidth && "drawn");
        }})()""")

    views = {"overview": ".card", "timeline": "canvas", "steps": "canvas", "sql": ".grid-row"}
    with firefox(tmp_path) as browser:
        for view, selector in views.items():
            browser.call("Navigate", url=server.url + tab_hash(run=run, view=view))
            assert wait_for(lambda v=view, s=selector: drawn(v, s), 60) == "drawn", view
