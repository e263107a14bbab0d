"""`diff` and `export`. Each imports what it needs, so that `--help` is instant."""

import contextlib
import enum
import math
import os
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tb_tpu_profile.cli.opening import Facts, open_path
from tb_tpu_profile.cli.options import (
    FormatOption,
    HostsOption,
    PathArgument,
    SchedulerOption,
    takes_facts,
)
from tb_tpu_profile.cli.output import Format, emit, showing_progress
from tb_tpu_profile.model.errors import UsageError
from tb_tpu_profile.model.text import printable, say

if TYPE_CHECKING:
    from tb_tpu_profile.store.profile import StoredProfile

_THRESHOLD_CROSSED = 3


class Target(enum.StrEnum):
    CHROME = "chrome"
    PPROF = "pprof"
    PARQUET = "parquet"
    HTML = "html"


class Rows(enum.StrEnum):
    SCOPES = "scopes"
    OPS = "ops"
    CATEGORIES = "categories"
    PARTS = "parts"
    PROGRAMS = "programs"
    MEMORY = "memory"


@takes_facts
def diff(
    base: Annotated[str, typer.Argument(help="The baseline: a run folder, file or log directory.")],
    new: Annotated[str, typer.Argument(help="The run to judge.")],
    fail_over: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="PERCENT",
            help="Exit with 3 if the median or mean step, or a server's program, rose by more.",
        ),
    ] = None,
    fail_memory_over: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="PERCENT", help="Exit with 3 if memory rose by more, or does not fit."
        ),
    ] = None,
    format: FormatOption = Format.TABLE,
    table: Annotated[Rows, typer.Option(help="Which list CSV holds.")] = Rows.SCOPES,
    scheduler: SchedulerOption = None,
    *,
    facts: Facts,
) -> None:
    """Compare two runs per step: step time with its noise, the program, scopes, ops and memory.

    Example: tb-tpu-profile diff logs/before logs/after --fail-over 3

    Example: tb-tpu-profile diff dumps/main dumps/branch --fail-memory-over 2 --chip v6e
    """
    from tb_tpu_profile.api.comparing import comparison, regression
    from tb_tpu_profile.cli.compare_text import in_brief, print_comparison
    from tb_tpu_profile.views.compare.memory import memory_regression

    for flag, limit in (("--fail-over", fail_over), ("--fail-memory-over", fail_memory_over)):
        if limit is not None and math.isnan(limit):
            raise UsageError(f"{flag} takes a percentage, such as 5.")
    old, now = open_path(base, facts, scheduler), open_path(new, facts, scheduler)
    with showing_progress(lambda: old.progress.current() or now.progress.current()):
        result = comparison(old, now)
    shown = in_brief(result) if format is Format.TABLE else result
    emit(shown, format, getattr(result, table), print_comparison)
    reasons = (
        fail_over is not None and regression(result, fail_over),
        fail_memory_over is not None and memory_regression(old, now, fail_memory_over),
    )
    if why := "\n".join(reason for reason in reasons if reason):
        say(why)
        raise typer.Exit(_THRESHOLD_CROSSED)


@takes_facts
def export(
    path: PathArgument,
    to: Annotated[Target, typer.Option(help="The format to write.")],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Where to; - is stdout.")
    ],
    table: Annotated[
        str | None, typer.Option(help="For parquet: the SQL table.", show_default="events")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="PATH", help="For html: a run to compare with.")
    ] = None,
    format: FormatOption = Format.TABLE,
    hosts: HostsOption = None,
    scheduler: SchedulerOption = None,
    *,
    facts: Facts,
) -> None:
    """Write a run as a Chrome trace, a pprof profile, a Parquet table or an HTML report.

    Example: tb-tpu-profile export logs --to html -o report.html

    Example: tb-tpu-profile export logs --to parquet --table ops -o ops.parquet
    """
    import gzip

    from tb_tpu_profile.api.exporting import exporter
    from tb_tpu_profile.cli.saving import STDOUT, saving

    base = open_path(baseline, facts, scheduler) if baseline else None
    write = exporter(to, table, base)
    profile = open_path(path, facts, scheduler, hosts)
    for run in filter(None, (profile, base)):
        _check_is_no_input(output, run)
    with showing_progress(profile.progress.current), contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(saving(output))
        if to is Target.CHROME and output.endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 4, file, mtime=0))
        write(profile, file)
    if to is Target.PARQUET and not table and not any(h.facts.event_count for h in profile.hosts):
        say("This run has no events, so the file has no rows. --table picks another table.")
    if output != STDOUT:
        result = {"path": output, "to": to.value, "run": profile.name}
        emit(result, format, render=lambda _: print(printable(f"Wrote {output}")))


def _check_is_no_input(output: str, profile: "StoredProfile") -> None:
    from tb_tpu_profile.store.filesystems import is_remote, normalise

    def identity(path: str) -> str:
        return normalise(path) if is_remote(path) else os.path.realpath(normalise(path))

    if identity(output) in {identity(file.path) for file in profile.files.files}:
        raise UsageError(f"{output} is one of the run's own files. Choose another name.")
