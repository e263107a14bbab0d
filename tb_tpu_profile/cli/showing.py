"""The `show` command, apart from its help and usage errors, so that it can run without Typer."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from tb_tpu_profile.cli.opening import Facts, open_path
from tb_tpu_profile.cli.output import Format, emit, showing_progress
from tb_tpu_profile.model.errors import UsageError
from tb_tpu_profile.model.given import ABOUT
from tb_tpu_profile.model.text import say


class Question(NamedTuple):
    view: str
    path: str
    options: dict[str, str]  # the view's own
    facts: Facts
    format: Format = Format.TABLE
    sort: str | None = None
    limit: int | None = None
    hosts: str | None = None
    scheduler: str | None = None


def plain_question(words: list[str]) -> Question | None:
    """Reads `show VIEW PATH --name VALUE ...`. Any other line is left to Typer.

    Importing Typer and building its commands takes longer than an answer from the cache.
    """
    if len(words) < 3 or words[0] != "show":
        return None
    _, view, path, *rest = words
    flags, values = rest[::2], rest[1::2]
    if len(flags) != len(values) or any(word.startswith("-") for word in (view, path, *values)):
        return None
    if not all(re.fullmatch(r"--\w[\w-]*", flag) and flag != "--help" for flag in flags):
        return None
    options = {flag[2:]: value for flag, value in zip(flags, values, strict=True)}
    facts = {name: options.pop(name.replace("_", "-"), None) for name in ABOUT}
    sort, limit, hosts, scheduler = (options.pop(name, None) for name in Question._fields[-4:])
    try:
        format, most = Format(options.pop("format", "table")), None if limit is None else int(limit)
    except ValueError:
        return None
    return Question(view, path, options, facts, format, sort, most, hosts, scheduler)


def show(question: Question) -> None:
    import msgspec

    from tb_tpu_profile.api.answers import answer_json, find_view, main_table, result_of

    view, path, options, facts, format, sort, limit, hosts, scheduler = question
    found = find_view(view)
    if found.rows_in_tab and sort and limit is None:  # such a view sorts by column itself
        options, sort = {**options, "sort": sort}, None
    shortened: dict[str, int] = {}
    profile = open_path(path, facts, scheduler, hosts)
    with profile.begun(found.reads_hlo), showing_progress(profile.progress.current):
        own_text = _own_text(question) if format is Format.TABLE else None
        if sort is not None or limit is not None:
            from tb_tpu_profile.api.shortening import arranged_answer

            result: Any = arranged_answer(profile, view, {**options, "sort": sort, "limit": limit})
            rows, shortened = main_table(view, result), result.get("shortened", {})
        elif format is Format.CSV:
            result = result_of(profile, view, options)
            rows = main_table(view, result)
        else:
            brief = format is Format.TABLE and not own_text
            result, rows = msgspec.Raw(answer_json(profile, view, options, brief=brief)), None

    def render(plain: dict[str, object]) -> None:
        from tb_tpu_profile.cli import terminal

        if own_text and "unavailable" not in plain:
            own_text(plain)
        else:
            terminal.print_result(plain, getattr(found.module, "COLUMNS", None), limit)

    # An empty list has no headings, so the view's own figures say more.
    emit(result, format, None if isinstance(rows, list) and not rows else rows, render)
    if shortened and format is not Format.JSON:
        _say_shortened(shortened, found.module, format)


def _own_text(question: Question) -> Callable[[dict[str, Any]], None] | None:
    """What prints a view that is more than its tables."""
    match question.view:
        case "overview":
            from tb_tpu_profile.cli.evidence import command_for
            from tb_tpu_profile.cli.overview_text import print_overview

            path, flags = question.path, {"hosts": question.hosts, **question.facts}
            return lambda plain: print_overview(plain, lambda link: command_for(link, path, flags))
        case "budget":
            from tb_tpu_profile.cli.budget_text import print_budget

            return print_budget
        case "communication":
            from tb_tpu_profile.cli.communication_text import print_communication

            return lambda plain: print_communication(plain, question.limit)
        case "op":
            from tb_tpu_profile.cli.op_text import print_op

            return print_op
    return None


def _say_shortened(left_out: dict[str, int], module: object, format: Format) -> None:
    """Of the tables that this format prints."""
    columns, main = getattr(module, "COLUMNS", {}), getattr(module, "TABLE", None)
    counts = [
        f"{count:,} more in `{path}`"
        for path, count in left_out.items()
        if (path == main if format is Format.CSV else columns.get(path.partition(".")[0], True))
    ]
    if counts:
        say(f"Shortened by --limit: {', '.join(counts)}.")


def view_options(arguments: list[str]) -> dict[str, str]:
    """`--name VALUE`, `--name=VALUE`, and `--name` or `--no-name` for a switch."""
    options = {}
    pending = list(arguments)
    while pending:
        argument = pending.pop(0)
        if not argument.startswith("--"):
            raise UsageError(f"Unexpected argument {argument!r}; options look like --name VALUE.")
        name, has_value, value = argument[2:].partition("=")
        if not has_value and pending and not pending[0].startswith("--"):
            value = pending.pop(0)
        elif not has_value:
            name, value = name.removeprefix("no-"), str(not name.startswith("no-"))
        options[name] = value
    return options
