"""Communication in a terminal: a sentence for each group of collectives, and the shardings."""

from collections.abc import Mapping
from typing import Any

from tb_tpu_profile.cli.lines import print_prose, text
from tb_tpu_profile.cli.terminal import print_rows
from tb_tpu_profile.model.units import counted, format_bytes, format_rate, format_time

Row = Mapping[str, Any]
_MOST_GROUPS, _MOST_ARGUMENTS = 12, 25
_TIMES = {
    "total_ps": "in all",
    "hidden_ps": "hidden",
    "exposed_ps": "exposed",
    "waiting_ps": "waiting for a peer",
}


def _figures(group: Row) -> str:
    said = [f"{format_bytes(group['sent_bytes'])} sent"] if group["sent_bytes"] else []
    said += [
        f"{format_time(group[key])} {word}"
        for key, word in _TIMES.items()
        if group[key] is not None
    ]
    if group["total_ps"] is None and group["estimated_ps"]:
        said.append(f"an estimated {format_time(group['estimated_ps'])}")
    rate = group["sent_bytes_per_second"] or group["bytes_per_second"]
    peak = group["peak_bytes_per_second"]
    rates = [format_rate(rate, "B/s")] * bool(rate) + [
        f"a peak of {format_rate(peak, 'B/s')}"
    ] * bool(peak)
    said += [(" of " if rate else "").join(rates)] if rates else []
    return ", ".join(said + [f"bound by {group['bound']}"] * bool(group["bound"]))


def print_communication(result: Row, limit: int | None) -> None:
    groups = result["groups"]
    print_prose(text(result["summary"], "bold"))
    if result["mesh"]:
        axes = ", ".join(f"{axis['name']}={axis['size']}" for axis in result["mesh"])
        print_prose(text(f"Mesh: {axes}"))
    shown = groups if "shortened" in result else groups[: limit or _MOST_GROUPS]
    if shown:
        print_prose(text(f"\nCollectives, on one device in one {result['per']}", "bold"))
    for group in shown:
        print_prose(text(f"- {group['summary']}"))
        if figures := _figures(group):
            print_prose(text(f"  {figures}", "dim"))
    if more := len(groups) - len(shown):
        print_prose(
            text(f"{counted(more, 'more group')}: use --limit, or --format json or csv", "dim")
        )
    if rows := result["shardings"]:
        print_prose(text(f"\nArguments of {result['module']}", "bold"))
        shape = "shape" if any(row["shape"] for row in rows) else "device_shape"
        print_rows(rows, ["argument", "spec", "copies", "bytes", shape], limit or _MOST_ARGUMENTS)
    print()
    for note in result["notes"]:
        print_prose(text(note, "dim"))
