"""What a program takes and returns, and what shapes alone say of its memory, without its plan."""

import numpy as np
import pyarrow as pa
from msgspec import Struct

from tb_tpu_profile.meaning import arguments as names
from tb_tpu_profile.model.columns import Ints, Mask
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.hlo.shapes import Shape
from tb_tpu_profile.model.profile import remembered

_OWN_NO_ARRAY = ("bitcast", "get-tuple-element", "tuple", "while")


class Leaves(Struct, frozen=True):
    """The arrays that a program takes, or those that it returns."""

    row: Ints
    leaf: Ints  # of that row's shape
    shapes: list[Shape]
    is_aliased: Mask


class Arguments(Struct, frozen=True):
    """By leaf."""

    leaves: Leaves
    paths: pa.Array
    is_donor: Mask  # given up by the caller, but paired with no result


def _leaves(found: list[tuple[int, int, Shape, bool]]) -> Leaves:
    row, leaf, is_aliased = (np.array([each[i] for each in found], np.int64) for i in (0, 1, 3))
    return Leaves(row, leaf, [each[2] for each in found], is_aliased.astype(bool))


@remembered
def arguments_of(module: HloModule) -> Arguments:
    hlo, header = module.columns, module.columns.header
    found, is_donor = [], []
    for op in module.arguments:
        for leaf, (index, shape) in enumerate(
            zip(op.shape.leaf_indices, op.shape.leaves, strict=True)
        ):
            found.append((op.row, leaf, shape, (op.number, index) in header.aliases))
            is_donor.append((op.number, index) in header.donors)
    leaves = _leaves(found)
    paths = names.paths_of(hlo.scopes.take(hlo.labels["scope"].take(hlo.label[leaves.row])))
    return Arguments(leaves, paths, np.array(is_donor, bool))


@remembered
def results_of(module: HloModule) -> Leaves:
    root, aliased = (
        module.entry.root if len(module) else None,
        set(module.columns.header.aliases.values()),
    )
    pairs = zip(root.shape.leaf_indices, root.shape.leaves, strict=True) if root else ()
    return _leaves(
        [(root.row, i, shape, index in aliased) for i, (index, shape) in enumerate(pairs) if root]
    )


def least_bytes(module: HloModule) -> int:
    """What any plan needs in main memory: the arguments, and the results that reuse none."""
    taken, given = arguments_of(module).leaves, results_of(module)
    fresh = [
        shape for shape, reuses in zip(given.shapes, given.is_aliased, strict=True) if not reuses
    ]
    return sum(shape.padded_bytes for shape in (*taken.shapes, *fresh) if not shape.memory_space)


def most_padding_bytes(module: HloModule) -> float:
    """That of all its buffers, as if they were alive at once."""
    hlo = module.columns
    if not hlo.has_padding:
        return 0
    padding = hlo.by_shape(lambda shape: shape.padded_bytes - shape.unpadded_bytes)
    return float(padding[~hlo.is_fused & ~hlo.has_opcode(_OWN_NO_ARRAY)].sum())
