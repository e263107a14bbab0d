"""One op in a terminal. Its HLO is never cut or wrapped, so that it can be copied."""

from collections.abc import Mapping
from typing import Any

from tb_tpu_profile.cli.lines import text
from tb_tpu_profile.cli.terminal import print_result
from tb_tpu_profile.model.units import format_share

_APART = ("text", "fused", "fused_count", "stack", "source_stack", "kind", "share_of")


def print_op(op: Mapping[str, Any]) -> None:
    """`op` is its details as plain data."""
    figures = {key: value for key, value in op.items() if key not in _APART and value is not None}
    if "share" in figures:
        figures["share"] = f"{format_share(op['share'])} of {op['share_of']}"
    print_result(figures)
    fused = [each["text"] or each["name"] for each in op["fused"]]
    if more := op["fused_count"] - len(fused):
        fused.append(f"and {more:,} more: they are in the SQL table `instructions`")
    stack = [frame["place"] + "  (your code)" * frame["is_own"] for frame in op["stack"]]
    sections = {
        "HLO": [op["text"] or "The profile has no text for this op."],
        "Fused into it": fused,
        "Call stack": stack,
    }
    for title, lines in sections.items():
        if lines:
            print(text(f"\n{title}", "bold"))
            print(text("\n".join(lines)))
