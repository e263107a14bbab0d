"""`show VIEW --help`: what the view is for, and its own options."""

import inspect
from typing import Any

from typer.core import TyperCommand

from tb_tpu_profile.api.views import PANELS, VIEWS, View
from tb_tpu_profile.model.errors import UsageError

# Options that the views' own descriptions take for granted.
_ABOUT = {
    "allocator": "Which allocator, of those that the result lists.",
    "bar": "A bar of the waterfall, such as memory-bound.",
    "beside": "A second host to load.",
    "by": "What a row is.",
    "depth": "Cut scopes and parts to this many levels.",
    "derived": "Add the derived rows.",
    "device": "One device, such as TPU:0.",
    "end_ps": "The end of the time range.",
    "expand": "What to open besides: hosts, or fusions.",
    "file": "Which file, of those that the result lists.",
    "fold_layers": "Sum layer_0, layer_1, ... as layer_*.",
    "hops": "How far to go from the op.",
    "host": "Which host.",
    "idle": "Count idle time in the shares.",
    "limit": "About how many slices or nodes to keep.",
    "memory_space": "Which memory, of those that the result lists.",
    "module": "A compiled program, such as 'jit_step(7)'.",
    "name": "The op's or the event's name.",
    "offset": "Skip this many rows.",
    "op": "An HLO op, such as fusion.12.",
    "part": "A part of the model, such as decoder/mlp.",
    "per": "Sum over the capture, or give the mean step of one device.",
    "pixels": "How many buckets to cut the time range into.",
    "row": "A row to describe as `selected`.",
    "search": "Keep the rows that hold every word.",
    "shift": "HOST:PICOSECONDS moves one host in time.",
    "since": "The snapshot to compare with.",
    "snapshot": "Which device memory profile.",
    "start_ps": "The start of the time range.",
    "step": "A step's number.",
    "trace": "Which trace, of those that the result lists.",
    "tracks": "Only these, by their keys.",
}


class ShowCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        views = VIEWS | PANELS
        ctx.meta["view"] = next((views[word] for word in args if word in views), None)
        if ctx.meta["view"] is None and len(args) == 1 and not args[0].startswith("-"):
            raise UsageError(  # rather than that the path is missing
                f"Name a view before the path, as in `show overview PATH`. The views are:"
                f" {', '.join(views)}."
            )
        return super().parse_args(ctx, args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        if (view := ctx.meta.get("view")) is None:
            super().format_help(ctx, formatter)
            return
        formatter.write_usage(ctx.command_path, f"{view.name} PATH [OPTIONS]")
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(about(view))
        if own := _options(view):
            with formatter.section("Its options"):
                formatter.write_dl(own)
        shared = (p.get_help_record(ctx) for p in self.get_params(ctx) if p.opts[0][0] == "-")
        taken = {flag.split()[0] for flag, _ in own}
        with formatter.section("Options of every view"):
            formatter.write_dl([row for row in shared if row and row[0].split()[0] not in taken])


def about(view: View) -> str:
    parts = inspect.getdoc(view.module), inspect.getdoc(view.module.view)
    return "\n\n".join(filter(None, parts))


def _options(view: View) -> list[tuple[str, str]]:
    from tb_tpu_profile.api.options import described, parameters

    listed = []
    for name, parameter in parameters(view.module.view).items():
        flag, default = name.replace("_", "-"), parameter.default
        notes = [_ABOUT.get(name, "")]
        if isinstance(default, bool):
            flag += f" / --no-{flag}"
            default = flag.split(" / --")[not default]
        else:
            flag += f" {described(parameter.annotation)}"
        if default is parameter.empty:
            notes.append("[required]")
        elif default not in (None, ""):
            notes.append(f"[default: {default}]")
        if name not in ("sort", "limit") or default:
            listed.append((f"--{flag}", " ".join(notes).strip()))
    return listed
