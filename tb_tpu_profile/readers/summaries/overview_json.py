"""overview_page.json, from TPU Nodes."""

import re

from tb_tpu_profile.model.contents import Contents
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.readers.summaries import advice
from tb_tpu_profile.readers.summaries.charts import Charts, Record, add_step_tables
from tb_tpu_profile.readers.summaries.decoding import is_json_with
from tb_tpu_profile.readers.summaries.figures import Summary
from tb_tpu_profile.readers.summaries.utilization import add_percentages, add_top_ops

# Topic -> the start of its two properties, `...bottleneck` and `...statement`.
_VERDICTS = {
    "input": "",
    "output": "output_",
    "idle": "tc_idle_",
    "sparse_core": "bc_",
    "kernel_launch": "kernel_launch_",
    "all_other": "all_other_",
    "precision": "precision_",
}
_COLLECTIVES = ("crs_", "all_reduce_", "device_collectives_")


def looks_like(head: bytes) -> bool:
    return is_json_with(head, b"[", rb'"selfTimePercent"|"mxu_utilization_percent"')


def read(source: Source) -> Contents:
    summary = Summary()
    charts = Charts(source, summary)
    stated = charts.properties
    add_step_tables(summary, charts)
    add_percentages(summary, stated.number)
    add_top_ops(
        summary,
        (
            (
                row.text("operation"),
                row.text("category"),
                row.number("selfTimePercent"),
                row.number("flopRate"),
            )
            for row in charts.rows("selfTimePercent")
        ),
    )
    _add_environment(summary, stated)
    prefixes = [*_VERDICTS.items(), *(("collectives", prefix) for prefix in _COLLECTIVES)]
    summary.state(
        remark=advice.plain(stated.text("remark_text")),
        statements=advice.statements(
            (topic, stated.text(f"{prefix}bottleneck"), stated.text(f"{prefix}statement"))
            for topic, prefix in prefixes
        ),
        tips=advice.tips((r.text("tip_type"), r.text("link")) for r in charts.rows("tip_type")),
    )
    return summary.finish()


def _add_environment(summary: Summary, stated: Record) -> None:
    summary.name_device(stated.text("device_type") or stated.text("tpu_type"))
    cores = "device_core_count" if stated.text("device_core_count") else "tpu_core_count"
    # Some figures are only in the prose: "8 (Replica count = 8, num cores per replica = 1)".
    prose = f"{stated.text(cores)} {stated.text('batch_size')}"
    remarks = Record(dict(re.findall(r"[(,] ?([A-Za-z][A-Za-z -]*) = (\d+)", prose)))
    summary.state(
        host_count=summary.count(stated.number("host_count")),
        task_count=summary.count(stated.number("task_count")),
        core_count=summary.count(stated.number(cores)),
        replica_count=summary.count(remarks.number("Replica count")),
        cores_per_replica=summary.count(remarks.number("num cores per replica")),
        batch_size=summary.count(stated.number("batch_size")),
        per_core_batch_size=summary.count(remarks.number("per-core batch size")),
        is_training={"true": True, "false": False}.get(stated.text("is_training")),
    )
