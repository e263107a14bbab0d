"""Collectives that only mend a disagreement between neighbouring shardings.

The partitioner also gathers and shuffles activations for schemes that need it. Those are known by
the matmul that the data goes to.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa

from tb_tpu_profile.meaning import arguments as names
from tb_tpu_profile.meaning import collectives
from tb_tpu_profile.meaning.meshes import Grouping
from tb_tpu_profile.meaning.scopes import BACKWARD, PHASES
from tb_tpu_profile.model.columns import Ints, Mask
from tb_tpu_profile.model.hlo.columns import at, sums
from tb_tpu_profile.model.hlo.groups import replica_groups
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.tables.communication import cargo
from tb_tpu_profile.tables.communication.collective import Collective
from tb_tpu_profile.tables.communication.paths import COPIES
from tb_tpu_profile.tables.communication.planned import Planned, planned_collectives
from tb_tpu_profile.tables.communication.shardings import sharded_arguments
from tb_tpu_profile.tables.communication.table import planned_rows
from tb_tpu_profile.tables.hlo.flow import flow_of
from tb_tpu_profile.tables.hlo.labels import phase_numbers
from tb_tpu_profile.tables.memory.arguments import arrays_of
from tb_tpu_profile.tables.memory.leaves import arguments_of

_REARRANGING = (collectives.GATHER, collectives.SHUFFLE, collectives.PERMUTE)
_EXPERTS, _LOOKUP, _SPLIT_MATMUL, _CHEAPER = "experts", "lookup", "split matmul", "cheaper"


def _may_reshard(each: Planned) -> bool:
    return each.kind in _REARRANGING and each.inserted is not False and not each.between_slices


def most_resharded_share(module: HloModule) -> float:
    """A quick upper bound on their share of what is sent, which spares FSDP a closer look."""
    planned = planned_collectives(module)
    if not (suspects := [each for each in planned if _may_reshard(each)]):
        return 0
    flow, hlo = flow_of(module), module.columns
    is_state = np.zeros(len(flow.source) + 1, bool)
    is_state[arrays_of(flow, arguments_of(module).leaves)] = np.logical_or(
        *cargo.weights_and_optimizer(module)
    )
    origins: Ints = np.append(flow.traced_to(is_state[:-1]), np.int64(-1))
    operands = hlo.operands.take(np.array([each.row for each in suspects]))
    others = np.unique(operands.owners[~is_state[origins[flow.arrays_of(operands.values)]]])
    sizes = [
        (each.bytes or 0) * (each.runs or 1) for each in (*(suspects[n] for n in others), *planned)
    ]
    # A device sends at least half of a collective's size, and a suspect at most all of it.
    return 2 * sum(sizes[: len(others)]) / max(sum(sizes[len(others) :]), 1)


@remembered
def reshardings(profile: Profile, module: HloModule) -> list[int]:
    """Places among the module's `planned_collectives`."""
    planned, rows = planned_collectives(module), planned_rows(profile, module.name)
    judge = _Judge(profile, module, rows)
    suspects = [n for n, each in enumerate(planned) if _may_reshard(each) and judge.is_suspect(n)]
    schemes = {n: judge.scheme(n) for n in suspects}
    needed = {(scheme, *judge.key(n)) for n, scheme in schemes.items() if scheme}
    return [n for n in suspects if not schemes[n] and not judge.goes_with(n, needed)]


def _overlap(one: Grouping | None, other: Grouping | None) -> bool:
    """Whether they span an axis in common."""
    if one is None or other is None:
        return True
    return sum(a == b == 0 for a, b in zip(one.of_device, other.of_device, strict=False)) > 1


class _Judge:
    def __init__(self, profile: Profile, module: HloModule, rows: list[Collective]) -> None:
        self._profile, self._module, self._rows = profile, module, rows
        self._cargoes = cargo.cargoes_of(module)
        self._paths, self._loads = self._cargoes.paths, self._cargoes.of_collectives
        self._owner, self._operand, _, self._made = self._paths.members
        self._bounds = np.searchsorted(self._owner, np.arange(len(rows) + 1))
        self._elements = at(self._paths.elements, self._operand, 0)
        self._totals = sums(self._owner, self._elements, len(rows))
        self._is_backward = phase_numbers(module) == PHASES.index(BACKWARD)

    def _results(self, number: int) -> Ints:
        return self._made[self._bounds[number] : self._bounds[number + 1]]

    def key(self, number: int) -> tuple[object, ...]:
        row = self._rows[number]
        first = self._elements[self._bounds[number]]
        size = self._totals[number] if row.kind == collectives.SHUFFLE else first
        return row.kind, row.pattern, size

    def is_suspect(self, number: int) -> bool:
        row, load = self._rows[number], self._loads[number]
        if load.moves not in (cargo.ACTIVATIONS, cargo.ARGUMENT) or row.group_size == 1:
            return False
        if row.kind == collectives.PERMUTE:
            # Reordering axes leaves the first device alone. A halo or a pipeline shifts it.
            said = self._paths.hlo.attributes_of(self._paths.planned[number].row)
            pairs = replica_groups(said.get("source_target_pairs", ""))
            return all(pair == [0, 0] for pair in pairs if 0 in pair)
        if row.kind == collectives.SHUFFLE:
            return True
        if not self._is_worked_on[self._results(number)].any():
            return False  # the caller asked for a whole result
        return load.moves == cargo.ACTIVATIONS or load.made_for < 0 or self._is_input(load)

    def _is_input(self, load: cargo.Cargo) -> bool:
        """An argument that is gathered for a matmul may be a weight under any name."""
        return bool(names.look_like_data(self._cargoes.arguments.paths.take(load.leaves)).any())

    @cached_property
    def _is_worked_on(self) -> Mask:
        paths = self._paths
        only_moves = paths.hlo.has_opcode(COPIES, paths.flow.reader)
        return paths.copies.reversed().spread(paths.flow.read[~only_moves]) >= 0

    def _readers(self, matmuls: Ints) -> Ints:
        """By array: twice the row of the one that it goes into whole, plus 1 on its right side."""
        paths, operands = self._paths, self._paths.hlo.operands.take(matmuls)
        is_second = np.arange(len(operands.values)) > operands.bounds[operands.owners]
        read, labels = (
            paths.flow.arrays_of(operands.values),
            2 * matmuls[operands.owners] + is_second,
        )
        return (paths.copies + paths.arithmetic).reversed().spread(read, labels)

    @cached_property
    def _forward_readers(self) -> Ints:
        matmuls = self._cargoes.matmuls
        return self._readers(matmuls[~self._is_backward[matmuls]])

    @cached_property
    def _all_readers(self) -> Ints:
        return self._readers(self._cargoes.matmuls)

    def _meeting(self, number: int, readers: Ints) -> tuple[int, int] | None:
        """The rows of the matmul that its result goes to, and of that matmul's other operand."""
        matmul, is_second = divmod(int(readers[self._results(number)].max(initial=-1)), 2)
        operands = self._paths.hlo.operands.of(matmul) if matmul >= 0 else []
        return (matmul, operands[1 - is_second]) if operands[1:] else None

    def _array(self, row: int) -> int:
        return int(self._paths.flow.arrays_of(np.array([row]))[0])

    @cached_property
    def _brought_by(self) -> Ints:
        """By array: the gather or shuffle that it comes from, or -1."""
        bring = np.array([row.kind in _REARRANGING[:2] for row in self._rows])[self._owner]
        edges = self._paths.moves + self._paths.arithmetic
        return edges.spread(self._made[bring], self._owner[bring])

    def _stays(self, array: int, row: Collective) -> bool:
        """Whether it does not travel along the axes of this collective."""
        other = self._brought_by[array]
        return other < 0 or not _overlap(self._rows[other].grouping, row.grouping)

    @cached_property
    def _forward_sums(self) -> set[tuple[str | None, float]]:
        """The groups and sizes of the activations that the forward pass reduces."""
        wanted = [
            row.kind in cargo.REDUCTIONS
            and row.moves == cargo.ACTIVATIONS
            and row.phase != BACKWARD
            for row in self._rows
        ]
        members = zip(self._owner.tolist(), self._elements.tolist(), strict=True)
        return {(self._rows[n].pattern, size) for n, size in members if wanted[n]}

    def scheme(self, number: int) -> str | None:
        """The sound way of sharding that needs it, if any."""
        row, load = self._rows[number], self._loads[number]
        if load.moves == cargo.ACTIVATIONS and load.made_by < 0 and self._is_looked_up(number):
            return _LOOKUP
        if (meeting := self._meeting(number, self._forward_readers)) is None:
            return (
                _CHEAPER
                if row.kind == collectives.GATHER and self._spares_a_weight(number)
                else None
            )
        if not self._stays(partner := self._array(meeting[1]), row):
            return None
        weight = int(self._cargoes.argument[partner])
        if row.kind == collectives.SHUFFLE:
            return _EXPERTS if weight >= 0 and self._holds_experts(weight, partner, row) else None
        if row.kind != collectives.GATHER:
            return None
        if weight < 0:
            return _SPLIT_MATMUL  # attention over a split sequence needs all its keys
        # Sequence parallelism undoes a sum. An axis that is meant for the batch is not for that.
        piece = self._elements[self._bounds[number]]
        if collectives.names_the_batch(row.axes) and piece > self._paths.elements[meeting[1]]:
            return None
        undoes = (row.pattern, piece * (row.group_size or 1)) in self._forward_sums
        return _SPLIT_MATMUL if undoes else None

    def _spares_a_weight(self, number: int) -> bool:
        """With a small batch, the backward pass gathers that in place of a larger, split weight."""
        row, meeting = self._rows[number], self._meeting(number, self._all_readers)
        if meeting is None or row.grouping is None:
            return False
        matmul, other = meeting
        leaf, side = self._cargoes.argument[self._array(other)], other
        if leaf < 0 or not self._cargoes.is_weight[leaf]:
            leaf, side = self._cargoes.updated[self._array(matmul)], matmul
        weights = sharded_arguments(self._profile, self._module)
        layout = weights[leaf].layout if 0 <= leaf < len(weights) else None
        if layout is None or (side == other and not self._stays(self._array(other), row)):
            return False
        pieces = zip(layout.of_device, row.grouping.of_device, strict=False)
        is_split = len({piece for piece, group in pieces if group == 0}) > 1
        return is_split and self._elements[self._bounds[number]] <= self._paths.elements[side]

    @cached_property
    def _from_lookup(self) -> Mask:
        paths = self._paths
        lookups = paths.hlo.with_opcode("gather")
        tables = self._cargoes.argument[paths.flow.arrays_of(paths.hlo.operands.nth(lookups, 0))]
        seeds = paths.flow.arrays_of(lookups[tables >= 0])
        return (paths.moves + paths.arithmetic + paths.across()).spread(seeds) >= 0

    def _is_looked_up(self, number: int) -> bool:
        """The rows of a sharded embedding have to travel."""
        return bool(self._from_lookup[self._results(number)].any())

    def _holds_experts(self, leaf: int, array: int, row: Collective) -> bool:
        """A stack of matrices, dealt out to the devices of this group."""
        weight = sharded_arguments(self._profile, self._module)[leaf]
        if collectives.name_experts(
            pa.array([weight.argument, row.axes, row.part], pa.string())
        ).any():
            return True
        if weight.layout:
            return any(tiles > 1 for tiles in weight.layout.tiles[:-2])
        # A stack of layers is sliced before it is used.
        is_whole = self._paths.copies.spread(self._cargoes.taken[[leaf]])[array] >= 0
        return len(weight.local.dims) > (2 if is_whole else 3)

    def goes_with(self, number: int, needed: set[tuple[object, ...]]) -> bool:
        """The way back from experts, and the backward pass of any scheme."""
        key, results = self.key(number), self._results(number)
        if (_EXPERTS, *key) in needed:
            return True
        if (_LOOKUP, *key) in needed and self._loads[number].made_for < 0:
            return True
        only_backward = self._forward_readers[results].max() < 0 <= self._all_readers[results].max()
        return (_SPLIT_MATMUL, *key) in needed and bool(only_backward)
