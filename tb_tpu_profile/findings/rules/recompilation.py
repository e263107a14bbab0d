"""A function that had already run is compiled again after warm-up."""

from collections import Counter
from typing import Any

from tb_tpu_profile.findings.finding import Evidence, Finding, NotChecked, Outcome, Passed
from tb_tpu_profile.findings.from_metrics import check_metrics, either
from tb_tpu_profile.findings.waiting import NO_STEPS, on_host, timeline_link, times
from tb_tpu_profile.meaning.signs import Advice
from tb_tpu_profile.model.profile import Host, Profile
from tb_tpu_profile.model.schemas.ledger import Cause
from tb_tpu_profile.model.units import counted, format_share, format_time
from tb_tpu_profile.tables import thresholds
from tb_tpu_profile.tables.framework import advice
from tb_tpu_profile.tables.ledger.compiles import compiles
from tb_tpu_profile.tables.steps.statistics import step_time
from tb_tpu_profile.tables.steps.usual import usual_step

RULE = "recompilation"

Rows = list[dict[str, Any]]


def check(profile: Profile) -> Outcome:
    return either(_from_trace(profile), check_metrics(profile, RULE, "compiles", "recompiling"))


def _total(rows: Rows) -> int:
    return sum(row["duration_ps"] for row in rows)


def _repeated(rows: Rows) -> Rows:
    """Every compilation after warm-up of the functions that were compiled again then."""
    late = [row for row in rows if row["after_warm_up"] is not False]
    again = Counter(row["function"] for row in late if row["again"])
    has_steps = any(row["after_warm_up"] for row in late)
    least = 1 if has_steps else thresholds.COMPILES_WITHOUT_STEPS
    return [row for row in late if again[row["function"]] >= least]


def _from_trace(profile: Profile) -> Outcome:
    traced = [(host, table) for host, table in profile.tables(compiles) if host.facts.event_count]
    if not traced:
        return NotChecked("The run has no trace of the host.")
    found = [(host, _repeated(table.to_pylist())) for host, table in traced]
    host, rows = max(found, key=lambda entry: _total(entry[1]))
    step = usual_step(profile)
    if (
        not rows
        and step
        and step.count > 2
        and step.share(Cause.COMPILING) >= thresholds.WAIT_SHARE
    ):
        # No call names a function, yet the steps keep waiting for tracing or compiling.
        host = step.worst_host(Cause.COMPILING)
        rows = host.table(compiles).to_pylist()
    if rows:
        return [_finding(profile, host, rows)]
    for host, table in traced:
        if twice := [row for row in table.to_pylist() if row["again"] and row["of_the_step"]]:
            return [_while_warming_up(profile, host, twice[0])]
    return (
        Passed("No function is compiled again after warm-up.") if step_time(profile) else NO_STEPS
    )


def _while_warming_up(profile: Profile, host: Host, row: dict[str, Any]) -> Finding:
    start, duration = row["start_ps"], row["duration_ps"]
    return Finding(
        RULE,
        "info",
        row["function"],
        f"`{row['function']}` is compiled a second time outside the steps that count"
        f"{on_host(profile, host)}, which takes {format_time(duration)}.",
        "If that is its second call, the state that it returns may differ from the first in type or"
        f" sharding. {advice(profile, Advice.STABLE_SHAPES)}",
        None,
        [Evidence("The second compilation", duration)],
        timeline_link(profile, host, start, start + duration),
    )


def _finding(profile: Profile, host: Host, rows: Rows) -> Finding:
    by_function: dict[str | None, Rows] = {}
    for row in rows:
        by_function.setdefault(row["function"], []).append(row)
    function, own = max(by_function.items(), key=lambda entry: _total(entry[1]))
    steps, total = step_time(profile), _total(rows)
    # Only the time in which the device waited for it is lost.
    lost = min(total // steps.count, steps.parts_ps["compilation"] or 0) if steps else None
    share = lost / steps.mean_ps if steps and lost else 0.0
    severity = thresholds.severity_of(share)
    # Outside any step, the same small function is often compiled for each shape of a set-up.
    # A first step that waits for one is left out of the statistics, and yet the time was lost.
    left_out = steps and not lost and own[0]["of_the_step"] and total > steps.median_ps
    if steps and (len(own) > 1 or left_out or share >= thresholds.RECOMPILE_WARNING_SHARE):
        severity = "warning" if severity == "info" else severity
    when = f" in {counted(steps.count, 'step')}" if steps else ""
    # Where no call encloses a compilation, its phases show as several.
    in_one_step = function is None and own[0]["step"] is not None
    count = 1 if in_one_step and len({row["step"] for row in own}) == 1 else len(own)
    if count == 1 and own[0]["step"] is not None:
        when = f" after warm-up, at step {own[0]['step']}"
    others = [f"`{name}`" for name in by_function if name and name != function]
    cost = f"{format_share(round(share, 2) or share)} of step time" if lost else format_time(total)
    longest = max(own, key=lambda row: row["duration_ps"])
    start = longest["start_ps"]
    return Finding(
        RULE,
        severity,
        function or "compilation",
        f"{f'`{function}`' if function else 'A program'} is recompiled {times(count)}{when}"
        f"{on_host(profile, host)}, and compiling takes {cost}.",
        advice(profile, Advice.STABLE_SHAPES),
        total // steps.count if steps and left_out else lost,
        [
            Evidence("Compilations", len(rows), "count"),
            Evidence("Compiling, in all", total),
            Evidence("Mean step", steps.mean_ps if steps else None),
            Evidence("The longest", longest["duration_ps"]),
            *([Evidence("Also recompiled", ", ".join(others[:5]), "text")] if others else []),
        ],
        timeline_link(profile, host, start, start + longest["duration_ps"]),
    )
