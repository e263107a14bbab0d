import pytest
from playwright.sync_api import expect

from tests.support.shared import FIXTURES
from tests.support.tracer_files import save_deep_model


@pytest.fixture(scope="module")
def run(add_run):
    return add_run(FIXTURES / "tensor_tracer/summary", "tracer-summary")


def test_finds_the_nan_and_follows_it_back(tab, run):
    tab.open(run=run, view="tensor-tracer")
    main, details = tab.main, tab.main.get_by_role("complementary")
    expect(main).to_contain_text("The first NaN is at step 6, in attention/scale:0 (Rsqrt).")
    expect(main.get_by_label("Untraced inputs")).to_contain_text("--trace_level=6")
    expect(main.get_by_label("Spread")).to_contain_text("attention/scores:0")
    expect(main.get_by_label("Independent origins")).to_contain_text("monitor/ratio:0")
    expect(main.get_by_label("Exploding")).to_contain_text("encoder/gain:0")

    main.get_by_label("Traced inputs", exact=True).get_by_role("button").click()
    expect(details).to_contain_text("min-0.5")
    expect(details.get_by_role("img", name="norm by step")).to_be_visible()
    assert (tab.state()["tensor"], tab.state()["step"]) == ("temperature:0", "6")

    details.get_by_role("button", name="Show in the graph").click()
    main.get_by_text("attention/scale", exact=True).click()
    expect(details.get_by_role("heading", level=2)).to_have_text("attention/scale:0")

    main.get_by_role("button", name="Report", exact=True).click()
    main.get_by_label("Tensor, op type or reason").fill("loss:0")
    expect(main.get_by_role("row").filter(has_text="loss:0")).to_contain_text("--trace_scalar=1")


def test_the_heat_map_scrolls_searches_zooms_and_selects(tab, add_run, tmp_path):
    origin, step = save_deep_model(tmp_path, 3000, 400)
    tab.open(run=add_run(tmp_path, "tracer-deep"), view="tensor-tracer")
    heat_map = tab.main.get_by_role("application")
    heat_map.scroll_into_view_if_needed()
    expect(heat_map.get_by_title(origin)).to_be_in_viewport()
    assert heat_map.get_by_role("button").count() < 100
    heat_map.evaluate("element => { element.scrollTop = element.scrollHeight }")
    expect(heat_map.get_by_title("model/layer_299/op_9:0")).to_be_in_viewport()

    tab.main.get_by_label("Tensor or op type").fill("layer_150/ matmul")
    expect(heat_map.get_by_role("button")).to_have_count(2)
    canvas = heat_map.locator("canvas")
    width = canvas.bounding_box()["width"]
    pixel = "(c, x) => [...c.getContext('2d').getImageData(c.width * x, 8, 1, 1).data]"
    assert canvas.evaluate(pixel, 0.95) == [196, 36, 28, 255] != canvas.evaluate(pixel, 0.85)
    canvas.hover(position={"x": width * 0.95, "y": 8})
    expect(tab.frame.get_by_role("tooltip")).to_contain_text("NaN")
    canvas.click(position={"x": width * 0.95, "y": 8})
    details = tab.main.get_by_role("complementary")
    expect(details).to_contain_text(origin)
    assert int(tab.state()["step"]) > step

    heat_map.press("ArrowDown")
    expect(details.get_by_role("heading", level=2)).to_have_text("model/layer_150/op_5:0")
    expect(heat_map.get_by_text("100", exact=True)).to_be_visible()
    heat_map.press("KeyW")
    expect(heat_map.get_by_text("100", exact=True)).to_have_count(0)
