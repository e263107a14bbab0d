from playwright.sync_api import expect

from tests.support.xla_metrics import save_reports, training


def test_names_the_fallback_and_switches_process(tab, add_run, tmp_path):
    save_reports(tmp_path, training(nonzero=2), suffix=".first")
    save_reports(tmp_path, training(epochs=3), suffix=".second")
    tab.open(run=add_run(tmp_path, "metrics-only"), view="metrics")
    expect(tab.main).to_contain_text("aten::nonzero runs on the CPU, 2 times per step.")
    expect(tab.main.get_by_role("row").filter(has_text="aten::nonzero").first).to_contain_text(
        "1,400"
    )
    expect(tab.main.get_by_role("img", name="Compiles per step").locator("canvas")).to_be_visible()

    tab.main.get_by_label("Process").select_option(next(tmp_path.glob("*.second")).name)
    expect(tab.main).to_contain_text("No steady recompiling, CPU fallback or host reading in 200")
