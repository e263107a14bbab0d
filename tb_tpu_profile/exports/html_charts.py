"""The geometry of the report's charts. Numbers only: the template writes all markup."""

import math
import statistics
from collections.abc import Mapping
from typing import Any

from tb_tpu_profile.model.schemas.steps import STEP_PARTS

WIDTH, HEIGHT = 880, 220
_LEFT, _TOP, _BOTTOM = 62, 18, 24
_WIDEST_BAR = 56
_MOST_LABELS = 12
_TALLEST_OVER_MEDIAN = 4


def step_chart(graph: Mapping[str, Any]) -> dict[str, Any] | None:
    """Stacked bars. One far taller than the rest is shrunk to fit, and marked."""
    bars = graph["bars"]
    parts = [{part: bar[f"{part}_ps"] or 0 for part in STEP_PARTS} for bar in bars]
    totals = [sum(own.values()) for own in parts]
    if len(bars) < 2 or not any(totals):
        return None
    usual = statistics.median(total for total in totals if total)
    tallest = max(total for total in totals if total <= _TALLEST_OVER_MEDIAN * usual)
    tick = _round_step(tallest / 4)
    top = tick * math.ceil(tallest * (1.2 if tallest < max(totals) else 1) / tick)
    floor, scale = HEIGHT - _BOTTOM, (HEIGHT - _BOTTOM - _TOP) / top
    slot = min((WIDTH - _LEFT) / len(bars), _WIDEST_BAR / 0.8)
    label_every = math.ceil(len(bars) / _MOST_LABELS)
    drawn = []
    for index, (bar, own, total) in enumerate(zip(bars, parts, totals, strict=True)):
        y, pieces = float(floor), []
        for part, time in own.items():
            if time:
                height = time * scale * min(1, top / total)
                y -= height
                pieces.append({"part": part, "y": round(y, 1), "height": round(height, 1)})
        place = {
            "x": round(_LEFT + (index + 0.1) * slot, 1),
            "middle": round(_LEFT + (index + 0.5) * slot, 1),
            "labelled": index % label_every == 0,
        }
        drawn.append({**bar, **place, "total_ps": total, "shrunk": total > top, "pieces": pieces})
    ticks = [
        {"ps": n * tick, "y": round(floor - n * tick * scale, 1)} for n in range(top // tick + 1)
    ]
    frame = {"width": WIDTH, "height": HEIGHT, "left": _LEFT, "top": _TOP}
    return {**frame, "bar_width": round(slot * 0.8, 1), "bars": drawn, "ticks": ticks}


def _round_step(least: float) -> int:
    power = 10 ** max(math.floor(math.log10(least)), 0)
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def shares(parts_ps: Mapping[str, int | None]) -> list[dict[str, Any]]:
    """The pieces of one whole bar, in percent."""
    known = {part: time for part, time in parts_ps.items() if time}
    pieces, start = [], 0.0
    for part, time in known.items():
        share = time / sum(known.values())
        box = {"x": round(100 * start, 2), "width": round(100 * share, 2)}
        pieces.append({"part": part, "ps": time, "share": share, **box})
        start += share
    return pieces
