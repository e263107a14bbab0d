"""How each argument of a program is spread over its devices."""

import math
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tb_tpu_profile.meaning import meshes, spmd
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.hlo.shapes import Shape
from tb_tpu_profile.model.hlo.shardings import Sharding
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.tables.communication import cargo
from tb_tpu_profile.tables.communication.mesh import Meshes, as_written, is_partitioned, meshes_of
from tb_tpu_profile.tables.memory.leaves import arguments_of

_MOST_DEVICES = 1 << 20


class Layout(NamedTuple):
    """A sharding, in the mesh's names where they are known."""

    tiles: tuple[int, ...]
    copies: int
    spec: meshes.Spec | None
    text: str
    of_device: tuple[int, ...]  # the piece that each holds

    @property
    def pieces(self) -> int:
        return math.prod(self.tiles)


class Sharded(Struct, frozen=True):
    argument: str
    role: str
    local: Shape
    whole: Shape | None
    layout: Layout | None  # None where the module does not say

    @property
    def bytes(self) -> int:
        return self.local.unpadded_bytes


def layout_of(sharding: Sharding, known: Meshes) -> Layout | None:
    pieces = (
        spmd.pieces_by_device(sharding, known.devices) if known.devices <= _MOST_DEVICES else None
    )
    if pieces is None:
        return None
    own = spmd.mesh_in(sharding.text)
    spec = meshes.spec_of(sharding, known.devices, [own, *known.named] if own else known.named)
    text = meshes.tiles_text(sharding.tiles) if spec is None else meshes.spec_text(spec)
    copies = known.devices // sharding.pieces
    return Layout(sharding.tiles, copies, spec, text, tuple(pieces.tolist()))


def _stated(module: HloModule) -> list[Sharding | None]:
    """By leaf of `arguments_of`."""
    found: list[Sharding | None] = []
    for op in module.arguments:
        own, count = op.shardings, len(op.shape.leaves)
        found += own if len(own) == count else own * count if len(own) == 1 else [None] * count
    return found


@remembered
def sharded_arguments(profile: Profile, module: HloModule) -> list[Sharded]:
    """By leaf of `arguments_of`."""
    arguments, known, stated = arguments_of(module), meshes_of(profile, module), _stated(module)
    wholes: list[Shape | None] = [None] * len(stated)
    if None in stated and (written := as_written(profile, module)):
        earlier = _stated(written)
        if len(earlier) == len(stated):
            stated = [now or before for now, before in zip(stated, earlier, strict=True)]
            wholes = [*arguments_of(written).leaves.shapes]
    distinct = {each.text: each for each in stated if each}
    layouts = {text: layout_of(each, known) for text, each in distinct.items()}
    is_local, found = is_partitioned(module), []
    numbers = module.columns.number[arguments.leaves.row].tolist()
    for number, path, shape, whole, sharding, is_weight, is_optimizer in zip(
        *(numbers, arguments.paths.to_pylist(), arguments.leaves.shapes, wholes, stated),
        *cargo.weights_and_optimizer(module),
        strict=True,
    ):
        layout = layouts[sharding.text] if sharding else None
        if layout is None and is_local and whole and whole.dims == shape.dims:
            layout = layout_of(Sharding("{replicated}", ()), known)  # as the compiler chose
        tiles = (layout.tiles or (1,) * len(shape.dims)) if layout else ()
        if layout and len(tiles) == len(shape.dims):
            sides = list(zip(shape.dims, tiles, strict=True))
            if is_local:
                whole = whole or replace(shape, dims=tuple(side * n for side, n in sides))
            else:
                whole, shape = shape, replace(shape, dims=tuple(-(-side // n) for side, n in sides))
        role = cargo.WEIGHTS if is_weight else cargo.OPTIMIZER if is_optimizer else cargo.ARGUMENT
        found.append(Sharded(path or f"parameter {number}", role, shape, whole, layout))
    return found
