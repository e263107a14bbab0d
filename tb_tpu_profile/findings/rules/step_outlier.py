"""A few steps take far longer than the rest."""

from typing import Any

from tb_tpu_profile.findings.finding import Evidence, Finding, NotChecked, Outcome, Passed
from tb_tpu_profile.findings.waiting import ALREADY_ASIDE, NO_TRACE, on_host, timeline_link
from tb_tpu_profile.meaning import host_names as names
from tb_tpu_profile.meaning.signs import Advice
from tb_tpu_profile.model.profile import Host, Profile
from tb_tpu_profile.model.units import format_time
from tb_tpu_profile.tables import thresholds
from tb_tpu_profile.tables.framework import advice
from tb_tpu_profile.tables.hardware import hardware_of
from tb_tpu_profile.tables.steps.slow_steps import slow_steps
from tb_tpu_profile.tables.steps.statistics import counted_steps, step_time

_MOST_CAUSES = 3
_STEPS_NAMED = 4
_REMEDY = "Do it less often, or off the step's thread."
_EVALUATION = "Do it less often, or as a job of its own."
_IN_BACKGROUND = (
    "The checkpoint is already written in the background. The step still waits while arrays are"
    " copied to the host, and for the previous save to finish: save less often, or save less."
)
_LOADING = "Prefetch more batches, so that a slow read or the start of an epoch stays hidden."
_UNKNOWN = (
    "Compare that step with its neighbours in the timeline. If the host's row is empty there,"
    " capture with the Python tracer on, and suspect garbage collection or another process."
)
Row = dict[str, Any]


def check(profile: Profile) -> Outcome:
    steps = step_time(profile)
    if steps is None or steps.count < thresholds.OUTLIER_LEAST_STEPS:
        return NotChecked(f"The capture has fewer than {thresholds.OUTLIER_LEAST_STEPS} steps.")
    if counted_steps(profile)["source"].null_count:
        return NO_TRACE
    on_cpu = hardware_of(profile) == "CPU"
    causes: dict[tuple[Host, str], list[Row]] = {}
    for host, table in profile.tables(slow_steps):
        for row in table.to_pylist():
            if row["on_cpu"] == on_cpu and _stands_out(row):
                causes.setdefault((host, _cause(row)), []).append(row)
    # Hosts wait for each other, so a step is slow on all. The one that names a cause has it.
    ranked = sorted(causes.items(), key=lambda entry: (not entry[0][1], -_lost(entry[1])))
    found, seen_steps, seen_causes = [], set[int](), set[str]()
    for (host, cause), rows in ranked:
        numbers = {row["step"] for row in rows}
        near = numbers if cause else {number + by for number in numbers for by in (0, 1)}
        if cause not in seen_causes and not near & seen_steps:
            found.append(_finding(profile, host, cause, rows))
        seen_steps |= numbers
        seen_causes.add(cause)
    if found:
        return found[:_MOST_CAUSES]
    slowest, median = format_time(steps.maximum_ps), format_time(steps.median_ps)
    return Passed(
        f"No step is slow for a reason of its own; the median is {median}, the slowest {slowest}."
    )


def _stands_out(row: Row) -> bool:
    if not row["on_cpu"]:
        return True
    if row["is_extra"] or any(map(names.is_occasional, row["chain"])):
        return bool(row["excess_ps"] >= row["median_ps"] / 2)
    least = (thresholds.UNEXPLAINED_OUTLIER_ON_CPU_OVER_MEDIAN - 1) * row["median_ps"]
    return bool(row["idle_ps"] >= max(least, thresholds.UNEXPLAINED_OUTLIER_ON_CPU_PS))


def _cause(row: Row) -> str:
    return names.subject_of(row["chain"]) if row["chain"] else next(iter(row["programs"]), "")


def _lost(rows: list[Row]) -> int:
    return int(sum(row["excess_ps"] for row in rows) // rows[0]["steps"])


def _which(rows: list[Row]) -> str:
    numbers = [str(number) for number in sorted({row["step"] for row in rows})]
    if len(numbers) > _STEPS_NAMED:
        return f"steps {', '.join(numbers[:_STEPS_NAMED])} and others"
    return (
        f"steps {', '.join(numbers[:-1])} and {numbers[-1]}"
        if numbers[1:]
        else f"step {numbers[0]}"
    )


def _why(row: Row) -> str:
    programs = ", ".join(f"`{name}`" for name in row["programs"])
    if row["chain"]:
        running = f", which runs {programs}" if programs else ""
        return f"because of {names.path_of(row['chain'])}{running}"
    if programs:
        return f"because of {programs}, which the other steps do not run"
    if 2 * row["idle_ps"] > row["excess_ps"]:
        return "while the host runs code that the trace does not name"
    return "because the same work ran more slowly"


def _remedy(profile: Profile, row: Row) -> str:
    chain = row["chain"]
    if chain and names.is_loading(chain):
        return _LOADING
    if any(map(names.waits_for_a_thread, chain)):
        return ALREADY_ASIDE
    if any(map(names.is_saving, chain or row["programs"])):
        background = f"{_REMEDY} {advice(profile, Advice.BACKGROUND_CHECKPOINT)}"
        return _IN_BACKGROUND if row["in_background"] else background
    return _EVALUATION if row["programs"] or any(map(names.is_occasional, chain)) else _REMEDY


def _finding(profile: Profile, host: Host, cause: str, rows: list[Row]) -> Finding:
    worst, lost, which = rows[0], _lost(rows), _which(rows)
    start, is_several = worst["start_ps"], len({row["step"] for row in rows}) > 1
    ratio = worst["time_ps"] / max(worst["median_ps"], 1)
    severity = thresholds.severity_of(lost / (lost + worst["median_ps"]))
    if severity == "info" and cause and ratio >= thresholds.OUTLIER_WARNING_OVER_MEDIAN:
        severity = "warning"
    return Finding(
        "step-outlier",
        severity,
        f"{cause} in {which}" if cause else which,
        f"{which.capitalize()} {'take up to' if is_several else 'takes'}"
        f" {format_time(worst['time_ps'])} against a median of {format_time(worst['median_ps'])},"
        f" {_why(worst)}{on_host(profile, host)}.",
        _remedy(profile, worst) if cause else _UNKNOWN,
        lost,
        [
            Evidence("Slowest step", worst["time_ps"]),
            Evidence("Idle in it", worst["idle_ps"]),
            Evidence("Median step", worst["median_ps"]),
            Evidence("Slow steps", f"{len(rows):,} of {worst['steps']:,}", "text"),
        ],
        timeline_link(profile, host, start, start + worst["time_ps"], worst["chain"]),
    )
