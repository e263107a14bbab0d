"""The tree table and the flame graph, seen through the op profile."""

import pytest
from playwright.sync_api import expect

from tests.support.tpu_training import Training


@pytest.fixture(scope="module")
def run(server, logdir):
    Training().save(logdir / "widgets")
    return "widgets/run"


def test_tree_and_flame_graph_work_from_the_keyboard(tab, run):
    tab.open(run=run, view="op-profile")
    tree = tab.main.get_by_role("treegrid")
    selected = tree.get_by_role("row", selected=True)
    tree.press("Home")
    expect(selected).to_have_attribute("aria-level", "1")
    tree.press("ArrowLeft")
    expect(tree.get_by_role("row")).to_have_count(2)  # the headings and the root
    for key in ("ArrowRight", "ArrowRight"):  # opens it, then steps in
        tree.press(key)
    expect(selected).to_have_attribute("aria-level", "2")
    expect(selected).to_contain_text("jit_train_step")

    tree.press("ArrowLeft")
    tab.main.get_by_role("searchbox").fill("all-reduce")
    expect(tree.get_by_role("row").last).to_contain_text("all-reduce")
    tab.main.get_by_role("searchbox").fill("")

    tab.main.get_by_role("button", name="Flame graph").click()
    canvas = tab.settle().main.locator("canvas")

    def name_at(share, row):
        canvas.hover(position={"x": canvas.bounding_box()["width"] * share, "y": 22 * row + 10})
        return tab.settle().main.get_by_role("tooltip").locator("strong").inner_text()

    category = name_at(0.02, 2)
    assert name_at(0.9, 2) != category
    canvas.dblclick(position={"x": 10, "y": 22 * 2 + 10})
    assert name_at(0.9, 2) == category
    canvas.press("ArrowUp")
    expect(tab.main.get_by_role("complementary")).to_contain_text("jit_train_step")
    canvas.press("Escape")
    assert name_at(0.9, 2) != category
