"""The step budget in a terminal: the headline, the waterfall and the model."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tb_tpu_profile.cli.lines import GAP, print_columns, print_prose, room, stroke, text, width
from tb_tpu_profile.cli.terminal import print_rows
from tb_tpu_profile.model import units

_WIDEST_BAR, _NARROWEST_BAR = 30, 10
_MOST_PARTS, _MOST_REMEDIES = 40, 3
_LEAST_PART_SHARE = 0.002
_PHASES = ("forward", "backward", "recompute", "optimizer", "other")
Row = Mapping[str, Any]


def _figures(headline: Row) -> dict[str, str]:
    least = "at least " * headline["is_lower_bound"]

    def in_flops(flops: float) -> str:
        return least + units.format_rate(flops, "FLOP")

    formats = {
        "Step time": ("step_ps", units.format_time),
        "MFU": ("mfu", lambda share: least + units.format_share(share)),
        "HFU": ("hfu", lambda share: least + units.format_share(share)),
        "Tokens/s": ("tokens_per_second", lambda rate: units.format_quantity(rate, "count")),
        "Floor": ("floor_ps", lambda ps: least + units.format_time(ps)),
        "Model FLOPs": ("model_flops", in_flops),
        "With recomputation": ("hardware_flops", in_flops),
    }
    return {
        label: format(headline[key])
        for label, (key, format) in formats.items()
        if headline.get(key) is not None
    }


def print_bars(parts: Sequence[tuple[str, float, float]], stacked: bool = False) -> None:
    """Each part's name, time and share of a step. `stacked` bars start where the last ended."""
    rows = [[text(name), units.format_time(ps), units.format_share(at)] for name, ps, at in parts]
    taken = 2 + sum(max(map(width, column)) + GAP for column in zip(*rows, strict=True))
    length, end = min(max(room() - taken, _NARROWEST_BAR), _WIDEST_BAR), 0.0
    for row, (_, _, share) in zip(rows, parts, strict=True):
        start = end if stacked else 0.0
        first, last = round(start * length), round((end := start + share) * length)
        drawn = " " * first + text(stroke("█", "#", last - first), "blue")
        row.append(drawn if last > first else "")
    print_columns([], rows, {1, 2})


def print_headline(headline: Row) -> None:
    if figures := _figures(headline):
        print_prose(text("   ".join(" ".join(each) for each in figures.items()), "bold"))
    if headline["basis_words"]:
        claimed = headline["claimed_share"]
        claims = f"; {units.format_share(claimed)} of them are kernels' claims" if claimed else ""
        print_prose(text(f"The FLOPs are {headline['basis_words']}{claims}.", "dim"))
    if why := headline["why_unknown"]:
        print_prose(text(f"No {'MFU' if headline['step_ps'] else 'floor'}: {why}", "dim"))


def print_budget(result: Row) -> None:
    if result["summary"]:
        print_prose(text(result["summary"], "bold"))
    print_headline(result)
    if peak := result["peak_flops_per_second"]:
        each = (
            f"{units.counted(result['devices'], 'device')} at {units.format_rate(peak, 'FLOP/s')}"
        )
        print_prose(text(f"{each}, {result['peak_source']}.", "dim"))
    if bars := [part for part in result["parts"] if part["ps"]]:
        _print_waterfall(bars)
    if result["model_tree"]:
        _print_model(result["model_tree"], result["step_ps"] is not None)
    if members := result["members"]:
        print_prose(text(f"\n{units.counted(members['op_count'], 'op')}", "bold"))
        for key in ("ops", "causes"):
            if members[key]:
                print_rows([{"time_ps": row["ps"], **row, "ps": None} for row in members[key]])
    for note in result["notes"]:
        print_prose(text(note, "dim"))


def _print_waterfall(bars: Sequence[Row]) -> None:
    print_prose(text("\nA step on one device", "bold"))
    print_bars([(each["name"], each["ps"], each["share"]) for each in bars], stacked=True)
    mendable = sorted((each for each in bars if each["remedy"]), key=lambda each: -each["ps"])
    for each in mendable[:_MOST_REMEDIES]:
        print_prose(text(f"{each['title']}: ", "bold") + text(each["remedy"]))


def listed_nodes(nodes: Sequence[Row], depth: int = 0) -> Iterator[tuple[int, Row]]:
    """Those that matter, each before its children."""
    for node in nodes:
        if node["share"] >= _LEAST_PART_SHARE:
            yield depth, node
            yield from listed_nodes(node["children"], depth + 1)


def _print_model(tree: Sequence[Row], is_timed: bool) -> None:
    nodes = list(listed_nodes(tree))
    for deepest in range(max((depth for depth, _ in nodes), default=0), 0, -1):
        if len(nodes) > _MOST_PARTS:
            nodes = [each for each in nodes if each[0] < deepest]
    columns = {f"{phase}_ps": phase for phase in _PHASES} | {"total_ps": "total"}
    if all(node["other_ps"] == node["total_ps"] for _, node in nodes):
        del columns["other_ps"]
    if not is_timed:
        columns = {"model_flops": "useful", "recompute_flops": "recomputed", "floor_ps": "floor"}
    columns |= {"share": "of step" if is_timed else "of FLOPs", "mfu": "MFU"}
    columns = {key: label for key, label in columns.items() if any(n[key] for _, n in nodes)}
    rows = [
        [text("  " * depth + node["name"]), *(_cell(node, key) for key in columns)]
        for depth, node in nodes[:_MOST_PARTS]
    ]
    print()
    print_columns(["part, on one device", *columns.values()], rows, range(1, len(columns) + 1))
    print_prose(
        text("Smaller parts: use --format json or csv. Ops: --bar NAME, --part NAME.", "dim")
    )


def _cell(node: Row, key: str) -> str:
    if key.endswith("_ps"):
        return units.format_time(node[key]) if node[key] != 0 else ""
    return units.format_rate(node[key], "FLOP") if "flops" in key else units.format_share(node[key])


def print_budgets(change: Row) -> None:
    """Of a comparison."""
    base, new = _figures(change["base"]), _figures(change["new"])
    rows = [
        ["", base.get(label, units.UNKNOWN), new.get(label, units.UNKNOWN), label]
        for label in base | new
    ]
    for part in change["parts"]:
        times = (units.format_time(part[f"{side}_ps"]) for side in ("base", "new"))
        rows.append([units.signed(units.format_time, part["change_ps"]), *times, part["name"]])
    print()
    print_columns(["change", "base", "new", "step budget"], rows, {0, 1, 2})
