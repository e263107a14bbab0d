"""A program's arguments: what each is for, and which of its results is one's next value."""

from typing import NamedTuple

import numpy as np

from tb_tpu_profile.meaning import arguments as names
from tb_tpu_profile.meaning.scopes import BACKWARD, FORWARD, PHASES
from tb_tpu_profile.model.columns import Ints, Mask
from tb_tpu_profile.model.hlo import opcodes
from tb_tpu_profile.model.hlo.columns import Columns, at
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.profile import remembered
from tb_tpu_profile.tables.hlo.flow import Flow, flow_of
from tb_tpu_profile.tables.hlo.labels import phase_numbers
from tb_tpu_profile.tables.hlo.work import work_of
from tb_tpu_profile.tables.memory.leaves import Leaves, arguments_of, results_of

_UPDATES = {"dynamic-update-slice", "scatter"}
_COPIES = frozenset({"copy", "copy-start", "reshape", "transpose"})
# Each device may update its own slice of a replicated array, which is then gathered.
_BY_SHARDS = frozenset({"dynamic-slice", "all-gather", "all-gather-start", "all-gather-done"})
_KEEPS_ELEMENTS = opcodes.ELEMENTWISE | _COPIES | _BY_SHARDS
_MOST_STEPS = 400  # back from one result; an optimizer takes a few dozen


class Update(NamedTuple):
    argument: int
    result: int
    by_slices: bool  # as a cache is


def arrays_of(flow: Flow, leaves: Leaves) -> Ints:
    return flow.array[flow.first[leaves.row] + leaves.leaf].astype(np.int64)


@remembered
def _makings(module: HloModule) -> list[tuple[list[int], bool]]:
    """By result: the arguments of its shape that it is made from, and whether in slices."""
    taken, given = arguments_of(module).leaves, results_of(module)
    if not {shape.dims for shape in taken.shapes} & {shape.dims for shape in given.shapes}:
        return []
    hlo, flow = module.columns, flow_of(module)
    inputs, copied = _inputs(hlo, flow, _KEEPS_ELEMENTS), _inputs(hlo, flow, _COPIES)
    by_array = {array: leaf for leaf, array in enumerate(arrays_of(flow, taken).tolist())}
    is_gradient = at(phase_numbers(module), flow.writer, -1) == PHASES.index(BACKWARD)
    sliced = set(flow.arrays_of(hlo.with_opcode(_UPDATES)).tolist())
    choices = []
    for result, array in enumerate(arrays_of(flow, given).tolist()):
        met = [] if is_gradient[array] else _upstream(inputs, array)
        fitting = [by_array[a] for a in met if a in by_array]
        fitting = sorted(a for a in fitting if taken.shapes[a].dims == given.shapes[result].dims)
        by_slices = bool(fitting) and not sliced.isdisjoint(_upstream(copied, array))
        choices.append((fitting, by_slices))
    return choices


@remembered
def updates_of(module: HloModule) -> list[Update]:
    """Pairs each result with the argument that it was made from, element by element or in slices.

    An alias cannot tell: XLA pairs those by size alone.
    """
    # A new weight is made from its momentum too, but a new momentum from that alone.
    updates: dict[int, Update] = {}
    by_count = sorted(enumerate(_makings(module)), key=lambda each: len(each[1][0]))
    for result, (fitting, by_slices) in by_count:
        if (argument := next((a for a in fitting if a not in updates), None)) is not None:
            updates[argument] = Update(argument, result, by_slices)
    return list(updates.values())


def weights_served(module: HloModule) -> Ints:
    """By argument: the weight whose update this optimizer state goes into, or -1."""
    is_weight, is_optimizer = state_of(module)
    served = np.full(len(is_weight), -1)
    for fitting, _ in _makings(module):
        if len(weights := [each for each in fitting if is_weight[each]]) == 1:
            served[fitting] = weights[0]
    return np.where(is_optimizer, served, -1)


def _inputs(hlo: Columns, flow: Flow, through: frozenset[str]) -> tuple[Ints, Ints]:
    """Pairs of an array and one that it is made from, sorted by the first."""
    users, operands = hlo.operands.owners, hlo.operands.values
    is_first = hlo.operands.bounds[users] == np.arange(len(users))
    edges = hlo.has_opcode(through, users) | (hlo.has_opcode(_UPDATES, users) & is_first)
    made, used = flow.arrays_of(users[edges]), flow.arrays_of(operands[edges])
    order = np.argsort(made, kind="stable")
    return made[order].astype(np.int64), used[order].astype(np.int64)


def _upstream(inputs: tuple[Ints, Ints], array: int) -> list[int]:
    met, seen = [array], {array, -1}
    for each in met:  # grows
        first, end = inputs[0].searchsorted((each, each + 1))
        more = set(inputs[1][first:end].tolist()) - seen
        seen |= more
        met += more if len(met) < _MOST_STEPS else ()
    return met


@remembered
def state_of(module: HloModule) -> tuple[Mask, Mask]:
    """By argument: which are weights, and which optimizer state. Names decide, or else use."""
    arguments = arguments_of(module)
    is_optimizer = names.are_optimizer_state(arguments.paths)
    is_weight = names.are_weights(arguments.paths) & ~is_optimizer
    updated = np.zeros(len(is_weight), bool)
    if not (is_weight.any() and is_optimizer.any()):
        updated[[each.argument for each in updates_of(module) if not each.by_slices]] = True
    if not (updated := updated & ~is_weight & ~is_optimizer).any():
        return is_weight, is_optimizer

    flow, phases = flow_of(module), phase_numbers(module)
    if (phases == PHASES.index(BACKWARD)).any():
        uses = np.isin(phases, (PHASES.index(FORWARD), PHASES.index(BACKWARD)))
    else:  # only frameworks that name no argument leave a backward pass unmarked
        uses = work_of(module).is_matmul & (arguments.paths.null_count == len(is_weight))
    sources = flow.traced_to(np.zeros(len(flow.source), bool))
    is_used = np.isin(arrays_of(flow, arguments.leaves), sources[flow.read[uses[flow.reader]]])
    is_weight = is_weight | (updated & is_used)
    shapes = arguments.leaves.shapes
    of_weights = {shape.dims for shape, weight in zip(shapes, is_weight, strict=True) if weight}
    is_alike = np.array([shape.dims in of_weights for shape in shapes], bool)
    return is_weight, is_optimizer | (updated & ~is_used & is_alike)
