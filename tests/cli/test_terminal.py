"""Results as a person reads them."""

import csv
import io

from rich.console import Console

from tb_tpu_profile.cli import terminal
from tests.support.command import run_command
from tests.support.xspace import US, Space


def printed(monkeypatch, result, columns=None, width=60):
    out = Console(file=io.StringIO(), width=width)
    monkeypatch.setattr(terminal, "console", lambda: out)
    terminal.print_result(result, columns)
    return [line.rstrip() for line in out.file.getvalue().splitlines()]


def test_nested_figures_have_a_line_and_a_unit_each(monkeypatch):
    use = {"flops_per_second": 2e13, "flop_utilization_with_idle": 0.015, "parts_ps": {"gap": US}}
    result = {"use": use, "problem": None, "idle_ps": None, "drawn": [1, 2]}
    assert printed(monkeypatch, result, {"drawn": []}) == [
        "use:",
        "  flops per second: 20 TFLOP/s",
        "  flop utilization with idle: 1.5%",
        "  parts:",
        "    gap: 1 µs",
        "idle: –",
    ]


def test_a_row_keeps_to_one_line_and_what_does_not_fit_is_counted(monkeypatch):
    zeros = {f"part_{n}_ps": 0 for n in range(5)}
    row = {"scope": "jit(f)/" + "layer/" * 20 + "dot", **zeros, "self_ps": 5 * US}
    *_, line, note = printed(monkeypatch, {"rows": [row]})
    assert line.startswith("jit(f)/layer") and "/dot " in line and line.endswith("5 µs")
    assert note.startswith("5 more columns")


def test_csv_of_a_view_with_an_empty_table_gives_its_figures(tmp_path):
    space = Space()
    line = space.plane("/device:TPU:0").line("XLA Modules")
    for step in range(3):
        line.event("jit_f(1)", step * US, US)
    shown = run_command("show", "input-pipeline", space.save(tmp_path), "--format", "csv")
    (row,) = csv.DictReader(io.StringIO(shown.stdout))
    assert row["wait_ps"] == "0"
