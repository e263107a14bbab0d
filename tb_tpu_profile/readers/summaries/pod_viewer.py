"""pod_viewer.json: each step on every core of a pod."""

from collections import defaultdict
from typing import Any

import msgspec

from tb_tpu_profile.model.columns import table_of_rows
from tb_tpu_profile.model.contents import Contents, Notice
from tb_tpu_profile.model.errors import DamagedError
from tb_tpu_profile.model.schemas import pod
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.model.units import PS_PER_US
from tb_tpu_profile.readers.summaries.decoding import is_json_with, read_json
from tb_tpu_profile.readers.summaries.figures import Int64, Summary

# The later form lists its parts by name. Those not here count as other compute.
_NAMED_PARTS = {
    "Device compute": "high_flops_compute",
    "Input": "infeed",
    "Output": "outfeed",
    "Device collective communication": "all_reduce_compute",
    "Device to device": "send",
}
_TOLERANCE = 1.001


class _Json(msgspec.Struct, rename="camel"):
    pass


class _Core(_Json):
    host_name: str = ""
    chip_id: Int64 = 0
    node_id: Int64 = 0
    bottleneck: str = ""
    total_duration_us: float = 0
    high_flops_compute_us: float = 0
    host_infeed_duration_us: float = 0
    host_outfeed_duration_us: float = 0
    send_duration_us: float = 0
    recv_duration_us: float = 0
    crs_duration_us: float | None = None
    all_reduce_compute_duration_us: float = 0
    all_reduce_sync_duration_us: float = 0
    step_breakdown_us: dict[Int64, float] = {}


class _ReplicaGroup(_Json):
    replica_ids: list[Int64] = []


class _AllReduce(_Json):
    name: str = ""
    occurrences: Int64 = 0
    duration_us: float = 0
    data_size: Int64 = 0
    replica_groups: list[_ReplicaGroup] = []
    description: str = ""


class _Channel(_Json):
    channel_id: Int64 = 0
    data_size: Int64 = 0
    duration_us: float = 0
    occurrences: Int64 = 0
    utilization: float = 0
    hlo_names: list[str] = []
    send_delay_us: float = 0
    src_core_ids: list[Int64] = []
    dst_core_ids: list[Int64] = []
    src_core_id: Int64 = 0
    dst_core_id: Int64 = 0


class _Step(_Json):
    step_num: Int64 = 0
    pod_stats_per_core: dict[Int64, _Core] = {}
    core_id_to_replica_id_map: dict[Int64, Int64] = {}
    all_reduce_op_db: list[_AllReduce] = []
    channel_db: list[_Channel] = []


class _Sequence(_Json):
    pod_stats_map: list[_Step] = []


class _Topology(_Json):
    x_dimension: Int64 = 0
    y_dimension: Int64 = 0
    z_dimension: Int64 = 0


class _Environment(_Json):
    tpu_type: str = ""
    topology: _Topology | None = None
    host_count: Int64 = 0
    tpu_core_count: Int64 = 0
    replica_count: Int64 = 0
    num_cores_per_replica: Int64 = 0
    per_core_batch_size: Int64 = 0


class _Part(_Json):
    id: Int64 = 0
    name: str = ""


class _File(_Json):
    pod_stats_sequence: _Sequence | None = None
    run_environment: _Environment = msgspec.field(default_factory=_Environment)
    step_breakdown_events: list[_Part] = []
    device_type: str = ""
    topology: _Topology | None = None


def looks_like(head: bytes) -> bool:
    return is_json_with(head, b"{", rb'"(?:podStatsSequence|hloInfoMap)"\s*:')


def read(source: Source) -> Contents:
    summary = Summary()
    file = read_json(source, _File, summary.notices)
    if file.pod_stats_sequence is None:
        raise DamagedError('it has no "podStatsSequence"')
    steps = file.pod_stats_sequence.pod_stats_map
    names = {part.id: part.name for part in file.step_breakdown_events}
    cores = [
        _core_row(summary, step, number, names)
        for step in steps
        for number in sorted(step.pod_stats_per_core)
    ]
    if overfull := sum("other_compute_ps" not in row for row in cores):
        message = "Steps whose parts do not fit their duration are shown without their parts."
        summary.notices.append(Notice("impossible-value", message, overfull))
    all_reduces = [_all_reduce_row(summary, s, op) for s in steps for op in s.all_reduce_op_db]
    channels = [_channel_row(summary, s, channel) for s in steps for channel in s.channel_db]
    if cores:
        summary.tables["pod_steps"] = table_of_rows(pod.POD_STEPS, cores)
        summary.tables["pod_all_reduces"] = table_of_rows(pod.POD_ALL_REDUCES, all_reduces)
        summary.tables["pod_channels"] = table_of_rows(pod.POD_CHANNELS, channels)
    _add_environment(summary, file)
    return summary.finish()


def _parts_us(core: _Core, names: dict[int, str]) -> dict[str, float]:
    parts: dict[str, float] = defaultdict(float)
    if core.step_breakdown_us:
        for number, us in core.step_breakdown_us.items():
            if part := _NAMED_PARTS.get(names.get(number, "")):
                parts[part] += us
        return parts
    parts |= {
        "high_flops_compute": core.high_flops_compute_us,
        "infeed": core.host_infeed_duration_us,
        "outfeed": core.host_outfeed_duration_us,
        "send": core.send_duration_us,
        "recv": core.recv_duration_us,
    }
    if core.crs_duration_us and not core.all_reduce_compute_duration_us:
        parts["all_reduce_compute"] = core.crs_duration_us
    else:
        parts["all_reduce_compute"] = core.all_reduce_compute_duration_us
        parts["all_reduce_sync"] = core.all_reduce_sync_duration_us
    return parts


def _core_row(summary: Summary, step: _Step, number: int, names: dict[int, str]) -> dict[str, Any]:
    core = step.pod_stats_per_core[number]
    duration = summary.time(core.total_duration_us, PS_PER_US)
    parts = {f"{p}_ps": summary.time(us, PS_PER_US) for p, us in _parts_us(core, names).items()}
    stated = sum(ps for ps in parts.values() if ps)
    if duration is None or stated > duration * _TOLERANCE:
        parts = {}
    else:
        duration = max(duration, stated)
        parts["other_compute_ps"] = duration - stated
    return {
        "step": step.step_num,
        "core": number,
        "hostname": core.host_name or None,
        "chip": core.chip_id,
        "node": core.node_id,
        "replica": step.core_id_to_replica_id_map.get(number),
        "duration_ps": duration,
        "bottleneck": core.bottleneck or None,
        **parts,
    }


def _all_reduce_row(summary: Summary, step: _Step, op: _AllReduce) -> dict[str, Any]:
    return {
        "step": step.step_num,
        "name": op.name,
        "occurrences": summary.count(op.occurrences),
        "mean_ps": summary.time(op.duration_us, PS_PER_US),
        "bytes": summary.count(op.data_size),
        "replica_groups": [group.replica_ids for group in op.replica_groups],
        "text": op.description or None,
    }


def _channel_row(summary: Summary, step: _Step, channel: _Channel) -> dict[str, Any]:
    return {
        "step": step.step_num,
        "channel": channel.channel_id,
        "source_cores": channel.src_core_ids or [channel.src_core_id],
        "target_cores": channel.dst_core_ids or [channel.dst_core_id],
        "ops": channel.hlo_names,
        "occurrences": summary.count(channel.occurrences),
        "mean_ps": summary.time(channel.duration_us, PS_PER_US),
        "send_delay_ps": summary.time(channel.send_delay_us, PS_PER_US),
        "bytes": summary.count(channel.data_size),
        "utilization": summary.share(channel.utilization) or None,
    }


def _add_environment(summary: Summary, file: _File) -> None:
    environment = file.run_environment
    summary.name_device(environment.tpu_type or file.device_type)
    shape = environment.topology or file.topology or _Topology()
    summary.state(
        topology=[n for n in (shape.x_dimension, shape.y_dimension, shape.z_dimension) if n > 0],
        host_count=summary.count(environment.host_count),
        core_count=summary.count(environment.tpu_core_count),
        replica_count=summary.count(environment.replica_count),
        cores_per_replica=summary.count(environment.num_cores_per_replica),
        per_core_batch_size=summary.count(environment.per_core_batch_size),
    )
