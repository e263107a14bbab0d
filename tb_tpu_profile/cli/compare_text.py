"""A comparison in a terminal: the result in a sentence, then the largest changes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow.compute as pc
from msgspec.structs import replace

from tb_tpu_profile.cli.budget_text import print_budgets
from tb_tpu_profile.cli.lines import print_columns, print_prose, text
from tb_tpu_profile.model import units
from tb_tpu_profile.views.compare.view import Comparison

_MOST_ROWS = 8
Row = Mapping[str, Any]


def in_brief(result: Comparison) -> Comparison:
    """The lists that may be long are cut, and `row_counts` counts their rows that changed."""
    lists = {name: getattr(result, name) for name in result.row_counts}
    changes = {
        name: pc.not_equal(rows["change_ps"], 0).fill_null(True) for name, rows in lists.items()
    }
    counts = {name: pc.sum(changed, min_count=0).as_py() for name, changed in changes.items()}
    heads = {name: rows[:_MOST_ROWS] for name, rows in lists.items()}
    return replace(result, **heads, row_counts=counts)


def print_comparison(result: Row) -> None:
    steps = result["step_time"]
    print_prose(text(result["summary"], "bold"))
    if steps["noise_ps"] is not None and not result["by_program"]:
        counts = f"Medians of {steps['base']['count']:,} and {steps['new']['count']:,} steps"
        print_prose(text(f"{counts}; the noise is ±{units.format_time(steps['noise_ps'])}.", "dim"))
    program = result["program"]
    if program and program["summary"] != result["summary"]:
        print_prose(text(program["summary"]))
    if result["by_program"] or len(result["programs"]) > 1:
        _print_changes("Median of a program", result["programs"])
    _print_changes("Part of a step", result["headline_parts"])
    if result["budget"]:
        print_budgets(result["budget"])
    for title, key in (("Scope", "scopes"), ("Op", "ops"), ("Category", "categories")):
        if len(result[key]) > 1 or key == "ops":
            _print_changes(title, result[key], count=result["row_counts"][key])
    _print_changes("Collective", _collectives(result), "bytes", units.format_bytes)
    _print_changes("Memory peak", result["memory"], "bytes", units.format_bytes)
    roles = [
        {"name": r["name"], "base_bytes": r["base"], "new_bytes": r["new"], "change_bytes": change}
        for r in (program["memory"] if program else ())
        if (change := r["new"] - r["base"])
    ]
    _print_changes("Memory by role", roles, "bytes", units.format_bytes)
    print()
    if basis := result["basis"]:
        what = f"{'Estimated self' if result['estimated'] else 'Self'} time of {result['compared']}"
        both = f"in the baseline, {basis['base']}; in the new run, {basis['new']}"
        print_prose(
            text(f"{what}: {basis['new'] if len({*basis.values()}) == 1 else both}.", "dim")
        )
    for note in result["notes"]:
        print_prose(text(note))


def _collectives(result: Row) -> list[Row]:
    rows: list[Row] = []
    for row in result["collectives"]:
        sizes = row["base_bytes"], row["new_bytes"]
        change = None if None in sizes else sizes[1] - sizes[0]
        rows.append({**row, "name": row["about"], "about": None, "change_bytes": change})
    return rows


def _print_changes(
    title: str,
    rows: Sequence[Row],
    unit: str = "ps",
    amount: Callable[[float | None], str] = units.format_time,
    count: int = 0,
) -> None:
    changed = [row for row in rows if row[f"change_{unit}"] != 0]
    if not changed:
        return
    lines = []
    for row in changed[:_MOST_ROWS]:
        base, new, change = (row[f"{key}_{unit}"] for key in ("base", "new", "change"))
        style = "" if not change else "red" if change > 0 else "blue"
        share = units.format_change(change / base) if base and change else ""
        about = row.get("about") or (row.get("scope") != row["name"] and row.get("scope"))
        lines.append(
            [
                text(units.signed(amount, change), style),
                text(row.get("status") or share, style),
                amount(base),
                amount(new),
                text(row["name"] or "") + text(f" {about}" if about else "", "dim"),
            ]
        )
    print()
    print_columns(["change", "", "base", "new", title.lower()], lines, range(4))
    if (count := count or len(changed)) > len(lines):
        more = units.counted(count - len(lines), "smaller change")
        print_prose(text(f"{more}: use --format json or csv", "dim"))
