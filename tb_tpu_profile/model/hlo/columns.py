"""An HLO module as columns, a row per instruction, whether it came as a proto or as text.

What instructions have in common (an opcode, a shape, a scope, attributes) is kept once, and a row
holds its number. So analyses decide once per distinct value, and spread the result by index.
"""

from collections.abc import Callable, Collection
from functools import cached_property, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct, field
from msgspec.structs import astuple

from tb_tpu_profile.model.columns import Floats, Ints, Mask, Rows, ranges, to_numpy
from tb_tpu_profile.model.grouping import places_in
from tb_tpu_profile.model.hlo.attributes import Attributes
from tb_tpu_profile.model.hlo.shapes import Shape
from tb_tpu_profile.model.hlo.stacks import Stacks
from tb_tpu_profile.native import _grouping

Numbers = npt.NDArray[np.int32]
ShapeIndex = tuple[int, ...]
_FEW_OPCODES = 4  # comparing with each is then faster than a table
_LARGEST_FLOAT = 1e150  # so that the product of two is finite


class Lists(NamedTuple):
    """A list of numbers for each row: `values[bounds[row]:bounds[row + 1]]`. -1 is missing."""

    bounds: Numbers
    values: Numbers

    def of(self, row: int) -> list[int]:
        return self.values[self.bounds[row] : self.bounds[row + 1]].tolist()

    @property
    def counts(self) -> Numbers:
        return np.diff(self.bounds)

    @property
    def owners(self) -> Ints:
        """For each value, its row."""
        return np.repeat(np.arange(len(self.bounds) - 1), self.counts)

    def nth(self, rows: Rows, position: Rows | int) -> Numbers:
        """That value of each row's list; -1 if it has none, or the row is -1."""
        places = self.bounds[rows] + np.asarray(position, np.int64)
        has = (rows >= 0) & (np.asarray(position) >= 0) & (places < self.bounds[rows + 1])
        found = np.full(len(rows), -1, np.int32)
        found[has] = self.values[places[has]]
        return found

    def take(self, rows: Rows) -> "Lists":
        counts = self.bounds[rows + 1] - self.bounds[rows]
        bounds = np.append(0, np.cumsum(counts)).astype(np.int32)
        return Lists(bounds, self.values[ranges(self.bounds[rows], counts)])


class Header(Struct, frozen=True):
    """What a module says of itself. Shardings are spelled as in text."""

    name: str = ""
    partitions: int | None = None  # None where it does not say
    replicas: int | None = None
    # (parameter number, index in it) -> the index of the output that may reuse its memory.
    aliases: dict[tuple[int, ShapeIndex], ShapeIndex] = field(default_factory=dict)
    donors: frozenset[tuple[int, ShapeIndex]] = frozenset()  # offered, but paired with no output
    frontend_attributes: dict[str, str] = field(default_factory=dict)
    parameter_shardings: tuple[str, ...] = ()  # only protos have these two
    output_sharding: str | None = None
    is_scheduled: bool = False  # as only a compiled module is


class Encoded(Protocol):
    """The parts of a module that stay in its file's spelling until they are asked for."""

    @property
    def nbytes(self) -> int: ...

    def header(self) -> Header: ...

    def shapes(self) -> list[Shape]: ...

    def attributes(self, opcode: str, number: int) -> Attributes: ...

    def stacks(self) -> Stacks: ...

    def schedule(self, columns: "Columns") -> Rows:
        """All rows, each computation's in the order they run."""


class Columns(Struct, eq=False, dict=True):
    """A computation's rows are together, and operands come before their users."""

    names: pa.Array
    opcode: Numbers  # into `opcodes`
    shape: Numbers  # into `shapes`
    label: Numbers  # into `labels`
    attributes: Numbers  # for `attributes_of`; equal numbers mean equal attributes
    config: Numbers  # into `configs`
    number: Numbers  # a parameter's number, a tuple index or a channel id
    operands: Lists
    callees: Lists  # computations; for a loop, the body and then the condition
    control_predecessors: Lists

    computation_names: pa.Array
    computation_bounds: Numbers
    roots: Numbers  # -1 for an empty computation
    entry: int

    opcodes: list[str]
    scopes: pa.Array  # distinct; the first is null
    # `scope` (into `scopes`), `op_type`, `file`, `line`, `frame` (into `stacks`) and
    # `deduplicated_name`.
    labels: pa.Table
    configs: pa.Array  # of bytes, usually JSON
    encoded: Encoded

    def __post_init__(self) -> None:
        self._attributes: dict[tuple[int, int], Attributes] = {}

    def __len__(self) -> int:
        return len(self.opcode)

    @property
    def nbytes(self) -> int:
        held = [part for value in (*astuple(self), *vars(self).values()) for part in _parts(value)]
        return sum(getattr(part, "nbytes", 0) for part in held)

    @cached_property
    def header(self) -> Header:
        return self.encoded.header()

    @cached_property
    def shapes(self) -> list[Shape]:
        return self.encoded.shapes()

    @property
    def has_padding(self) -> bool:
        return any(shape.padded_bytes != shape.unpadded_bytes for shape in self.shapes)

    @cached_property
    def stacks(self) -> Stacks:
        return self.encoded.stacks()

    @cached_property
    def schedule(self) -> Rows:
        return self.encoded.schedule(self)

    def attributes_of(self, row: int) -> Attributes:
        """Those without a column. A short constant's value is under `literal`."""
        opcode, number = key = int(self.opcode[row]), int(self.attributes[row])
        if key not in self._attributes:
            self._attributes[key] = self.encoded.attributes(self.opcodes[opcode], number)
        return self._attributes[key]

    @cached_property
    def computation(self) -> Numbers:
        """By row."""
        counts = np.diff(self.computation_bounds)
        return np.repeat(np.arange(len(counts), dtype=np.int32), counts)

    @cached_property
    def callers(self) -> Numbers:
        """By computation, the row of an instruction that calls it; -1 if none does."""
        callers = np.full(len(self.roots) + 1, -1, np.int32)
        callers[self.callees.values] = self.callees.owners
        return callers[:-1]

    @cached_property
    def is_fused(self) -> Mask:
        """By row."""
        return self.has_opcode("fusion", self.callers)[self.computation]

    @cached_property
    def users(self) -> Lists:
        """An instruction that takes a row twice is listed twice."""
        order = np.argsort(self.operands.values, kind="stable")
        bounds = np.searchsorted(self.operands.values[order], np.arange(len(self) + 1))
        users = self.operands.owners[order[bounds[0] :]]
        return Lists((bounds - bounds[0]).astype(np.int32), users.astype(np.int32))

    def has_opcode(self, wanted: str | Collection[str], rows: Rows | None = None) -> Mask:
        """For every row, or for these."""
        wanted = {wanted} if isinstance(wanted, str) else wanted
        chosen = np.array([*(opcode in wanted for opcode in self.opcodes), False])
        opcode = self.opcode if rows is None else at(self.opcode, rows, -1)
        if len(numbers := np.flatnonzero(chosen).tolist()) > _FEW_OPCODES:
            return chosen.take(opcode)
        return reduce(np.logical_or, (opcode == n for n in numbers), np.zeros(len(opcode), bool))

    def with_opcode(self, wanted: str | Collection[str]) -> Ints:
        return np.flatnonzero(self.has_opcode(wanted))

    def by_shape(self, measure: Callable[[Shape], float]) -> Floats:
        """By row. Sizes are floats, since their sums and products pass 64 bits."""
        return np.array([min(measure(each), _LARGEST_FLOAT) for each in self.shapes], float)[
            self.shape
        ]

    @cached_property
    def shape_texts(self) -> pa.Array:
        """By the number of the shape."""
        return pa.array([shape.text for shape in self.shapes], pa.large_string())

    @cached_property
    def scope(self) -> Numbers:
        """By row, into `scopes`."""
        return to_numpy(self.labels["scope"])[self.label]

    def sources(self, rows: Rows) -> pa.Array:
        """As "file:line": the innermost frame, whoever wrote it."""
        labels = self.labels.take(self.label[rows])
        stated = pc.binary_join_element_wise(labels["file"], labels["line"].cast(pa.string()), ":")
        frames = to_numpy(labels["frame"])
        if frames.any():
            places = self.stacks.places("file", "line")
            stated = pc.coalesce(stated, places.take(self.stacks.known(frames)))
        return stated.combine_chunks()

    def source_stacks(self, rows: Rows) -> pa.Array:
        frames = to_numpy(self.labels["frame"])[self.label[rows]]
        return self.stacks.texts(frames) if frames.any() else pa.nulls(len(rows), pa.large_string())

    def find(self, names: pa.Array | pa.ChunkedArray) -> Ints:
        """The row of each name, or -1. Ops that ran are unfused, so those are tried first."""
        names, found = names.cast(self.names.type), np.full(len(names), -1)
        for among in (~self.is_fused, self.is_fused):
            if len(wanted := np.flatnonzero(found < 0)):
                rows = np.flatnonzero(among)
                places = places_in(self.names.take(rows), names.take(wanted))
                found[wanted] = at(rows, places, -1)
        return found


def _parts(value: object) -> tuple[object, ...]:
    return value if isinstance(value, Lists | Stacks) else (value,)


def at(values: npt.NDArray[Any], rows: Rows, missing: Any = np.nan) -> npt.NDArray[Any]:
    """`values[rows]`, with `missing` where a row is -1."""
    if not len(values):
        return np.full(len(rows), missing, values.dtype)
    found = values[rows]
    found[rows < 0] = missing
    return found


def positions(known: Ints, wanted: Ints) -> Ints:
    """Where each of `wanted` is in `known`; -1 if nowhere."""
    return _grouping.positions(*(np.ascontiguousarray(ids, np.int64) for ids in (known, wanted)))


def sums(groups: Rows, values: npt.NDArray[Any], count: int) -> Floats:
    return np.bincount(groups, values, count).astype(float, copy=False)


def distinct(*keys: npt.NDArray[Any]) -> tuple[Ints, Ints]:
    """One position for each distinct combination of keys, and each position's combination."""
    order = np.lexsort(keys)
    starts = np.zeros(len(order), bool)
    starts[:1] = True
    for key in keys:
        ordered = key[order]
        starts[1:] |= ordered[1:] != ordered[:-1]
    combination = np.empty(len(order), np.int64)
    combination[order] = np.cumsum(starts) - 1
    return order[starts], combination
