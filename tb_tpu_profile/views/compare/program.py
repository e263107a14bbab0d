"""What changed in the compiled program: the first thing to know about a regression."""

import math
from collections.abc import Callable, Iterator

import pyarrow as pa

from tb_tpu_profile.meaning.op_names import program_name, program_names
from tb_tpu_profile.model.errors import UnavailableError
from tb_tpu_profile.model.grouping import Groups
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.profile import Profile
from tb_tpu_profile.model.units import counted, format_bytes, format_rate, format_share
from tb_tpu_profile.tables.communication.table import planned_rows
from tb_tpu_profile.tables.hlo.digest import digest_of
from tb_tpu_profile.tables.hlo.modules import readable_module
from tb_tpu_profile.tables.hlo.work import matmul_flops
from tb_tpu_profile.tables.memory.levers import counted_buffers
from tb_tpu_profile.tables.memory.plan import memory_spaces, needed_bytes
from tb_tpu_profile.tables.ops.choosing import main_modules
from tb_tpu_profile.views.compare.collectives import CollectiveChange, clause, collective_changes
from tb_tpu_profile.views.replies import Reply

SAME = "It is the same program."
_MOST_SHAPES = 200
_NAMED = 3
_NOTICEABLE = 0.001
_ALWAYS_THERE = ("weights", "optimizer", "argument", "output")


class ProgramFigure(Reply):
    """Of one run on one device."""

    name: str
    base: float | None
    new: float | None

    @property
    def change(self) -> float | None:
        return None if self.base is None or self.new is None else self.new - self.base

    @property
    def moved(self) -> bool:
        return abs(self.change or 0) > _NOTICEABLE * max(self.base or 0, self.new or 0)


class ShapeChange(Reply):
    argument: str
    base: str | None
    new: str | None


class ProgramChange(Reply):
    """The lists hold only what differs."""

    summary: str
    same: bool
    base_module: str
    new_module: str
    changed_instructions: int | None  # null where either side is only a report
    devices: ProgramFigure
    flops: ProgramFigure  # of matmuls
    needed_bytes: ProgramFigure
    phases: list[ProgramFigure]  # FLOPs of matmuls
    dtypes: list[ProgramFigure]  # likewise
    collectives: list[CollectiveChange]
    shapes: list[ShapeChange]
    memory: list[ProgramFigure]  # bytes at the peak, by role


def program_change(base: Profile, new: Profile) -> ProgramChange | None:
    """Of the runs' main programs, the first that differs. None unless both have HLO."""
    old, now = main_modules(base), main_modules(new)
    if not old or not now:
        return None
    changes = [_change(base, new, *pair) for pair in _paired(old, now)]
    first = next((each for each in changes if not each.same), changes[0])
    if first.same and (others := _only_in_one(old, now, base, new, changes)):
        first.same, first.summary = False, f"`{first.new_module}` is the same, but {others}."
    elif not first.same and changes[1:]:
        first.summary = f"In `{first.new_module}`: {first.summary}"
    return first


def change_among(base: Profile, new: Profile, pairs: list[tuple[str, str]]) -> ProgramChange | None:
    """For a server, whose costliest programs depend on its requests. `pairs` names modules."""
    read = ((readable_module(base, old), readable_module(new, now)) for old, now in pairs)
    changes = [_change(base, new, old, now) for old, now in read if old and now]
    if first := next((each for each in changes if not each.same), None):
        first.summary = f"In `{first.new_module}`: {first.summary}"
    return first or next(iter(changes), None)


def _paired(old: list[HloModule], now: list[HloModule]) -> list[tuple[HloModule, HloModule]]:
    """By name, a program's own twin first. The chief ones are a pair even if renamed."""
    pairs, free = [], list(old)
    for module in now:
        named = [each for each in free if program_name(each.name) == program_name(module.name)]
        twins = [each for each in named if not _differing(each, module)] if named[1:] else []
        if other := next(iter(twins or named), None):
            pairs.append((other, module))
            free.remove(other)
    if old[0] in free and all(module is not now[0] for _, module in pairs):
        pairs.insert(0, (old[0], now[0]))
    return pairs or [(old[0], now[0])]


def _only_in_one(
    old: list[HloModule],
    now: list[HloModule],
    base: Profile,
    new: Profile,
    changes: list[ProgramChange],
) -> str | None:
    compared = {
        program_name(name) for each in changes for name in (each.base_module, each.new_module)
    }
    for modules, other, side in ((now, base, "the new run"), (old, new, "the baseline")):
        known = compared | set(program_names(pa.array(other.module_names)).to_pylist())
        if alone := [each.name for each in modules if program_name(each.name) not in known]:
            return f"only {side} has `{alone[0]}`"
    return None


def _differing(old: HloModule, now: HloModule) -> int | None:
    if not len(old) or not len(now):
        return None
    before, after = digest_of(old).instructions, digest_of(now).instructions
    return max((before - after).total(), (after - before).total())


def _known(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else value


def _figures(old: dict[str, float], now: dict[str, float]) -> list[ProgramFigure]:
    """What one side lacks is 0 there."""
    every = (
        ProgramFigure(key, _known(old.get(key, 0)), _known(now.get(key, 0))) for key in old | now
    )
    return sorted((each for each in every if each.moved), key=lambda each: -abs(each.change or 0))


def _needed(module: HloModule) -> int | None:
    try:
        return needed_bytes(module)
    except UnavailableError:
        return None


def _by_role(module: HloModule, whole: bool) -> dict[str, float]:
    try:
        buffers = counted_buffers(module, 0).select(["role", "bytes"])
    except UnavailableError:
        return {}
    rows = Groups(buffers["role"]).collapse(buffers, {"bytes": "sum"}).to_pylist()
    return {
        r["role"] or "not known": r["bytes"] for r in rows if whole or r["role"] in _ALWAYS_THERE
    }


def _change(base: Profile, new: Profile, old: HloModule, now: HloModule) -> ProgramChange:
    differing, planned = _differing(old, now), bool(memory_spaces(old) and memory_spaces(now))
    change = ProgramChange(
        summary="",
        same=False,
        base_module=old.name,
        new_module=now.name,
        changed_instructions=differing,
        devices=ProgramFigure(
            "devices", *(each.devices if len(each) else None for each in (old, now))
        ),
        flops=ProgramFigure(
            "FLOPs", *(matmul_flops(each).total if len(each) else None for each in (old, now))
        ),
        needed_bytes=ProgramFigure("memory", _needed(old), _needed(now)),
        phases=[],
        dtypes=[],
        collectives=[],
        shapes=[],
        memory=[],
    )
    if differing is not None:
        before, after = digest_of(old), digest_of(now)
        change.memory = _figures(_by_role(old, planned), _by_role(now, planned))
        change.phases = _figures(before.flops_by_phase, after.flops_by_phase)
        change.dtypes = _figures(before.flops_by_type, after.flops_by_type)
        sides = (planned_rows(run, each.name) for run, each in ((base, old), (new, now)))
        change.collectives = collective_changes(*sides)
        shapes = before.argument_shapes, after.argument_shapes
        every = (
            ShapeChange(path, *(each.get(path) for each in shapes))
            for path in shapes[0] | shapes[1]
        )
        change.shapes = [each for each in every if each.base != each.new]
        same_donations = old.columns.header.aliases == now.columns.header.aliases
        # Another schedule shows only in the plan. Text and its proto differ by a few small buffers.
        replanned = abs(change.needed_bytes.change or 0) > (change.needed_bytes.base or 0) / 100
        change.same = same_donations and not (differing or change.devices.moved or replanned)
        if change.same:
            change.phases, change.shapes, change.memory = [], [], []
    change.summary = SAME if change.same else _summary(change, old, now)
    del change.shapes[_MOST_SHAPES:]
    return change


def _summary(change: ProgramChange, old: HloModule, now: HloModule) -> str:
    if len(old) and len(now) and old.columns.header.is_scheduled != now.columns.header.is_scheduled:
        return "One program is compiled and the other is not, so their figures do not compare."
    if clauses := list(_clauses(change, old, now)):
        return f"The program changed: {'; '.join(clauses)}."
    if change.changed_instructions is None:
        return "Whether the program changed is not known: a report on memory has no instructions."
    return (
        f"The program differs in {counted(change.changed_instructions, 'instruction')}, with the"
        " same matmuls, collectives and arguments."
    )


def _went(figure: ProgramFigure, format: Callable[[float | None], str]) -> str:
    verb = "rose" if (figure.change or 0) > 0 else "fell"
    share = abs((figure.change or 0) / figure.base) if figure.base else math.inf
    by = f" by {format_share(share)}," if share < 9 else ""  # beyond, the two figures say it better
    return f"{verb}{by} from {format(figure.base)} to {format(figure.new)}"


def _clauses(change: ProgramChange, old: HloModule, now: HloModule) -> Iterator[str]:
    if change.devices.moved:
        yield f"it runs on {counted(now.devices, 'device')}, not {old.devices:,}"
    if change.flops.moved:
        phases = change.phases
        mostly = phases and (phases[0].change or 0) / (change.flops.change or 1) > 0.9
        seat = f", in {phases[0].name}" if mostly and phases[0].name != "other" else ""
        yield f"matmul FLOPs {_went(change.flops, lambda n: format_rate(n, 'FLOP'))}{seat}"
    gained = [each for each in change.dtypes if (each.change or 0) > 0]
    lost = [each for each in change.dtypes if (each.change or 0) < 0]
    if gained and lost:
        yield f"matmuls moved from {lost[0].name} to {gained[0].name}"
    yield from map(clause, change.collectives[:_NAMED])
    if reshaped := [each for each in change.shapes if each.base and each.new]:
        first, more = reshaped[0], len(reshaped) - 1
        others = f" (and {counted(more, 'more argument')} changed)" if more else ""
        yield f"`{first.argument}` went from `{first.base}` to `{first.new}`{others}"
    elif change.shapes:
        yield f"{counted(len(change.shapes), 'argument')} came or went"
    donated = [len(each.columns.header.aliases) for each in (old, now)]
    if change.changed_instructions is not None and donated[0] != donated[1]:
        yield f"donated arguments went from {donated[0]:,} to {donated[1]:,}"
    if change.needed_bytes.moved:
        alike = (
            m for m in change.memory if (m.change or 0) * (change.needed_bytes.change or 0) > 0
        )
        seat = next((f", most of all in `{each.name}`" for each in alike), "")
        yield f"memory {_went(change.needed_bytes, format_bytes)}{seat}"
