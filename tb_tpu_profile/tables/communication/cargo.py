"""What each collective moves, by where its data comes from and where it goes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tb_tpu_profile.meaning import arguments as names
from tb_tpu_profile.meaning import collectives
from tb_tpu_profile.meaning.scopes import BACKWARD, PHASES
from tb_tpu_profile.model.columns import Ints, Mask
from tb_tpu_profile.model.hlo.columns import at
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.profile import remembered
from tb_tpu_profile.tables.communication.paths import Paths
from tb_tpu_profile.tables.hlo.labels import phase_numbers
from tb_tpu_profile.tables.memory.arguments import arrays_of, state_of, updates_of
from tb_tpu_profile.tables.memory.leaves import arguments_of, results_of

WEIGHTS, OPTIMIZER, ARGUMENT = "weights", "optimizer", "argument"
GRADIENTS, ACTIVATIONS = "gradients", "activations"
_ROLES = (None, WEIGHTS, OPTIMIZER, ARGUMENT, GRADIENTS, ACTIVATIONS)
REDUCTIONS = (collectives.REDUCE, collectives.SCATTER)
_LARGEST_COUNTER = 4  # elements of a step's number or a random key


class Cargo(NamedTuple):
    moves: str | None  # the role of most of its bytes
    leaves: tuple[int, ...]  # the arguments that it moves, or whose gradients; the largest first
    made_by: int  # the row of the matmul that its data comes from, or -1
    made_for: int  # likewise, that its data goes to


@remembered
def weights_and_optimizer(module: HloModule) -> tuple[Mask, Mask]:
    """By argument. A program that updates nothing has only its arguments' names to go by."""
    is_weight, is_optimizer = state_of(module)
    if not is_weight.any():
        is_weight = names.look_like_weights(arguments_of(module).paths) & ~is_optimizer
    return is_weight, is_optimizer


class Cargoes:
    """Its arrays are by the array of `Flow`, and end in a spare for -1."""

    def __init__(self, module: HloModule) -> None:
        self.module, self.paths = module, Paths(module)
        self.arguments = arguments_of(module)
        self.is_weight, self.is_optimizer = weights_and_optimizer(module)
        self.is_state = self.is_weight | self.is_optimizer
        self.taken = arrays_of(self.paths.flow, self.arguments.leaves)
        sizes = np.array([shape.elements for shape in self.arguments.leaves.shapes], float)
        self.is_data: Mask = ~self.is_state & (sizes > _LARGEST_COUNTER)
        self.matmuls = np.flatnonzero(self.paths.is_matmul)

    @cached_property
    def is_computed(self) -> Mask:
        """Whether it follows from a matmul or a lookup that the program's data went into."""
        paths = self.paths
        rows = np.append(self.matmuls, paths.hlo.with_opcode("gather"))
        made, operands = paths.flow.arrays_of(rows), paths.hlo.operands.take(rows)
        # Following the data alone would take as many rounds as the model is deep.
        follows = paths.everything.spread(np.append(self.taken[self.is_data], made)) >= 0
        fed = operands.owners[follows[paths.flow.arrays_of(operands.values)]]
        return paths.everything.spread(made[fed] if self.is_data.any() else made) >= 0

    @cached_property
    def argument(self) -> Ints:
        """The one that it is a piece or a copy of, perhaps scaled or cast; else -1."""
        paths, leaves = self.paths, np.arange(len(self.taken))
        moves = paths.moves + paths.across(
            {collectives.GATHER, collectives.SHUFFLE, collectives.PERMUTE}
        )
        state = moves.spread(self.taken[self.is_state], leaves[self.is_state])
        derived = (moves + paths.arithmetic).spread(self.taken, leaves)
        return np.where(state >= 0, state, np.where(self.is_computed, -1, derived))

    @cached_property
    def updated(self) -> Ints:
        """The argument whose next value or gradient it goes into, element by element; else -1."""
        paths, given = self.paths, results_of(self.module)
        results, shapes = arrays_of(paths.flow, given), self.arguments.leaves.shapes
        back = (paths.moves + paths.across() + paths.arithmetic).reversed()
        pairs = np.array([each[:2] for each in updates_of(self.module)], np.int64).reshape(-1, 2)
        found = np.full(paths.count + 1, -1)
        for wanted in (self.is_optimizer, self.is_weight):  # a weight's name is the better
            argument, result = pairs[wanted[pairs[:, 0]]].T
            own = back.spread(results[result], argument)
            found = np.where(own >= 0, own, found)
        # What is left is known by its shape alone; one past the last argument stands for any.
        alike: dict[tuple[int, ...], int] = {}
        for leaf in np.flatnonzero(self.is_weight).tolist():
            alike[shapes[leaf].dims] = len(shapes) if shapes[leaf].dims in alike else leaf
        label = np.array([alike.get(shape.dims, -1) for shape in given.shapes], np.int64)
        label[pairs[:, 1]] = -1
        if (phase_numbers(self.module) == PHASES.index(BACKWARD)).any():
            found = np.where(found >= 0, found, back.spread(results[label >= 0], label[label >= 0]))
        return found

    @cached_property
    def _after_the_passes(self) -> Mask:
        """Whether it comes from the backward pass and goes to none of its matmuls, as in an
        optimizer that has matmuls of its own."""
        paths = self.paths
        backward = self.matmuls[phase_numbers(self.module)[self.matmuls] == PHASES.index(BACKWARD)]
        read = paths.flow.arrays_of(paths.hlo.operands.take(backward).values)
        follows = paths.everything.spread(paths.flow.arrays_of(backward)) >= 0
        return follows & (paths.everything.reversed().spread(read) < 0)

    @cached_property
    def _neighbours(self) -> tuple[Ints, Ints]:
        """The nearest matmul before it, and that after it."""
        paths, operands = self.paths, self.paths.hlo.operands.take(self.matmuls)
        edges = paths.moves + paths.arithmetic + paths.across()
        makers = np.append(
            self.matmuls, paths.hlo.with_opcode("scatter")
        )  # an embedding's gradient
        before = edges.spread(paths.flow.arrays_of(makers), makers)
        read = paths.flow.arrays_of(operands.values)
        return before, edges.reversed().spread(read, self.matmuls[operands.owners])

    @cached_property
    def of_collectives(self) -> list[Cargo]:
        """For each of `planned_collectives`."""
        paths = self.paths
        owner, operand, taken, made = paths.members
        argument, updated = self.argument[taken], self.updated[made]
        reduces = np.array([each.kind in REDUCTIONS for each in paths.planned], bool)[owner]
        argument = np.where(reduces & (updated >= 0), -1, argument)
        is_gathered = np.array([e.kind == collectives.GATHER for e in paths.planned], bool)[owner]
        size = at(paths.elements, operand, 0)
        before, after = self._neighbours
        cases = {
            WEIGHTS: at(self.is_weight, argument, False)
            | (is_gathered & (argument < 0) & (updated >= 0)),
            OPTIMIZER: at(self.is_optimizer, argument, False),
            ARGUMENT: argument >= 0,
            GRADIENTS: (updated >= 0) | (self._after_the_passes[made] & (size > 1)),
            ACTIVATIONS: self.is_computed[taken] & (size > 1),
        }
        role = np.select(list(cases.values()), list(map(_ROLES.index, cases)))
        leaf = np.where(argument >= 0, argument, np.where(updated < len(self.taken), updated, -1))
        found = [Cargo(None, (), -1, -1)] * len(paths.planned)
        order = np.lexsort((-size, owner))
        for own in np.split(order, np.flatnonzero(np.diff(owner[order])) + 1) if len(order) else ():
            most = np.bincount(role[own], size[own]).argmax()
            own = own[role[own] == most] if size[own].any() else own
            leaves = tuple(dict.fromkeys(each for each in leaf[own].tolist() if each >= 0))
            ends = int(before[taken[own[0]]]), int(after[made[own[0]]])
            found[owner[own[0]]] = Cargo(_ROLES[most], leaves, *ends)
        return found


@remembered
def cargoes_of(module: HloModule) -> Cargoes:
    return Cargoes(module)
