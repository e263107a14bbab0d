"""How an array is spread over devices, from each spelling of `sharding`."""

import math
import re

from msgspec import Struct

from tb_tpu_profile.model.hlo.attributes import numbers
from tb_tpu_profile.model.hlo.groups import Axis, Mesh, parse_axes, parse_mesh
from tb_tpu_profile.model.patterns import regex
from tb_tpu_profile.native._hlo import split_list

_TILED = regex(r"devices=\[([\d,]*)\]")
_LAST_DIMS = regex(r"last_tile_dims=\{([^}]*)\}")


class Sharding(Struct, frozen=True):
    text: str
    tiles: tuple[int, ...]  # pieces along each of the array's dimensions; empty if it is whole
    devices: int | None = None  # None where the spelling does not say, as `{replicated}`
    mesh: Mesh | None = None
    axes: tuple[list[Axis], ...] = ()  # by dimension, where there is a mesh

    @property
    def pieces(self) -> int:
        return math.prod(self.tiles)


def parse_shardings(text: str) -> list[Sharding]:
    """One for an array, and one per leaf for a tuple."""
    inside = re.sub(r"/\*[^*]*\*/", "", text.strip()[1:-1]).strip()
    parts = split_list(inside) if inside.startswith("{") else [f"{{{inside}}}"]
    return [_parse(part) for part in parts]


def _parse(text: str) -> Sharding:
    if meshed := parse_mesh(text[1:]):
        mesh, rest = meshed
        dims = re.findall(r"\{[^{}]*\}", rest.partition("[")[2].partition("]")[0])
        axes = tuple(parse_axes(mesh, dim) for dim in dims)
        tiles = tuple(math.prod(axis.size for axis in dim) for dim in axes)
        return Sharding(
            text, tiles, math.prod(mesh.sizes.values()) if mesh.sizes else None, mesh, axes
        )
    if tiled := _TILED.search(text):
        sizes, last = numbers(tiled[1]), _LAST_DIMS.search(text)
        extra = last[1].count(",") + 1 if last else int("last_tile_dim_replicate" in text)
        return Sharding(text, sizes[: len(sizes) - extra], math.prod(sizes))
    return Sharding(text, ())
