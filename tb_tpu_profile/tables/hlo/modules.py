"""A run's modules, for analyses that go on without those that are damaged."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tb_tpu_profile.model.errors import ProfileError, StorageError
from tb_tpu_profile.model.hlo.opcodes import MATMULS
from tb_tpu_profile.model.profile import Host, Profile, remembered

if TYPE_CHECKING:
    from tb_tpu_profile.model.hlo.module import HloModule

_MOST_COSTED = 32


def readable_module(owner: Profile | Host, name: str | None) -> "HloModule | None":
    """None for damaged HLO too: its ops keep their times, and the views of HLO give the reason."""
    try:
        return None if name is None else owner.module(name)
    except StorageError:  # to go on would show, and cache, a run that seems to lack its HLO
        raise
    except ProfileError:
        return None


def readable_modules(profile: Profile) -> Iterator["HloModule"]:
    return filter(None, (readable_module(profile, name) for name in profile.module_names))


@remembered
def earlier(module: "HloModule") -> "HloModule | None":
    """Its own dump from before it was compiled."""
    return module.read_earlier()


def is_dump(profile: Profile) -> bool:
    """Whether the run is programs alone, with no clock."""
    return not profile.hosts and bool(profile.module_names)


@remembered
def by_work(profile: Profile) -> list[str]:
    """The readable modules, that with most FLOPs first. Reads them all.

    Size alone misleads: drawing random weights takes more instructions than training them.
    """
    from tb_tpu_profile.tables.hlo.work import matmul_flops

    sizes = {}
    for module in readable_modules(profile):
        may_multiply = not {*MATMULS, "custom-call"}.isdisjoint(module.columns.opcodes)
        sizes[module.name] = may_multiply, len(module)
    names = sorted(sizes, key=sizes.__getitem__, reverse=True)
    costed = (readable_module(profile, name) for name in names[:_MOST_COSTED] if sizes[name][0])
    flops = {module.name: matmul_flops(module).known for module in costed if module}
    return sorted(names, key=lambda name: -flops.get(name, 0))


def compiled_for(module: "HloModule") -> str:
    """Only a TPU's arrays have tiles."""
    from tb_tpu_profile.meaning.instructions import are_for_gpu
    from tb_tpu_profile.model.hlo.shapes import parse_shape

    listed = (text for heap in module.heaps.values() for text in heap.buffers["shape"].to_pylist())
    shapes = [*module.columns.shapes, *filter(None, map(parse_shape, filter(None, listed)))]
    if any(leaf.tiles for shape in shapes for leaf in shape.leaves):
        return "TPU"
    if any(heap.limit_bytes for heap in module.heaps.values()):  # only a TPU's messages state one
        return "TPU"
    return "GPU" if are_for_gpu(module.columns.configs).any() else "CPU"
