"""Showing a result to a person: units in words, long tables cut with a count."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tb_tpu_profile.cli.output import printable
from tb_tpu_profile.model import units

_MOST_ROWS = 25
_MOST_COLUMNS = 9
_LONGEST_CELL = 70
_SHARES = ("share", "utilization", "duty_cycle", "fragmentation", "occupancy")


def console() -> Console:
    # Off a terminal nothing wraps, so that grep finds whole values.
    return Console(highlight=False, width=None if sys.stdout.isatty() else 100_000, soft_wrap=False)


def text(value: str, style: str = "") -> Text:
    return Text(printable(value), style)


def format_value(key: str, value: Any) -> str:
    if value is None:
        return units.UNKNOWN
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        if key.endswith("_ps"):
            return units.format_time(value)
        if key.endswith("bytes"):
            return units.format_bytes(value)
        if key.endswith(_SHARES):
            return units.format_share(value)
        return f"{value:.4g}" if isinstance(value, float) else str(value)
    if isinstance(value, list):
        short = len(value) <= 8 and not any(isinstance(item, list | dict) for item in value)
        return (
            ", ".join(format_value(key, v) for v in value) if short else f"[{len(value):,} items]"
        )
    if isinstance(value, dict):
        unit = "_ps" if key.endswith("_ps") else ""  # as in parts_ps: {"idle": 5}
        known = ((k, v) for k, v in value.items() if v is not None)
        return ", ".join(f"{_label(k)} {format_value(k + unit, v)}" for k, v in known)
    return str(value)


def _label(key: str) -> str:
    return key.removesuffix("_ps").replace("_", " ")


def _table(
    headings: Sequence[str], cells: Sequence[Sequence[str]], numeric: Sequence[bool]
) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading, is_number in zip(headings, numeric, strict=True):
        justify: Any = "right" if is_number else "left"
        table.add_column(text(heading), justify=justify, no_wrap=is_number, overflow="fold")
    for row in cells:
        table.add_row(*map(text, row))
    return table


def _is_numeric(rows: Sequence[Mapping[str, Any]], key: str) -> bool:
    return any(type(row.get(key)) in (int, float) for row in rows)


def print_rows(rows: Sequence[Mapping[str, Any]], keys: Sequence[str] | None = None) -> None:
    """The first rows, in their columns that have anything in them."""
    shown = rows[:_MOST_ROWS]
    every_key = list({key: None for row in shown for key in row})
    filled = [k for k in keys or every_key if any(row.get(k) not in (None, []) for row in shown)]
    chosen = filled[:_MOST_COLUMNS]
    cells = [[_shortened(format_value(key, row.get(key))) for key in chosen] for row in shown]
    out = console()
    out.print(_table([_label(k) for k in chosen], cells, [_is_numeric(shown, k) for k in chosen]))
    left_out = [
        units.counted(count, f"more {noun}")
        for count, noun in ((len(rows) - len(shown), "row"), (len(filled) - len(chosen), "column"))
        if count
    ]
    if left_out:
        out.print(text(f"{' and '.join(left_out)}: use --format json or csv", "dim"))


def print_exact_rows(rows: Sequence[Mapping[str, Any]], most: int = 10_000) -> None:
    """Rows as they are, for a query or a listing."""
    if not rows:
        console().print("No rows.")
        return
    keys, shown = list(rows[0]), rows[:most]
    cells = [[_exact(row[key]) for key in keys] for row in shown]
    console().print(_table(keys, cells, [_is_numeric(shown, key) for key in keys]))
    if len(rows) > most:
        console().print(f"{len(rows) - most:,} more rows: use --format json or csv")


def _exact(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_exact, value))
    return units.UNKNOWN if value is None else str(value)


def _shortened(cell: str) -> str:
    cell = " ".join(cell.split())
    return cell if len(cell) <= _LONGEST_CELL else f"{cell[: _LONGEST_CELL - 1]}…"


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def print_result(result: Any, columns: Mapping[str, Sequence[str]] | None = None) -> None:
    """An object's plain values first, then each of its tables, in `columns` where given."""
    if isinstance(result, list):
        print_exact_rows(result)
        return
    out = console()
    for key, value in result.items():
        if not _is_rows(value) and value not in ([], {}):
            shown = format_value(key, value)
            shown = shown if isinstance(value, str) or len(shown) < 400 else f"{shown[:400]}…"
            out.print(text(f"{_label(key)}: ", "bold") + text(shown))
    for key, value in result.items():
        if _is_rows(value):
            out.print(text(f"\n{_label(key).capitalize()}", "bold"))
            print_rows(value, (columns or {}).get(key))
