"""XProf's `hlo_stats`: one row per HLO op."""

from collections.abc import Iterator, Mapping
from typing import Any

from tb_tpu_profile.meaning.op_texts import xprof_flags
from tb_tpu_profile.model.profile import Profile
from tb_tpu_profile.web.xprof import op_rows
from tb_tpu_profile.web.xprof.op_rows import GIBI, GIGA, Limits, Rates, Row, divide
from tb_tpu_profile.web.xprof.tables import ROWS_AT_ONCE, data_table

COLUMNS = (
    ("rank", "number", "Rank"),
    ("program_id", "string", "Program id"),
    ("category", "string", "HLO op category"),
    ("hlo_op_name", "string", "HLO op name"),
    ("hlo_op_expression", "string", "HLO op text"),
    ("tf_op_name", "string", "Framework op name"),
    ("occurrences", "number", "#Occurrences"),
    ("total_time", "number", "Total time (us)"),
    ("avg_time", "number", "Avg. time (us)"),
    ("total_self_time", "number", "Total self time (us)"),
    ("avg_self_time", "number", "Avg. self time (us)"),
    ("total_self_time_percent", "number", "Total self time (%)"),
    ("cumulative_total_self_time_percent", "number", "Cumulative total self time (%)"),
    ("dma_stall_percent", "number", "%time stalled by DMA"),
    ("model_flop_rate", "number", "Model GFLOP/s"),
    ("normalized_flop_rate", "number", "Normalized GFLOP/s"),
    ("measured_memory_bw", "number", "Measured memory BW (GiB/s)"),
    ("hbm_bw", "number", "HBM BW (GiB/s)"),
    ("cmem_read_bw", "number", "CMEM Read BW (GiB/s)"),
    ("cmem_write_bw", "number", "CMEM Write BW (GiB/s)"),
    ("operational_intensity", "number", "Operational intensity (FLOPS/Byte)"),
    ("bound_by", "string", "Bound by"),
    ("hlo_rematerialization", "string", "Rematerialization"),
    ("outside_compilation", "string", "Outside Compilation"),
    ("autotuned", "string", "Autotuned"),
    ("source_info", "string", "Source Info"),
    ("core_type", "string", "TPU core type"),
    ("parent_op_name", "string", "Parent op name"),
    ("vdd_energy", "number", "VDD Energy (J)"),
)


def answer(profile: Profile, params: Mapping[str, str]) -> dict[str, Any]:
    is_long = len(op_rows.charged_ops(profile)) > ROWS_AT_ONCE
    return data_table(COLUMNS, _rows(profile), lazily=is_long)


def _rows(profile: Profile) -> Iterator[dict[str, Any]]:
    limits, total = op_rows.limits_of(profile), op_rows.total_ps(profile)
    offloaded = op_rows.offloaded_rows(profile)
    cumulative = 0.0
    for rank, row in enumerate(op_rows.rows_with_text(profile), 1):
        percent = 100 * divide(row["self_ps"], total)
        cumulative += percent
        place = {
            "rank": rank,
            "total_self_time_percent": percent,
            "cumulative_total_self_time_percent": cumulative,
            "core_type": "TensorCore" if limits.is_tpu else "",
        }
        yield _cells(row, limits) | place
        yield from (_cells(child, limits) for child in offloaded.pop(row["name"], []))


def _cells(row: Row, limits: Limits) -> dict[str, Any]:
    """Rank, shares and core type are those of a SparseCore op, which is in no total."""
    rates, text, provenance = Rates(row, limits), row["text"] or "", op_rows.provenance(row)
    recomputed, outside = xprof_flags(text, provenance)
    return {
        **op_rows.time_cells(row),
        "rank": 0,
        "total_self_time_percent": 0,
        "cumulative_total_self_time_percent": 0,
        "core_type": "SparseCore",
        "program_id": str(row["program_id"] or 0),
        "category": row["category"] or "",
        "hlo_op_name": row["name"],
        "hlo_op_expression": text or ("" if row["module"] else row["name"]),
        "tf_op_name": provenance,
        "dma_stall_percent": 100 * divide(row["dma_stall_ps"], row["total_ps"]),
        "model_flop_rate": rates.model_flop_rate / GIGA,
        "normalized_flop_rate": rates.flop_rate / GIGA,
        "measured_memory_bw": rates.byte_rate / GIBI,
        **{f"{name}_bw": rate / GIBI for name, rate in rates.memory_rates.items()},
        "operational_intensity": rates.intensity,
        "bound_by": rates.bound_by,
        "hlo_rematerialization": "Yes" if recomputed else "No",
        "outside_compilation": "Yes" if outside else "No",
        "autotuned": "No",
        "source_info": op_rows.source_html(row),
        "parent_op_name": row["parent"] or "",
        "vdd_energy": 0,
    }
