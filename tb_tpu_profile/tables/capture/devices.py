"""The hosts and devices of a run, and how busy they were."""

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from tb_tpu_profile.model.grouping import column_sum
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.model.schemas.ledger import BUSY, Cause
from tb_tpu_profile.model.schemas.steps import STEP_PARTS
from tb_tpu_profile.tables.framework import framework_of
from tb_tpu_profile.tables.hardware import hardware_of
from tb_tpu_profile.tables.stated import stated
from tb_tpu_profile.tables.steps.summaries import devices
from tb_tpu_profile.tables.steps.usual import usual_step

_BUSY_PARTS = STEP_PARTS[:4]


@remembered
def devices_table(profile: Profile) -> pa.Table:
    """`DEVICES` of every host, with `host`, `window_ps` and `busy_ps`."""
    table = profile.table(devices)
    busy = table[f"{_BUSY_PARTS[0]}_ps"]
    for part in _BUSY_PARTS[1:]:
        busy = pc.add(busy, table[f"{part}_ps"])
    window = pc.subtract(table["end_ps"], table["start_ps"])
    return table.append_column("window_ps", window).append_column("busy_ps", busy)


def main_devices(profile: Profile) -> pa.Table:
    """Those of the run's hardware that did any work."""
    table = devices_table(profile)
    table = table.filter(pc.greater(table["window_ps"], 0))
    own = table.filter(pc.equal(table["hardware"], hardware_of(profile)))
    return own if len(own) else table


class DeviceTime(Struct, frozen=True):
    """Means over the devices. The parts sum to the window."""

    hardware: str
    devices: int
    window_ps: int
    busy_ps: int
    duty_ps: int
    duty_cycle: float
    parts_ps: dict[str, int]


def whole_capture(profile: Profile) -> DeviceTime | None:
    """From each device's first work to its last."""
    table = main_devices(profile)
    if not len(table):
        return None

    def mean(column: str) -> int:
        return round(column_sum(table, column) / len(table))

    parts = {part: mean(f"{part}_ps") for part in _BUSY_PARTS}
    busy = sum(parts.values())
    window = max(mean("window_ps"), busy)
    duty_cycle = column_sum(table, "duty_ps") / column_sum(table, "window_ps")
    hardware, parts["idle"] = table["hardware"][0].as_py(), window - busy
    return DeviceTime(hardware, len(table), window, busy, mean("duty_ps"), duty_cycle, parts)


def device_time(profile: Profile) -> DeviceTime | None:
    """Over the usual steps, as the verdict is. Without any, over the whole capture."""
    whole, step = whole_capture(profile), usual_step(profile)
    if whole is None or step is None:
        return whole
    parts = {part: (step.parts_ps[part] or 0) * step.count for part in _BUSY_PARTS}
    parts["input"] = step.ps(Cause.INFEED) * step.count
    busy, duty = sum(parts.values()), step.ps(*BUSY) * step.count
    window = max(step.step_ps * step.count, busy)
    parts["idle"] = window - busy
    return DeviceTime(whole.hardware, whole.devices, window, busy, duty, step.busy_share, parts)


class Environment(Struct, frozen=True):
    hardware: str | None
    device_type: str | None
    device_count: int | None
    sparse_core_count: int | None
    host_count: int
    event_count: int
    captured_at_ms: int | None
    trace_ps: int | None
    framework: str | None
    module_count: int
    batch_size: int | None
    replica_count: int | None
    topology: list[int] | None


@remembered
def environment(profile: Profile) -> Environment:
    facts = [host.facts for host in profile.hosts]
    types = dict.fromkeys(own.device_type for own in facts if own.device_type)
    sparse = pc.sum(pc.equal(devices_table(profile)["hardware"], "SparseCore")).as_py()
    starts = [own.wall_ns for own in facts if own.wall_ns is not None]
    spans = [own.end_ps - (own.start_ps or 0) for own in facts if own.end_ps is not None]
    properties = [found for own in facts[:1] for found in own.processes.values()]
    versions = (f"JAX {found['jax_version']}" for found in properties if "jax_version" in found)
    devices = stated(profile, "core_count") or sum(own.device_count or 0 for own in facts)
    return Environment(
        hardware=hardware_of(profile) if any(own.hardware for own in facts) else None,
        device_type=", ".join(types) or None,
        device_count=devices or None,
        sparse_core_count=sparse or None,
        host_count=max(len(facts), stated(profile, "host_count") or 0),
        event_count=sum(own.event_count for own in facts),
        captured_at_ms=min(starts) // 1_000_000 if starts else None,
        trace_ps=max(spans, default=None),
        framework=next(versions, None) or framework_of(profile).name or None,
        module_count=len(profile.module_names),
        **{key: stated(profile, key) for key in ("batch_size", "replica_count", "topology")},
    )
