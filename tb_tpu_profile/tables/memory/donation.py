"""Arguments that a program updates without reusing their memory."""

from collections import Counter

import numpy as np
from msgspec import Struct

from tb_tpu_profile.meaning import arguments as names
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.profile import remembered
from tb_tpu_profile.tables.memory.leaves import arguments_of, results_of


class Undonated(Struct, frozen=True):
    path: str | None
    number: int  # of the parameter
    bytes: int
    in_vain: bool  # it was donated, but its next value has another type or sharding


@remembered
def undonated(module: HloModule) -> list[Undonated]:
    """Equal shapes prove nothing: a gradient has its weight's, and a result often its input's."""
    arguments, given, hlo = arguments_of(module), results_of(module), module.columns
    taken = arguments.leaves
    # Before it is compiled, a donor is only not paired yet.
    in_vain = arguments.is_donor & hlo.header.is_scheduled
    is_kept = ~taken.is_aliased & ~arguments.is_donor
    free = [
        shape for shape, reuses in zip(given.shapes, given.is_aliased, strict=True) if not reuses
    ]
    room = Counter(shape.padded_bytes for shape in free)
    found = []
    if any(kept and s.padded_bytes in room for kept, s in zip(is_kept, taken.shapes, strict=True)):
        from tb_tpu_profile.tables.hlo.work import work_of
        from tb_tpu_profile.tables.memory.arguments import state_of, updates_of

        is_weight, is_optimizer = state_of(module)
        is_named = ~names.are_positional(arguments.paths)
        # With matmuls, a plain argument that reaches the result is an input on a residual path.
        is_plain_state = is_named & (not work_of(module).is_matmul.any())
        for leaf, result, by_slices in updates_of(module):
            shape = taken.shapes[leaf]
            is_state = is_weight[leaf] or is_optimizer[leaf] or is_plain_state[leaf]
            is_state |= by_slices and is_named[leaf]
            same_type = shape.element_type == given.shapes[result].element_type
            if is_kept[leaf] and is_state and same_type and room[shape.padded_bytes] > 0:
                room[shape.padded_bytes] -= 1
                found.append(leaf)
    leaves = sorted([*found, *np.flatnonzero(in_vain).tolist()])
    return [
        Undonated(
            arguments.paths[leaf].as_py(),
            int(hlo.number[taken.row[leaf]]),
            taken.shapes[leaf].padded_bytes,
            bool(in_vain[leaf]),
        )
        for leaf in leaves
        if not taken.shapes[leaf].memory_space
    ]
