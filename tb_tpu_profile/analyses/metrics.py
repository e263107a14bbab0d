"""The Metrics view: PyTorch/XLA's counters as compiles, fallbacks and host reads per step."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tb_tpu_profile.analyses.metric_rates import Intervals, Rate, SteadyMetrics, main_file
from tb_tpu_profile.analyses.metric_reports import STEPS, reports_by_file
from tb_tpu_profile.model.errors import UnavailableError, UsageError
from tb_tpu_profile.model.profile import Profile
from tb_tpu_profile.model.schemas.metrics import TABLE as METRICS_TABLE

TABLE = "intervals"
MOST_INTERVALS = 500  # more are merged with their neighbours

# Per step. The first two are the bounds of PyTorch/XLA's own analyser.
_MANY_COMPILES = _MANY_READS = 0.5
_MANY_EXECUTIONS = 2
_LONG_SECONDS = {"CompileTime": ("compile", 300), "ExecuteTime": ("execution", 30)}
_ROUNDING = 5 / 3  # how much too high a logged time can be

_NO_METRICS = (
    "No event file in or above this run's folder holds PyTorch/XLA metrics. To record them, call "
    "torch_xla.test.test_utils.write_to_summary(writer, step, write_xla_metrics=True) "
    "every few steps."
)


def unavailable(profile: Profile) -> str | None:
    return None if profile.shared.ready_made(METRICS_TABLE) else _NO_METRICS


def view(profile: Profile, *, file: str | None = None) -> dict[str, Any]:
    files = reports_by_file(profile)
    if file and files and file not in files:
        raise UsageError(f"There is no metrics file {file!r}. This run has: {', '.join(files)}.")
    intervals = Intervals(files[file]) if file and files else main_file(profile)
    if intervals is None:
        raise UnavailableError(_NO_METRICS)
    steady = intervals.summary()
    patterns = [
        {"summary": summary, "remedy": remedy} for summary, remedy in _patterns(intervals, steady)
    ]
    return {
        "verdict": patterns[0]["summary"] if patterns else _healthy(steady),
        "patterns": patterns,
        **steady,
        "notes": list(_notes(intervals)),
        "files": list(files),
        "intervals": _interval_rows(intervals),
        "metrics": _metric_rows(intervals),
    }


def _healthy(steady: SteadyMetrics) -> str:
    if steady["includes_warm_up"] or not steady["steps"]:
        return "There are too few reports or steps to tell warm-up from steady state."
    return f"No steady recompiling, CPU fallback or host reading in {steady['steps']:,} steps."


def _often(rate: Rate) -> str:
    per_step = rate["per_step"] or 0
    if per_step >= _MANY_COMPILES:
        return "once per step" if round(per_step, 2) == 1 else f"{per_step:.3g} times per step"
    return f"{rate['count']:,} times between steps {rate['first_step']:,} and {rate['last_step']:,}"


def _patterns(intervals: Intervals, steady: SteadyMetrics) -> Iterator[tuple[str, str]]:
    compiles = steady["compiles"]
    # A rise or two is expected, as when evaluation first runs. One that goes on is not.
    goes_on = compiles["intervals"] > max(2, steady["interval_count"] / 2)
    if steady["steps"] > 10 and (goes_on or (compiles["per_step"] or 0) > _MANY_COMPILES):
        yield (
            f"The job keeps recompiling: {_often(compiles)}.",
            "Pad or bucket shapes, and avoid indexing by a mask and loops of varying length. "
            "PT_XLA_DEBUG_LEVEL=2 prints the cause of each compile.",
        )
    for fallback in [] if steady["includes_warm_up"] else steady["fallbacks"][:3]:
        if fallback["intervals"] > 1 or (fallback["per_step"] or 0) > _MANY_READS:
            yield (
                f"{fallback['op']} runs on the CPU, {_often(fallback)}.",
                "Its result has a shape that depends on the data. Mask with torch.where instead."
                if fallback["op"] == "aten::nonzero"
                else "XLA has no lowering for it. Replace it with ops that have one.",
            )
    if steady["steps"] > 10 and (steady["host_reads"]["per_step"] or 0) > _MANY_READS:
        yield (
            f"The host waits to read from the device, {_often(steady['host_reads'])}.",
            "Call .item(), print a tensor or branch on one less often, and only after the "
            "step's sync, for example in xm.add_step_closure.",
        )
    executions = steady["executions"]["per_step"] or 0
    if executions >= _MANY_EXECUTIONS and not steady["steps_inferred"]:
        yield (
            f"A step is cut into {executions:.3g} graphs.",
            "Each read or fallback inside a step ends a graph. Remove those.",
        )
    growth = intervals.reports.change("TensorsGraphSize__Accumulator")[1:]
    if len(growth) and growth[-1] > 0 and not intervals.reports.change(STEPS)[1:].any():
        yield ("Graphs run, but no step is ever marked.", "Call torch_xla.sync() once per step.")
    for name, (noun, bound) in _LONG_SECONDS.items():
        seconds = intervals.reports.level(f"{name}__Percentile_99_sec").max()
        if seconds > bound * _ROUNDING:
            yield (
                f"One {noun} took over {bound} s, which points to a very large graph.",
                "Split the graph, and do not unroll loops into it.",
            )


def _notes(intervals: Intervals) -> Iterator[str]:
    reports = intervals.reports
    if intervals.includes_warm_up:
        yield "These figures include warm-up. Write the metrics more than once, past step 10."
    if intervals.steps_inferred:
        yield "There is no MarkStep counter, so a step is the event file's own, perhaps an epoch."
    if resets := int(reports.resets[1:].sum()):
        yield (
            f"The counters were cleared in {resets:,} of {len(reports.resets):,} intervals. "
            "Those count from the clearing."
        )
    if reports.incomplete:
        yield "The last report is incomplete and was left out."


def _interval_rows(intervals: Intervals) -> list[dict[str, Any]]:
    count = len(intervals.steps)
    starts = np.union1d(
        np.arange(0, count, -(-count // MOST_INTERVALS)), [intervals.steady.argmax()]
    )
    steps = np.add.reduceat(intervals.steps, starts).tolist()
    rows: list[dict[str, Any]] = [
        {
            "first_step": int(intervals.starts[start]),
            "last_step": int(intervals.starts[start] + length),
            "warm_up": not intervals.steady[start],
        }
        for start, length in zip(starts.tolist(), steps, strict=True)
    ]
    for name in ("compiles", "fallbacks", "host_reads", "executions"):
        counts = np.add.reduceat(getattr(intervals, name), starts).tolist()
        for row, total, length in zip(rows, counts, steps, strict=True):
            row[name] = int(total)
            row[f"{name}_per_step"] = total / length if length else None
    return rows


def _metric_rows(intervals: Intervals) -> list[dict[str, Any]]:
    """Every counter and timer, over the whole file."""
    reports = intervals.reports
    rows = []
    for tag in reports.tags:
        name, _, kind = tag.rpartition("__")
        if kind in ("Value", "TotalSamples"):
            counts = reports.change(tag)
            row = {"name": name, "count": int(counts.sum())}
            seconds, megabytes = f"{name}__Accumulator_sec", f"{name}__Accumulator_mb"
            total_ps = float(reports.change(seconds).sum() * 1e12)
            total_bytes = float(reports.change(megabytes).sum() * 1e6)
            rows.append(
                {
                    **row,
                    "per_step": intervals.rate(counts)["per_step"],
                    "estimated_total_ps": total_ps if seconds in reports.tags else None,
                    "estimated_total_bytes": total_bytes if megabytes in reports.tags else None,
                }
            )
    return sorted(rows, key=lambda row: str(row["name"]))
