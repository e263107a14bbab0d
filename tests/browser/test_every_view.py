"""Every view of every run shows content or says why not; and each is accessible on a laptop."""

import pytest

from tests.support.hlo import small_model
from tests.support.shared import CORPUS, FIXTURES, needs_corpus
from tests.support.tensorboard import TensorBoard
from tests.support.tpu_training import Training

# A view's own text, apart from its controls; a canvas counts once something is painted on it.
_OUTCOME = """() => {
  const main = document.querySelector("main");
  const painted = (canvas) => canvas.width > 0 && canvas.height > 0 &&
    canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean);
  const controls = [...main.querySelectorAll(".toolbar, h1")].map((part) => part.innerText);
  const text = controls.reduce((rest, part) => rest.replace(part, ""), main.innerText).trim();
  const slips = /.{0,30}(\\bundefined\\b|\\[object Object|NaN ?(%|[pnµm]?s\\b|.?i?B\\b))/;
  const overflows = (part) => part.scrollWidth > part.clientWidth + 1;
  return {
    error: main.querySelector("[data-state=error]")?.innerText,
    blank: text.length < 20 && ![...main.querySelectorAll("canvas")].some(painted),
    missing: text.startsWith("No such view"),
    slip: text.match(slips)?.[0],
    tooWide: [main, ...main.querySelectorAll(".page")].some(overflows),
  };
}"""

# A run is drawn in one view of this many. Of the others, only the server's answer is checked.
_STRIDE = 3


def view_names(server):
    return [view["name"] for view in server.get("api/server").json()["views"]] + ["compare", "sql"]


def faults_of(tab, **state):
    outcome = tab.open(**state).frame.evaluate(_OUTCOME)
    faults = [f"{kind}: {found}" for kind, found in outcome.items() if found] + tab.problems
    tab.problems.clear()
    return [f"{state['run']} {state['view']}: {fault}" for fault in faults]


@pytest.fixture(scope="module")
def corpus_server():
    with TensorBoard("--logdir", CORPUS) as server:
        yield server


@needs_corpus
@pytest.mark.timeout(1200)
def test_real_profiles(new_tab, corpus_server):
    tab = new_tab(corpus_server.url, width=1280, height=720)
    run_of_case = {run.split("/")[0]: run for run in corpus_server.get("runs").json()}
    assert len(run_of_case) > 20
    faults, reasons_seen = [], set()
    views = view_names(corpus_server)
    for place, run in enumerate(sorted(run_of_case.values())):
        reasons = corpus_server.get("api/run", run=run).json()["unavailable"]
        drawn = {"overview", *views[place % _STRIDE :: _STRIDE]}
        for view in views:
            reason = "no baseline" if view == "compare" else reasons.get(view)
            if reason and (view, reason) in reasons_seen:
                continue  # the same page again
            if view not in drawn:
                if view not in ("compare", "sql") and not run.startswith("damaged-"):
                    assert corpus_server.get(f"api/view/{view}", run=run).status == 200, (run, view)
                continue
            reasons_seen.add((view, reason))
            found = faults_of(tab, run=run, view=view)
            if run.startswith("damaged-"):  # an error that names the file is the right answer
                found = [f for f in found if ".xplane.pb" not in f and "status of 500" not in f]
            faults += found
    assert not faults, "\n".join(faults)


def test_accessible_and_within_a_small_screen_in_both_themes(tab, server, logdir, add_run):
    hlo = {"jit_f(1)": small_model().bytes()}
    Training(hosts=2, hlo=hlo, infeed_ps=2 * 10**9).save(logdir / "every")
    Training().save(logdir / "every", "base")
    traced = add_run(FIXTURES / "tensor_tracer" / "history", "every-traced")
    tab.page.set_viewport_size({"width": 1280, "height": 720})
    faults = []
    for view in view_names(server):
        run = traced if view == "tensor-tracer" else "every/run"
        faults += faults_of(tab, run=run, view=view, baseline="every/base")
        for dark in (False, True):
            found = tab.set_dark(dark).serious_accessibility_findings(colours_only=dark)
            faults += [f"{view}{' (dark)' * dark}: {finding}" for finding in found]
    tab.set_dark(False)
    assert not faults, "\n".join(faults)
