"""An op's figures in XProf's units, for its op tools. There, unknown is 0."""

import html
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.meaning.chips import gpu_family
from tb_tpu_profile.model.grouping import floats, ratio, with_columns
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.model.units import PS_PER_S, PS_PER_US
from tb_tpu_profile.tables.hardware import hardware_of
from tb_tpu_profile.tables.ops import from_hlo
from tb_tpu_profile.tables.ops.op_times import COSTS
from tb_tpu_profile.tables.ops.peaks import (
    ON_CHIP,
    compute_capability,
    device_properties,
    figure,
    peaks,
)
from tb_tpu_profile.tables.ops.tables import costed_ops, sparse_core_ops_table
from tb_tpu_profile.tables.ops.totals import totals
from tb_tpu_profile.web.xprof.tables import ROWS_AT_ONCE

GIGA, GIBI = 1e9, 2**30
IDLE = "IDLE"

Row = Mapping[str, Any]


def divide(numerator: float | None, denominator: float | None) -> float:
    return numerator / denominator if numerator and denominator else 0.0


def device_type(profile: Profile) -> str:
    hardware, properties = hardware_of(profile), device_properties(profile)
    vendor = properties.get("device_vendor")
    family = gpu_family(vendor, compute_capability(properties))
    if hardware == "GPU" and vendor == "AMD":
        return f"AMD GPU - {family.name}" if family else "AMD GPU"
    if hardware == "GPU" and vendor == "Nvidia":
        return f"Nvidia GPU ({family.name})" if family else "Nvidia GPU"
    return peaks(profile).device_type or ("" if hardware == "CPU" else hardware)


@dataclass(frozen=True)
class Limits:
    """Peaks per core and second; 0 where unknown. `memories` has "hbm" and ON_CHIP."""

    flops: float
    memories: dict[str, float]
    is_tpu: bool


def limits_of(profile: Profile) -> Limits:
    found, properties = peaks(profile), device_properties(profile)
    memories = {"hbm": found.hbm_bytes_per_second or 0.0}
    for name in ON_CHIP:
        short = name.replace("read", "rd").replace("write", "wr")
        memories[name] = figure(properties, f"peak_{short}_bw_gigabytes_per_second", GIGA) or 0.0
    return Limits(found.flops_per_second or 0.0, memories, hardware_of(profile) == "TPU")


class Rates:
    """Of one op, or of a sum of ops, over its total time."""

    def __init__(self, row: Row, limits: Limits) -> None:
        seconds = (row["total_ps"] or 0) / PS_PER_S
        self.flops = row.get("flops") or 0.0
        self.bytes = {name: row.get(f"{name}_bytes") or 0.0 for name in limits.memories}
        if row.get("hbm_bytes") is None:
            self.bytes["hbm"] = row.get("bytes") or 0.0
        self.flop_rate = divide(self.flops, seconds)
        self.model_flop_rate = divide(row.get("model_flops") or self.flops, seconds)
        self.byte_rate = divide(row.get("bytes"), seconds)
        self.intensity = divide(self.flops, row.get("bytes"))
        self.memory_rates = {name: divide(count, seconds) for name, count in self.bytes.items()}
        self.compute_use = divide(self.flop_rate, limits.flops)
        self.memory_use = {
            name: divide(rate, limits.memories[name]) for name, rate in self.memory_rates.items()
        }
        uses = {"compute": self.compute_use, **self.memory_use}
        self.bottleneck = max(uses, key=lambda name: uses[name]) if any(uses.values()) else None

    @property
    def bound_by(self) -> str:
        kind, _, access = (self.bottleneck or "unknown").partition("_")
        if kind in ("compute", "unknown"):
            return kind.title()
        return f"{kind.upper()} {access.title()}".strip()


def time_cells(row: Row) -> dict[str, float]:
    total, own = ((row[name] or 0) / PS_PER_US for name in ("total_ps", "self_ps"))
    return {
        "occurrences": row["occurrences"] or 0,
        "total_time": total,
        "avg_time": divide(total, row["occurrences"]),
        "total_self_time": own,
        "avg_self_time": divide(own, row["occurrences"]),
    }


def sum_rows(rows: Iterable[Row], names: Iterable[str]) -> dict[str, Any]:
    rows = list(rows)
    return {name: sum(row.get(name) or 0 for row in rows) for name in names}


@remembered
def charged_ops(profile: Profile) -> pa.Table:
    """The ops that have times. XProf charges an op's whole cost to each of its GPU kernels."""
    ops = costed_ops(profile)
    ops = ops.filter(ops["self_ps"].is_valid()) if ops["self_ps"].null_count else ops
    if hardware_of(profile) != "GPU":
        return ops
    kernels_per_run = ratio(floats(ops, "occurrences"), floats(ops, "runs"))
    return with_columns(ops, **{name: floats(ops, name) * kernels_per_run for name in COSTS})


def rows_with_text(profile: Profile) -> Iterator[dict[str, Any]]:
    ops = charged_ops(profile)
    for first in range(0, len(ops), ROWS_AT_ONCE):
        yield from from_hlo.with_text(profile, ops.slice(first, ROWS_AT_ONCE)).to_pylist()


def offloaded_rows(profile: Profile) -> dict[str | None, list[Row]]:
    """SparseCore ops, by the name of the op that started them."""
    found: dict[str | None, list[Row]] = {}
    for row in sparse_core_ops_table(profile).to_pylist():
        found.setdefault(row["parent"], []).append({**row, "normalized_ps": None})
    return found


def total_ps(profile: Profile) -> int:
    """Ops and idle time. What belongs to no op counts as idle in XProf."""
    times = totals(profile)
    return times.total_ps or times.busy_ps or 0


def provenance(row: Row) -> str:
    return f"{row['scope']}:{row['op_type'] or ''}" if row["scope"] else ""


def source_place(row: Row) -> tuple[str, int]:
    file, _, line = (row["source"] or "").rpartition(":")
    return (file, int(line)) if file and line.isdecimal() else (row["source"] or "", -1)


def source_stack(row: Row) -> str:
    """Stacks that XProf builds from the HLO end each frame with a newline."""
    stack = row["source_stack"] or ""
    return f"{stack}\n" if stack and row.get("costs_estimated") is not False else stack


def source_html(row: Row) -> str:
    if not row["source"]:
        return ""
    title, text = html.escape(source_stack(row)), html.escape(row["source"])
    return f"<div class='source-info-cell' title='{title}'>{text}</div>".replace("&#x27;", "&#39;")


def time_scale(profile: Profile) -> float:
    """The clock's mean speed against its nominal one, weighted by op time."""
    ops = charged_ops(profile)
    return divide(pc.sum(ops["normalized_ps"]).as_py(), pc.sum(ops["total_ps"]).as_py())
