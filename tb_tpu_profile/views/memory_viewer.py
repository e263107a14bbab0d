"""The memory viewer: what the compiler planned for one module, by role and by part of the model."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.model.columns import take_or_null, to_numpy
from tb_tpu_profile.model.errors import UnavailableError, UsageError
from tb_tpu_profile.model.grouping import Groups, column_sum, sum_by, with_columns
from tb_tpu_profile.model.hlo.heap import Heap
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.hlo.shapes import joined, memory_space_name, parse_shape
from tb_tpu_profile.model.profile import Profile
from tb_tpu_profile.tables.hardware import hardware_of
from tb_tpu_profile.tables.memory import summary_roles
from tb_tpu_profile.tables.memory.activity import highest
from tb_tpu_profile.tables.memory.buffers import buffers_of, spaces_in_use
from tb_tpu_profile.tables.memory.fit import capacity_of, fit_of
from tb_tpu_profile.tables.memory.levers import MemoryLever, counted_buffers, levers_of
from tb_tpu_profile.tables.memory.plan import heap_of, memory_spaces, peak_bytes
from tb_tpu_profile.tables.ops import choosing
from tb_tpu_profile.views.modules import ModuleProblem, OfModule
from tb_tpu_profile.views.replies import Reply, Table

TABLE = "buffers"
COLUMNS = {
    "buffers": ["op", "size_bytes", "padding_bytes", "role", "argument", "part", "shape"],
    "parts": ["name", "size_bytes"],
    "levers": ["action", "bytes"],
    **{key: [] for key in ("heap", "groups", "reply")},
}
_MOST_POINTS = 4000
_MOST_BUFFERS = 2000
_NO_PLAN = (
    "This module has no buffer assignment, so its peak is not known. The sums are of its arguments"
    " and results alone; the other arrays are not all live at once. Compile with"
    " `XLA_FLAGS=--xla_dump_to=DIR` and open DIR for the plan."
)
_NOT_COMPILED = "It is not compiled yet, so its sizes are those of all devices together."
unavailable = choosing.without_hlo


class PlannedBuffer(Reply):
    id: int | None
    op: str
    element: str | None
    memory_space: int
    size_bytes: int
    padding_bytes: int
    at_peak: bool | None
    role: str | None
    argument: str | None
    part: str | None
    group: str | None
    shape: str | None
    tiling: str | None
    padded_shape: str | None
    opcode: str | None
    scope: str | None
    source: str | None
    start: int | None  # heap events; null if no trace covers it
    end: int | None


class MemorySpace(Reply):
    id: int
    name: str
    peak_bytes: int | None


class MemorySum(Reply):
    name: str | None
    size_bytes: int
    count: int


class PartSum(MemorySum):
    roles: list[MemorySum]


class HeapCurve(Reply):
    """The size after each heap event. A long program keeps the highest point of each stretch."""

    event_count: int
    positions: list[int]
    size_bytes: list[int]
    unpadded_bytes: list[int] | None
    ops: list[str | None]


class MemoryPlan(OfModule):
    problem: None
    memory_space: int
    memory_spaces: list[MemorySpace]
    peak_bytes: int | None
    peak_position: int | None
    peak_op: str | None
    padding_bytes: int
    allocated_bytes: int | None
    least_bytes: int | None  # without a plan: the arguments and results
    capacity_bytes: int | None
    capacity_of: str | None
    fits: bool | None
    caveats: list[str]
    roles: list[MemorySum]
    parts: list[PartSum]
    groups: list[MemorySum]
    levers: list[MemoryLever]
    heap: HeapCurve | None
    buffer_count: int  # that match `role` and `part`, of which `buffers` are the largest
    buffers: Table[PlannedBuffer]
    op_buffers: Table[PlannedBuffer]


def view(
    profile: Profile,
    *,
    module: str | None = None,
    memory_space: int | None = None,
    op: str | None = None,
    role: str | None = None,
    part: str | None = None,
) -> MemoryPlan | ModuleProblem:
    """`op` adds that instruction's buffers, live at the peak or not. `role` and `part` narrow."""
    name = choosing.choose_module(profile, module)
    try:
        hlo = _module(profile, name)
        planned, spaces = bool(memory_spaces(hlo)), spaces_in_use(hlo)
        space = spaces[0] if memory_space is None else memory_space
        if space not in spaces:
            raise UsageError(f"{name} uses only the memory spaces {joined(spaces, ', ')}.")
        counted = counted_buffers(hlo, space)
    except UnavailableError as error:
        return ModuleProblem(name, choosing.module_choices(profile), str(error))
    heap, fit = heap_of(hlo, space) if planned else None, fit_of(profile, hlo)
    fit, capacity = fit if fit and fit.space == space else None, capacity_of(profile, hlo, space)
    listed = counted if planned else buffers_of(hlo, space)
    for column, wanted in (("role", role), ("part", part)):
        listed = listed.filter(pc.equal(listed[column], wanted)) if wanted else listed
    hardware = hardware_of(profile)
    return MemoryPlan(
        module=name,
        modules=choosing.module_choices(profile),
        problem=None,
        memory_space=space,
        memory_spaces=[
            MemorySpace(
                id, memory_space_name(id, hardware), peak_bytes(hlo, id) if planned else None
            )
            for id in spaces
        ],
        peak_bytes=heap.peak_bytes if heap else None,
        peak_position=heap.peak_position if heap else None,
        peak_op=_names_at(heap, np.array([heap.peak_position]))[0] if heap else None,
        padding_bytes=column_sum(counted, "padding_bytes") or 0,
        # It is under the peak if the temporaries are thread-local.
        allocated_bytes=heap.allocated_bytes
        if heap and heap.allocated_bytes == heap.needed_bytes
        else None,
        least_bytes=None if planned else column_sum(counted, "bytes") or 0,
        capacity_bytes=capacity.bytes if capacity else None,
        capacity_of=capacity.of if capacity else None,
        fits=fit.fits if fit else None,
        caveats=_caveats(hlo, heap),
        roles=_sums(counted, "role"),
        parts=_parts(counted),
        groups=_sums(counted, "group"),
        levers=levers_of(hlo) if fit and not space else [],
        heap=_curve(heap) if heap else None,
        buffer_count=len(listed),
        buffers=_rows(_most_telling(listed)),
        op_buffers=op_buffers(profile, module=name, op=op) if op else [],
    )


def _module(profile: Profile, name: str) -> HloModule:
    module, problem = choosing.load_module(profile, name)
    if module is None or not (len(module) or memory_spaces(module)):
        raise UnavailableError(problem or f"{name} has no instructions.")
    return module


def op_buffers(profile: Profile, *, module: str, op: str) -> Table[PlannedBuffer]:
    """What an instruction defines, in any memory space, the largest first."""
    hlo = _module(profile, choosing.choose_module(profile, module))
    every = pa.concat_tables(buffers_of(hlo, space) for space in spaces_in_use(hlo))
    return _rows(every.filter(pc.equal(every["name"], op)).sort_by([("bytes", "descending")]))


PARTS = {"op": op_buffers}


def _caveats(module: HloModule, heap: Heap | None) -> list[str]:
    if heap is None:
        return [_NO_PLAN, *[_NOT_COMPILED] * (not module.columns.header.is_scheduled)]
    return [*heap.caveats, *[summary_roles.CAVEAT] * (module.assignment is None or not len(module))]


def _sums(buffers: pa.Table, column: str) -> list[MemorySum]:
    groups = Groups(buffers[column])
    sizes = sum_by(groups.of_row, to_numpy(buffers["bytes"]), len(groups)).tolist()
    names = buffers[column].take(groups.first).to_pylist()
    sums = map(MemorySum, names, sizes, groups.sizes().tolist())
    return sorted(sums, key=lambda each: -each.size_bytes)


def _parts(buffers: pa.Table) -> list[PartSum]:
    groups = Groups(buffers["part"], buffers["role"])
    sums = groups.collapse(buffers.select(["part", "role", "bytes"]), {"bytes": "sum"})
    sums = with_columns(sums, count=groups.sizes()).sort_by([("bytes", "descending")])
    parts = {
        each.name: PartSum(each.name, each.size_bytes, each.count, [])
        for each in _sums(buffers, "part")
    }
    for row in sums.to_pylist():
        parts[row["part"]].roles.append(MemorySum(row["role"], row["bytes"], row["count"]))
    return list(parts.values())


def _most_telling(buffers: pa.Table) -> pa.Table:
    """The largest, and those with most padding."""
    padding = to_numpy(buffers["padding_bytes"])
    padded = np.argsort(-padding, kind="stable")[
        : min(_MOST_BUFFERS // 4, np.count_nonzero(padding))
    ]
    return buffers.take(np.union1d(np.arange(min(len(buffers), _MOST_BUFFERS)), padded))


def _rows(buffers: pa.Table) -> pa.Table:
    texts = buffers["shape"].combine_chunks().dictionary_encode()
    shapes = [parse_shape(text) for text in texts.dictionary.to_pylist()]
    tilings = [shape and shape.tiling for shape in shapes]
    rounded = [
        f"[{joined(s.padded_dims)}]" if s and s.padded_dims != s.dims else None for s in shapes
    ]
    table = with_columns(
        buffers,
        op=buffers["name"],
        size_bytes=buffers["bytes"],
        tiling=pa.array(tilings, pa.string()).take(texts.indices),
        padded_shape=pa.array(rounded, pa.string()).take(texts.indices),
    )
    return table.select(PlannedBuffer.__struct_fields__)


def _names_at(heap: Heap, positions: np.ndarray) -> list[str | None]:
    names = heap.instruction_names
    found = take_or_null(names, np.where(positions < len(names), positions, -1))
    return [name or None for name in found.to_pylist()]


def _curve(heap: Heap) -> HeapCurve:
    sizes, unpadded = heap.sizes[1:], heap.unpadded_sizes[1:]
    positions = highest(sizes, _MOST_POINTS)
    return HeapCurve(
        event_count=len(sizes),
        positions=positions.tolist(),
        size_bytes=sizes[positions].tolist(),
        unpadded_bytes=unpadded[positions].tolist() if len(unpadded) else None,
        ops=_names_at(heap, positions),
    )
