"""Where the compiler put each value of a module, and when, as columns."""

from typing import NamedTuple

import pyarrow as pa
from msgspec import Struct

from tb_tpu_profile.model.columns import Ints, Mask
from tb_tpu_profile.model.hlo.columns import ShapeIndex

ALLOC, FREE, SHARE_WITH = range(3)


class Allocations(NamedTuple):
    """Blocks of memory. Values take turns in one, or lie side by side."""

    number: Ints
    size: Ints
    space: Ints
    is_parameter: Mask
    is_output: Mask
    is_constant: Mask
    is_thread_local: Mask
    is_tuple: Mask


class Values(Struct, frozen=True):
    id: Ints
    size: Ints  # with padding
    space: Ints
    row: Ints  # of the instruction that defines it; -1 if that is not known
    name: pa.Array  # of that instruction, where the file spells it out
    element: Ints  # into `Assignment.elements`: its place in the instruction's tuple
    allocation: Ints  # a row of `Allocations`, or -1
    offset: Ints


class Trace(NamedTuple):
    """Allocations and releases, in program order. Values are rows of `Values`, or -1."""

    kind: Ints
    value: Ints
    shared_with: Ints
    instruction: pa.Array


class Assignment(Struct, frozen=True):
    allocations: Allocations
    values: Values
    elements: list[ShapeIndex]
    traces: list[Trace]
    # Old compilers traced only some temporaries, and gave the rest an allocation each.
    keeps_untraced: bool
    caveats: tuple[str, ...] = ()
