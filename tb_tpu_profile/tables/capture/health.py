"""Whether the capture can be trusted: checks of its devices, events, HLO, clocks and steps."""

from collections.abc import Sequence
from typing import Literal

import pyarrow.compute as pc
from msgspec import Struct

from tb_tpu_profile.meaning.signs import Advice
from tb_tpu_profile.model.contents import CHANGED
from tb_tpu_profile.model.grouping import column_sum
from tb_tpu_profile.model.limits import XLA_JSON_EVENT_CAPS
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.model.units import counted, first_few, format_time
from tb_tpu_profile.tables.capture import signs
from tb_tpu_profile.tables.capture.devices import devices_table, main_devices
from tb_tpu_profile.tables.framework import advice
from tb_tpu_profile.tables.hardware import hardware_of
from tb_tpu_profile.tables.ops.totals import module_times
from tb_tpu_profile.tables.programs.table import timed_programs
from tb_tpu_profile.tables.stepping.exclusions import NO_DEVICE_WORK
from tb_tpu_profile.tables.steps.explanation import describe
from tb_tpu_profile.tables.steps.merging import run_steps
from tb_tpu_profile.tables.steps.statistics import step_time

Status = Literal["good", "info", "warning"]

_NOTABLE_LOSS = 0.01  # of the kernels
_LOSSES = ("unreadable", "truncated", "damaged", "malformed", "impossible-time")
_SHORTER = "Capture a shorter time."
_FEWER_CHIPS = (
    "Capture a shorter time, or one chip, with the option `tpu_num_chips_to_profile_per_task=1`."
)
_TRACER_ON = "Capture a shorter time, with the device tracer on and no other profiler attached."
_CUPTI = " An Nvidia GPU also needs the CUPTI library, and permission to use it."


class HealthCheck(Struct, frozen=True):
    code: str  # workers, devices, events, markers, steps, hlo or clocks
    status: Status
    summary: str
    detail: str | None = None  # the consequence and the remedy
    misleads: bool = False  # the job may seem to wait, or to be quick, where it is not


@remembered
def checks(profile: Profile) -> list[HealthCheck]:
    """Those that apply to this run, the passed ones too."""
    every = (_workers, _devices, _events, _markers, _steps, _hlo, _clocks)
    found = (check(profile) for check in every)
    return [check for check in found if check is not None]


def _some(names: Sequence[str]) -> str:
    return first_few([f"`{name}`" for name in names])


def _wait(profile: Profile) -> str:
    return f"Before you stop the trace, {advice(profile, Advice.WAIT_FOR_RESULT)}."


def _for_no_device(profile: Profile, hardware: str) -> str:
    return f"{_wait(profile)} {_TRACER_ON}{_CUPTI * (hardware == 'GPU')}"


def _workers(profile: Profile) -> HealthCheck | None:
    missing = [notice.message for notice in profile.notices if notice.code == "missing-worker"]
    if not missing:
        return None
    more = f" The notices name {len(missing) - 1:,} more." if missing[1:] else ""
    detail = "Capture again with every worker: totals leave out the rest, which may be the slowest."
    return HealthCheck("workers", "warning", f"{missing[0]}{more}", detail)


def _devices(profile: Profile) -> HealthCheck | None:
    table = devices_table(profile)
    table = table.filter(pc.is_in(table["hardware"], value_set=pc.cast(["TPU", "GPU"], "string")))
    working = table.filter(table["window_ps"].is_valid())
    at_work = set(working["host"].to_pylist())
    silent = [row for row in signs.sign_rows(profile, "TPU", "GPU") if row["host"] not in at_work]
    if silent:
        hardware, hosts = silent[0]["sign"], list(dict.fromkeys(row["host"] for row in silent))
        return HealthCheck(
            "devices",
            "warning",
            f"The {hardware} trace is missing on {_some(hosts)}.",
            f"The host launched work, but no device recorded any."
            f" {_for_no_device(profile, hardware)}",
        )
    hardware = hardware_of(profile)
    noun = "TPU core" if hardware == "TPU" else "GPU"
    if not len(table):
        if hardware == "CPU" or not any(host.facts.event_count for host in profile.hosts):
            return None
        summary = f"The job has a {hardware}, but the trace has only the host's events."
        return HealthCheck("devices", "warning", summary, _for_no_device(profile, hardware))
    if len(working) == len(table):
        return HealthCheck("devices", "good", f"{counted(len(table), noun)} recorded work.")
    idle = table.filter(table["window_ps"].is_null()).select(["host", "device"]).to_pylist()
    names = [" ".join(list(row.values())[len(profile.hosts) == 1 :]) for row in idle]
    return HealthCheck(
        "devices",
        "info" if len(working) else "warning",
        f"{len(idle):,} of {counted(len(table), noun)} recorded no work: {_some(names)}.",
        "The job does not use them, or did not while this was captured.",
    )


def _lost_on_devices(profile: Profile) -> str | None:
    def total(sign: str) -> int:
        return sum(row["count"] for row in signs.sign_rows(profile, sign))

    thinned = signs.sign_rows(profile, signs.STEPS_WITHOUT_OPS)
    dropped = signs.sign_rows(profile, signs.DROPPED)
    if dropped and (dropped[0]["total_ps"] or not thinned):
        most_ps = max(row["total_ps"] or 0 for row in dropped)
        lost = f"up to {format_time(most_ps)}" if most_ps else "part"
        return f"Devices dropped {lost} of their trace."
    if lost_kernels := total(signs.LOST_KERNELS):
        launched = lost_kernels + total(signs.KERNELS)
        if lost_kernels >= _NOTABLE_LOSS * launched:
            return f"{lost_kernels:,} of {counted(launched, 'kernel')} have no time in the trace."
    if thinned:
        most = max(row["count"] for row in thinned)
        steps = f"{most:,} of {counted(len(run_steps(profile)), 'step')}"
        return f"The capture lost the op events of {steps}, though the device was at work in them."
    return None


def _events(profile: Profile) -> HealthCheck | None:
    # First, since it explains any other loss, and the events may be of two captures.
    if changed := next((notice for notice in profile.notices if notice.code == CHANGED), None):
        summary = "A file changed while it was read, so no figure can be trusted."
        return HealthCheck("events", "warning", summary, changed.message, True)
    remedy = _FEWER_CHIPS if hardware_of(profile) == "TPU" else _SHORTER
    if lost := _lost_on_devices(profile):
        return HealthCheck(
            "events", "warning", lost, f"That time is unknown, not idle. {remedy}", True
        )
    for notice in profile.notices:
        # not a name: a notice's code
        if "dropped" in notice.message.lower() and notice.code.startswith("profiler"):
            detail = f"{notice.message} {remedy}"
            return HealthCheck("events", "warning", "The profiler dropped events.", detail, True)
    # not a name: a notice's code
    if losses := [notice for notice in profile.notices if notice.code.startswith(_LOSSES)]:
        summary = "Some of the run could not be read."
        return HealthCheck("events", "warning", summary, losses[0].message)
    counts = [host.facts.event_count for host in profile.hosts]
    if caps := [cap for cap in XLA_JSON_EVENT_CAPS if any(0 <= cap - n <= 1000 for n in counts)]:
        summary = f"The trace stops at {caps[0]:,} events, as trace JSON does."
        return HealthCheck(
            "events", "warning", summary, "Open the run's `.xplane.pb` file instead."
        )
    if not sum(counts):
        return None
    return HealthCheck(
        "events", "good", f"{counted(sum(counts), 'event')}, with no sign of dropped ones."
    )


def _markers(profile: Profile) -> HealthCheck | None:
    if not signs.sign_rows(profile, signs.EMPTY_MARKERS):
        return None
    return HealthCheck(
        "markers",
        "info" if step_time(profile) else "warning",
        "A step marker ran during tracing and launched nothing, so it is no step.",
        "Code inside a compiled function or loop runs once, when it is traced, and a loop inside"
        f" one program has no steps of its own. {advice(profile, Advice.MARK_STEPS)}",
    )


def _steps(profile: Profile) -> HealthCheck | None:
    if not any(host.facts.event_count or host.facts.reported for host in profile.hosts):
        return None
    table = run_steps(profile)
    steps = describe(profile, table)
    if table["excluded"].unique().to_pylist() == [NO_DEVICE_WORK]:
        launched = f"{counted(len(table), 'step was', 'steps were')} launched, and no op ran"
        summary = f"The trace stopped before its work ran, so it has no step time: {launched}."
        return HealthCheck("steps", "warning", summary, _wait(profile), True)
    if steps.time is None and (unrun := signs.sign_rows(profile, signs.UNRUN)):
        queued = f"{counted(unrun[0]['count'], 'call was', 'calls were')} still queued"
        summary = f"The trace stopped before its work ran, so it has no step time: {queued}."
        return HealthCheck("steps", "warning", summary, _wait(profile), True)
    if steps.time is None:
        ran_a_model = len(main_devices(profile)) or hardware_of(profile) != "CPU"
        status: Status = "warning" if ran_a_model else "info"
        repeats = len(table) or not len(main_devices(profile))
        summary = "No whole step was captured" + (
            "." if repeats else f": there is no repeating step{_instead(profile)}."
        )
        return HealthCheck("steps", status, summary, steps.advice)
    summary = f"{counted(steps.time.count, 'whole step')} in the statistics."
    return HealthCheck("steps", "info" if steps.advice else "good", summary, steps.advice)


def _instead(profile: Profile) -> str:
    """What a trace around a call or two holds."""
    if not (programs := timed_programs(profile)) or 2 * (programs[0]["share"] or 0) < 1:
        return ""
    main = programs[0]
    runs = "one run" if main["runs"] == 1 else counted(main["runs"], "run")
    return f", and most of the work is {runs} of `{main['name']}`, {format_time(main['total_ps'])}"


def _hlo(profile: Profile) -> HealthCheck | None:
    ran = list(module_times(profile))
    if not ran or not any(host.facts.event_count for host in profile.hosts):
        return None
    present = set(profile.module_names)
    missing = [name for name in ran if name not in present]
    if not missing:
        return HealthCheck("hlo", "good", "Every module that ran has its HLO.")
    return HealthCheck(
        "hlo",
        "info",
        f"{len(missing):,} of {counted(len(ran), 'module')} ran without HLO: {_some(missing)}.",
        "Times are unaffected, but Graph and Memory viewer need the HLO. It is in the `.xplane.pb`"
        " file if `enable_hlo_proto` is on; or put the files of `--xla_dump_to` in this run.",
    )


def _clocks(profile: Profile) -> HealthCheck | None:
    table = devices_table(profile)
    launches, early = (column_sum(table, name) for name in ("launches", "early_launches"))
    if not launches:
        return None
    if not early:
        return HealthCheck("clocks", "good", "No device work precedes its launch.")
    lead = format_time(pc.max(table["early_ps"]).as_py())
    return HealthCheck(
        "clocks",
        "info",
        f"Device work precedes its launch by up to {lead}.",
        f"That is so for {early:,} of {counted(launches, 'launch', 'launches')}: the host's and the"
        " devices' clocks disagree. Durations are unaffected; allow for it when you compare host"
        " and device rows in the timeline.",
    )
