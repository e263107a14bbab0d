import pytest
from playwright.sync_api import expect

from tests.support.hlo import small_model
from tests.support.small_runs import write
from tests.support.tpu_training import Training


@pytest.fixture(scope="module")
def runs(add_run, tmp_path_factory):
    slower = Training(steps=15, slow_layers={1: 1.5}, first_op_number=70)
    jobs = {"compare-base": Training(), "compare-slow": slower}
    return [add_run(job.save(tmp_path_factory.mktemp("t")), name) for name, job in jobs.items()]


def test_a_regression_is_seen_in_the_list_and_traced_to_its_layer(tab, runs):
    base, slow = runs
    tab.open(run=base, view="overview")
    tab.open(run=slow, view="compare")
    expect(tab.main).to_contain_text("Choose a baseline")
    tab.frame.get_by_role("button", name="Baseline").click()
    option = tab.frame.get_by_role("option").filter(has_text=base)
    expect(option).to_contain_text("8.11 ms a step")
    expect(option).to_contain_text("The TPU itself limits this job")
    option.click()
    tab.settle()
    expect(tab.main).to_contain_text("Step time rose by 16%")
    expect(tab.main.get_by_label("Changes by scopes").get_by_role("row").nth(1)).to_contain_text(
        "layer_1"
    )
    tab.main.get_by_label("Differential flame graph").hover(position={"x": 20, "y": 3 * 22 + 10})
    expect(tab.frame.get_by_role("tooltip")).to_contain_text("layer_1")
    assert tab.serious_accessibility_findings() == []

    tab.main.get_by_role("button", name="Swap runs").click()
    expect(tab.main).to_contain_text("Step time fell by 14%")
    assert (tab.state()["run"], tab.state()["baseline"]) == (base, slow)
    tab.main.get_by_role("button", name="Op", exact=True).click()
    ops = tab.main.get_by_label("Changes by ops")
    ops.get_by_text("transpose(jvp(Model))/layer_1/mlp").click()
    expect(tab.main.get_by_label("The selected op")).to_contain_text("/src/model.py:58")
    ops.get_by_role("link").first.click()
    expect(tab.main.get_by_role("complementary")).to_contain_text("layer_1")


def test_exports_download_or_say_why_not(tab, runs, add_run, tmp_path):
    tab.open(run=runs[0], view="steps")
    tab.frame.get_by_role("button", name="Export").click()
    dialog = tab.frame.get_by_role("dialog")
    assert tab.serious_accessibility_findings() == []
    for title, suffix, start in (("Report", ".html", b"<!doc"), ("Parquet", ".parquet", b"PAR1")):
        with tab.page.expect_download() as download:
            dialog.get_by_role("button", name=title).click()
        assert download.value.suggested_filename == runs[0] + suffix
        assert download.value.path().read_bytes().startswith(start)

    hlo = write(tmp_path / "jit_f(1).hlo_proto.pb", small_model().bytes())
    tab.open(run=add_run(hlo.parent, "compare-only-hlo"), view="graph")
    dialog.get_by_role("button", name="Chrome trace").click()
    expect(dialog).to_contain_text("This run has no events to export")
    tab.forgive("status of 404")
