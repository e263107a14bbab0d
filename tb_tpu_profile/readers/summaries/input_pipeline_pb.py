"""input_pipeline.pb, from TensorFlow 2.2 and later."""

import re
from collections.abc import Iterator
from typing import Any

from tb_tpu_profile.model.contents import Contents, Notice
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.readers.summaries import advice
from tb_tpu_profile.readers.summaries.decoding import read_message, unpack
from tb_tpu_profile.readers.summaries.figures import Summary
from tb_tpu_profile.readers.summaries.step_rows import (
    StatedStep,
    add_input_ops,
    add_spreads,
    add_steps,
)

# Two summaries of up to four doubles each, then the steps or the input times.
_SPREAD = rb"[\x00\x09\x12\x1b\x24](?:[\x09\x11\x19\x21].{8}){0,4}"
OPENING = rb"\x12" + _SPREAD + rb"\x1a" + _SPREAD + rb"[\x22\x2a]"


def looks_like(head: bytes) -> bool:
    return re.match(OPENING, head, re.DOTALL) is not None


def read(source: Source) -> Contents:
    summary = Summary()
    message = read_message(source, "InputPipeline", summary.notices)
    add_analysis(summary, message)
    advice.add_diagnostics(summary, diagnostics(message))
    return summary.finish()


def add_analysis(summary: Summary, message: Any) -> None:
    """The part that overview_page.pb repeats."""
    summary.name_device(message.hardware_type)
    add_steps(summary, _steps(summary, message))
    step_ms, input_percent = (
        (spread.average, spread.standard_deviation, spread.minimum, spread.maximum)
        for spread in (message.step_time_ms, message.input_percent_summary)
    )
    add_spreads(summary, step_ms, input_percent)
    times = message.input_time_breakdown
    add_input_ops(
        summary,
        (
            (op.op_name, op.category, op.count, op.time_in_ms, op.self_time_in_ms)
            for op in message.input_op_details
        ),
        [
            times.enqueue_us,
            times.demanded_file_read_us,
            times.advanced_file_read_us,
            times.preprocessing_us,
            times.unclassified_non_enqueue_us,
        ],
    )
    recommendation = message.recommendation
    verdict = unpack(recommendation.bottleneck_analysis, "InputVerdict")
    statements = advice.statements([("input", verdict.classification, verdict.statement)])
    summary.state(
        input_statement=next(iter(statements), None),
        input_next_step=advice.plain(recommendation.summary_next_step),
        input_tips=advice.tips(("input", text) for text in recommendation.details),
    )


def diagnostics(message: Any) -> list[tuple[str, str]]:
    by_severity = {
        "error": [*message.errors, *message.diagnostics.errors],
        "warning": message.diagnostics.warnings,
        "info": message.diagnostics.info,
    }
    return [(severity, text) for severity, texts in by_severity.items() for text in texts]


def _steps(summary: Summary, message: Any) -> Iterator[StatedStep]:
    unknown = 0
    slowest_cores = {}
    for packed in message.step_details:
        name = packed.type_url.rpartition(".")[2]
        if name == "PerGenericStepDetails":
            yield _generic_step(unpack(packed, name), message.hardware_type == "CPU_ONLY")
        elif name == "PerTpuStepDetails":
            step = unpack(packed, name)
            if step.max_infeed_time_core_name not in ("", "unknown"):
                slowest_cores[str(step.step_number)] = step.max_infeed_time_core_name
            yield _tpu_step(step)
        else:
            unknown += 1
    summary.state(slowest_input_cores=slowest_cores)
    if unknown:
        summary.notices.append(
            Notice("step-skipped", "Steps of an unknown type were skipped.", unknown)
        )


def _generic_step(step: Any, cpu_only: bool) -> StatedStep:
    # Without a device, the host's ops are the computation.
    host_ms = 0 if cpu_only else step.host_compute_ms
    parts = {
        "compute": step.device_compute_ms + step.host_compute_ms - host_ms,
        "collectives": step.device_collectives_ms,
        "input": step.host_wait_input_ms + step.host_to_device_ms,
        "copies": step.device_to_device_ms + step.output_ms,
        "compilation": step.host_compile_ms,
        "host": host_ms + step.host_prepare_ms,
        "idle": step.unknown_time_ms,
    }
    label = step.step_name or str(step.step_number)
    return StatedStep(step.step_number, label, parts, step.step_time_ms)


def _tpu_step(step: Any) -> StatedStep:
    parts = {
        "compute": step.tc_compute_ms + step.scv0_compute_ms,
        "input": step.tc_infeed_ms + step.scv0_infeed_ms,
        "copies": step.tc_outfeed_ms,
        "idle": step.tc_idle_ms,
    }
    return StatedStep(step.step_number, str(step.step_number), parts)
