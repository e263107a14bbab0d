"""input_pipeline.json, from TPU Nodes."""

from tb_tpu_profile.model.contents import Contents
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.readers.summaries import advice, overview_json
from tb_tpu_profile.readers.summaries.charts import Charts, add_step_tables
from tb_tpu_profile.readers.summaries.decoding import is_json_with
from tb_tpu_profile.readers.summaries.figures import Summary
from tb_tpu_profile.readers.summaries.step_rows import add_input_ops

_CATEGORY_PROPERTIES = (
    "enqueue_us",
    "demanded_file_read_us",
    "advanced_file_read_us",
    "preprocessing_us",
    "unclassified_nonequeue_us",  # so spelled
)


def looks_like(head: bytes) -> bool:
    has_steps = is_json_with(head, b"[", rb'"id"\s*:\s*"(?:stepnum|index)"|"steptime_ms_average"')
    return has_steps and b"TimeMs" in head and not overview_json.looks_like(head)


def read(source: Source) -> Contents:
    summary = Summary()
    charts = Charts(source, summary)
    add_step_tables(summary, charts)
    stated = charts.properties
    add_input_ops(
        summary,
        (
            (
                row.text("opName"),
                row.text("category"),
                row.number("count"),
                row.number("timeInMs"),
                row.number("selfTimeInMs"),
            )
            for row in charts.rows("opName")
        ),
        [stated.number(name) for name in _CATEGORY_PROPERTIES],
    )
    conclusion = stated.text("summary_conclusion") or stated.text("input_conclusion")
    summary.state(
        input_statement=next(iter(advice.statements([("input", "", conclusion)])), None),
        input_next_step=advice.plain(stated.text("summary_nextstep")),
        input_tips=advice.tips(("input", row.text("link")) for row in charts.rows("link")),
        slowest_input_cores=_slowest_cores(charts),
    )
    return summary.finish()


def _slowest_cores(charts: Charts) -> dict[str, str]:
    """This table lies on its side: a column per step."""
    rows = {row.text("index"): row for row in charts.rows("index")}
    if "Step number" not in rows or "Core name" not in rows:
        return {}
    steps, cores = rows["Step number"], rows["Core name"]
    return {
        steps.text(column): cores.text(column)
        for column in steps.values
        if column != "index" and cores.text(column) not in ("", "unknown")
    }
