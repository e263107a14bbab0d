"""overview_page.pb, from TensorFlow 2.2 and later."""

import re
from typing import Any

from tb_tpu_profile.model.contents import Contents
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.readers.summaries import advice, input_pipeline_pb
from tb_tpu_profile.readers.summaries.decoding import VARINT, read_message, unpack
from tb_tpu_profile.readers.summaries.figures import Summary
from tb_tpu_profile.readers.summaries.utilization import add_percentages, add_top_ops

_TIP_TOPICS = ("input", "host", "device", "inference", "doc", "faq")


def looks_like(head: bytes) -> bool:
    return re.match(rb"\x12" + VARINT + input_pipeline_pb.OPENING, head, re.DOTALL) is not None


def read(source: Source) -> Contents:
    summary = Summary()
    page = read_message(source, "OverviewPage", summary.notices)
    input_pipeline_pb.add_analysis(summary, page.input_analysis)
    analysis = page.analysis
    add_percentages(summary, lambda name: getattr(analysis, name))
    add_top_ops(
        summary,
        (
            (op.name, op.category, op.self_time_fraction, op.gigaflops_per_second)
            for op in analysis.top_device_ops
        ),
    )
    summary.state(remark=advice.plain(analysis.remark_text))
    _add_environment(summary, page.run_environment)
    _add_advice(summary, page.recommendation)
    advice.add_diagnostics(summary, input_pipeline_pb.diagnostics(page))
    return summary.finish()


def _add_environment(summary: Summary, environment: Any) -> None:
    summary.name_device(environment.device_type)
    summary.state(
        host_count=summary.count(environment.host_count),
        task_count=summary.count(environment.task_count),
        core_count=summary.count(environment.device_core_count),
        replica_count=summary.count(environment.replica_count),
        cores_per_replica=summary.count(environment.num_cores_per_replica),
        per_core_batch_size=summary.count(environment.per_core_batch_size),
        is_training=environment.is_training or None,
        hostnames=sorted(environment.hostnames),
    )


def _add_advice(summary: Summary, given: Any) -> None:
    verdicts = [
        ("input", given.bottleneck, given.statement),
        ("output", "", given.output_statement),
    ]
    if given.recommendation.type_url.endswith(".GenericRecommendation"):
        more = unpack(given.recommendation, "GenericRecommendation")
        verdicts += [
            ("kernel_launch", more.kernel_launch_bottleneck, more.kernel_launch_statement),
            ("all_other", more.all_other_bottleneck, more.all_other_statement),
            ("collectives", more.device_collectives_bottleneck, more.device_collectives_statement),
            ("precision", "", more.precision_statement),
        ]
    verdicts += [
        (topic, "", getattr(given, f"{topic}_statement_html"))
        for topic in ("tf_function", "eager", "outside_compilation")
    ]
    tips = ((topic, tip.link) for topic in _TIP_TOPICS for tip in getattr(given, f"{topic}_tips"))
    summary.state(statements=advice.statements(verdicts), tips=advice.tips(tips))
