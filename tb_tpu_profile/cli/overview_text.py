"""The overview in a terminal: the verdict, what to fix, the step and the top ops."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from tb_tpu_profile.cli.budget_text import print_bars, print_headline
from tb_tpu_profile.cli.lines import print_prose, text
from tb_tpu_profile.cli.terminal import print_rows
from tb_tpu_profile.model import units

_STYLES = {"critical": "bold red", "warning": "bold yellow", "info": "bold blue"}
Result = Mapping[str, Any]


def print_overview(result: Result, command_for: Callable[[Result], str]) -> None:
    """`result` is the overview as plain data. `command_for` turns a link into a command."""
    print_prose(_prose(result["verdict"], "bold"))
    if result["budget"]:
        print_headline(result["budget"])
    for finding in result["findings"]:
        _print_finding(finding, result)
        if finding["link"]:  # on one line, so that it can be copied
            command = text(command_for(finding["link"]), "cyan")
            print(text("   See: ", "bold") + command)
    _print_checks(result)
    if rows := result["modules"]:
        print_prose(text("\nOne run of each module, on one device", "bold"))
        print_rows(rows, ["name", "devices", "matmul_flops", "needed_bytes", "fits"])
    if server := result["serving"]:
        print_prose(text("\nServing", "bold"))
        for note in server["notes"]:
            print_prose(_prose(note), 2)
        _print_parts({part["name"]: part["ps"] for part in server["parts"]})
    else:
        _print_time(result)
    if rows := result["programs"]:
        print_prose(text("\nTop programs", "bold"))
        print_rows(rows, ["name", "role", "inputs", "runs", "share", "p50_ps", "p99_ps"])
    if rows := result["top_groups"] or result["top_ops"]:
        heading = text(f"\nTop {result['top_ops_are']}", "bold")
        print_prose(heading + text(f", with shares of {result['top_ops_share_of']}", "dim"))
        print_rows(rows, ["name", "category", "self_ps", "share", "scope"])
    doubts = [check for check in result["health"] if check["status"] == "info"]
    if doubts or result["notice_count"]:
        print_prose(text("\nAbout the capture", "bold"))
    for check in doubts:
        print_prose(_prose(check["summary"]), 2)
    if count := result["notice_count"]:
        how = 'tb-tpu-profile query PATH "SELECT * FROM notices"'
        print_prose(text(f"{units.counted(count, 'notice')}: {how}"), 2)


def _prose(value: str, style: str = "") -> str:
    """The backticks stay, so that names stand out without colour too."""
    pieces = enumerate(re.split(r"(`[^`]+`)", value))
    return "".join(text(piece, f"{style} cyan" if at % 2 else style) for at, piece in pieces)


def _print_finding(finding: Result, result: Result) -> None:
    heading = text(f"\n{finding['rank']}. {finding['rule']} ", "bold")
    heading += text(f"({finding['severity']})", _STYLES[finding["severity"]])
    if saving := finding["recoverable_ps"]:
        heading += text(f", {units.format_saving(saving, result['step_time_ps'])}")
    if freed := finding["recoverable_bytes"]:
        heading += text(f", could free up to {units.format_bytes(freed)}")
    print_prose(heading)
    if finding["summary"] != result["verdict"]:
        print_prose(_prose(finding["summary"]), 3)
    figures = [
        f"{each['label']}: {units.format_quantity(each['value'], each['unit'])}"
        for each in finding["evidence"]
        if each["value"] is not None
    ]
    print_prose(text("; ".join(figures), "dim"), 3)
    print_prose(text("Fix: ", "bold") + _prose(finding["remedy"]), 3)


def _print_checks(result: Result) -> None:
    print()
    for doubt in (result["utilization"] or {}).get("doubts", ()):
        print_prose(_prose(doubt, "yellow"))
    for check in result["failed_checks"]:
        print_prose(
            text(f"The check {check['rule']} failed to run: {check['summary']}", "bold red")
        )
    for key, label in (("passed", "Passed"), ("not_checked", "Not checked")):
        if rules := [check["rule"] for check in result[key]]:
            print_prose(text(f"{label}: {', '.join(rules)}", "dim"))


def _print_time(result: Result) -> None:
    steps, device = result["steps"], result["device_time"]
    if time := steps["time"]:
        spread = (
            f"{units.format_time(time['minimum_ps'])} to {units.format_time(time['maximum_ps'])}"
        )
        detail = f", the median of {time['count']:,} steps ({spread})" if time["count"] > 1 else ""
        heading = text(f"\nStep time {units.format_time(time['median_ps'])}", "bold")
        print_prose(heading + text(detail))
        print_prose(_prose(steps["origin"], "dim"), 2)
        usual = result["usual_step"]
        if usual and usual["slow_count"]:
            without = units.counted(usual["slow_count"], "far slower step")
            print_prose(text(f"A usual step, without {without}:", "dim"), 2)
        _print_parts((usual or time)["parts_ps"])
    elif device:
        window = units.format_time(device["window_ps"])
        print_prose(text(f"\nThe {window} from the first op to the last", "bold"))
        _print_parts(device["parts_ps"])


def _print_parts(parts: Mapping[str, int | None]) -> None:
    known = {part: time for part, time in parts.items() if time}
    longest_first = sorted(known.items(), key=lambda entry: -entry[1])
    print_bars([(part, time, time / sum(known.values())) for part, time in longest_first])
