"""The arrays of Google Charts tables in overview_page.json and input_pipeline.json."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.readers.summaries import advice
from tb_tpu_profile.readers.summaries.decoding import read_json
from tb_tpu_profile.readers.summaries.figures import Summary, leading_number
from tb_tpu_profile.readers.summaries.step_rows import StatedStep, add_spreads, add_steps

# Every era's columns. hostTransferTimeMs is left out because tcIdleTimeMs includes it.
_PART_COLUMNS = {
    "compute": ("compute", "noninfeed", "tcCompute", "bcCompute", "scv0Compute", "deviceCompute"),
    "collectives": ("deviceCollectives",),
    "input": ("input", "infeed", "tcInfeed", "bcInfeed", "scv0Infeed"),
    "copies": ("outfeed", "tcOutfeed", "deviceToDevice"),
    "compilation": ("compile",),
    "host": ("hostCompute", "kernelLaunch"),
    "idle": ("idle", "tcIdle", "other"),
}
_STATISTICS = ("average", "standard_deviation", "minimum", "maximum")


class _Column(msgspec.Struct):
    id: str = ""


class _Cell(msgspec.Struct):
    v: Any = None


class _Row(msgspec.Struct):
    c: list[_Cell | None] = []


class _Table(msgspec.Struct):
    cols: list[_Column] = []
    rows: list[_Row] = []
    p: dict[str, Any] = {}


class Record:
    """A row or a set of properties. What it lacks is empty text, or an unknown number."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values

    def text(self, key: str) -> str:
        value = self.values.get(key)
        return "" if value is None else str(value)

    def number(self, key: str) -> float | None:
        return leading_number(self.values.get(key))


class Charts:
    """Tables changed places between releases, so they are found by their columns."""

    def __init__(self, source: Source, summary: Summary) -> None:
        self._tables = [t for t in read_json(source, list[_Table | None], summary.notices) if t]
        if not any(table.cols or table.p for table in self._tables):
            raise DamagedError("it holds no tables")
        self.properties = Record({k: v for t in reversed(self._tables) for k, v in t.p.items()})

    def rows(self, column: str) -> Iterator[Record]:
        """The rows of the first table that has this column."""
        for table in self._tables:
            if column in (ids := [each.id for each in table.cols]):
                for row in table.rows:
                    yield Record({id: cell.v for id, cell in zip(ids, row.c, strict=False) if cell})
                return


def add_step_tables(summary: Summary, charts: Charts) -> None:
    """What both files hold: the steps, and the profiler's own warnings."""
    stated = charts.properties
    # The oldest files name no hardware, but only a TPU has an infeed.
    has_infeed = any(row.number("noninfeedTimeMs") is not None for row in charts.rows("stepnum"))
    summary.name_device(stated.text("hardware_type") or ("TPU" if has_infeed else None))
    add_steps(summary, (_step(place, row) for place, row in enumerate(charts.rows("stepnum"))))
    add_spreads(
        summary,
        [stated.number(f"steptime_ms_{statistic}") for statistic in _STATISTICS],
        [stated.number(f"infeed_percent_{statistic}") for statistic in _STATISTICS],
    )
    diagnostics = [(row.text("severity"), row.text("message")) for row in charts.rows("severity")]
    advice.add_diagnostics(summary, [("error", stated.text("error_message")), *diagnostics])


def _step(place: int, row: Record) -> StatedStep:
    parts: dict[str, float] = defaultdict(float)
    for part, columns in _PART_COLUMNS.items():
        for column in columns:
            if (ms := row.number(f"{column}TimeMs")) is not None:
                parts[part] += ms
    label = row.text("stepnum")
    number = re.search(r"(?<![0-9])[0-9]{1,18}$", label)
    return StatedStep(int(number[0]) if number else place, label, parts, row.number("stepTimeMs"))
