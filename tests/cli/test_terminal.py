"""Results as a person reads them."""

import contextlib
import csv
import io
import os

import pytest

from tb_tpu_profile.cli import budget_text, terminal
from tb_tpu_profile.cli.main import run
from tests.support.command import run_command
from tests.support.xspace import US, Space


def printed(monkeypatch, result, columns=None, show=terminal.print_result, **environment):
    """As on a terminal of 60 columns."""
    for name, value in {"COLUMNS": "60", "NO_COLOR": "1", "TERM": "xterm", **environment}.items():
        monkeypatch.setenv(name, value)
    with contextlib.redirect_stdout(out := io.StringIO()):
        out.isatty = lambda: True
        show(result, columns)
    return out.getvalue().splitlines()


def test_prose_wraps_at_spaces_and_styles_take_no_room(monkeypatch):
    result = {"summary": "word " * 14 + "end"}
    assert printed(monkeypatch, result) == ["summary:" + " word" * 10, "word " * 4 + "end"]
    styled = printed(monkeypatch, result, NO_COLOR="")
    assert styled == ["\x1b[1msummary:\x1b[22m" + " word" * 10, "word " * 4 + "end"]


def test_columns_line_up_beside_wide_letters_and_a_name_cannot_style_itself(monkeypatch):
    rows = [{"name": "注意力", "count": 1}, {"name": "\x1b[31m", "count": 1000}]
    assert printed(monkeypatch, {"rows": rows})[2:] == [
        "name       count",
        "─" * 16,
        "注意力         1",
        "\\x1b[31m   1,000",
    ]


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


def test_wide_letters_are_cut_by_the_room_they_take(monkeypatch):
    rows = [{"name": "注" * 40, "count": 1}, {"name": "層/" + "注" * 40 + "/終", "count": 2}]
    plain, scope = printed(monkeypatch, {"rows": rows})[4:]
    assert plain.split() == ["注" * 25 + "…", "1"]
    assert scope.split() == ["層/" + "注" * 11 + "…" + "注" * 11 + "/終", "2"]


def test_bars_shrink_to_a_narrow_terminal(monkeypatch):
    parts = [("exposed-collectives", 3 * US, 0.75), ("gaps", US, 0.25)]
    assert printed(monkeypatch, parts, True, budget_text.print_bars) == [
        "  exposed-collectives   3 µs   75%   " + "█" * 17,
        "  gaps                  1 µs   25%   " + " " * 17 + "█" * 6,
    ]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_under_stdout_is_one_message(capsys):
    with (
        open("/dev/full", "w") as full,
        contextlib.redirect_stdout(full),
        pytest.raises(SystemExit) as stop,
    ):
        run(["guide"])
    assert stop.value.code == 1
    assert capsys.readouterr().err.startswith("Error: the output is cut short. No space")
