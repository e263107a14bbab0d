"""The `buffers` table: what takes up a module's memory, each array once, in the user's terms."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.model.columns import Ints, Mask, make_table, no_rows, take_or_null, to_numpy
from tb_tpu_profile.model.errors import UnavailableError
from tb_tpu_profile.model.grouping import sum_by, with_columns
from tb_tpu_profile.model.hlo import heap
from tb_tpu_profile.model.hlo.assignment import Assignment
from tb_tpu_profile.model.hlo.columns import at, distinct
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.hlo.shapes import joined
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.model.schemas.memory import BUFFERS, ROLES
from tb_tpu_profile.tables.hlo.flow import flow_of
from tb_tpu_profile.tables.hlo.labels import user_sources
from tb_tpu_profile.tables.hlo.modules import readable_modules
from tb_tpu_profile.tables.hlo.work import work_of
from tb_tpu_profile.tables.memory import summary_roles
from tb_tpu_profile.tables.memory.arguments import arrays_of
from tb_tpu_profile.tables.memory.leaves import arguments_of, results_of
from tb_tpu_profile.tables.memory.plan import heap_of, memory_spaces, replay_of
from tb_tpu_profile.tables.memory.roles import roles_of

_LARGEST = 1 << 60
_TEMPORARY, _OUTPUT, _GRADIENT = map(ROLES.index, ("temporary", "output", "gradient"))
_FIRST_MADE = ROLES.index("saved")  # the roles before it are arguments'


@remembered
def buffers_of(module: HloModule, space: int) -> pa.Table:
    """The largest first. Without a plan, the arrays that the instructions define."""
    if module.assignment and len(module):
        found = _planned(module, module.assignment, space)
    elif memory_spaces(module):
        found = summary_roles.with_roles(heap_of(module, space).buffers)
    else:
        found = _unplanned(module, space)
    padding = pc.subtract(found["bytes"], found["unpadded_bytes"])
    columns = {name: found[name] for name in BUFFERS.names if name in found.column_names}
    table = make_table(
        BUFFERS, {**columns, "module": module.name, "memory_space": space, "padding_bytes": padding}
    )
    return table.sort_by([("bytes", "descending")])


def spaces_in_use(module: HloModule) -> list[int]:
    leaves = (leaf for shape in module.columns.shapes for leaf in shape.leaves)
    return memory_spaces(module) or sorted({0, *(leaf.memory_space for leaf in leaves)})


def stream_buffers(profile: Profile) -> Iterator[pa.Table]:
    for module in readable_modules(profile):
        for space in spaces_in_use(module):
            try:
                yield buffers_of(module, space)
            except UnavailableError:  # the viewer gives the reason
                yield no_rows(BUFFERS)


def _labels(module: HloModule, arrays: Ints, role: Ints) -> dict[str, pa.Array]:
    hlo, roles = module.columns, roles_of(module)
    maker = np.where(role < _FIRST_MADE, -1, at(roles.maker, arrays, -1))
    place = np.where(maker >= 0, np.cumsum(maker >= 0) - 1, -1)
    return {
        "role": pa.array(ROLES).take(role),
        "argument": take_or_null(arguments_of(module).paths, at(roles.argument, arrays, -1)),
        "part": take_or_null(roles.part, arrays),
        "scope": hlo.scopes.take(at(hlo.scope, maker, 0)),
        "source": take_or_null(user_sources(hlo, maker[maker >= 0]), place),
    }


def _arrays(module: HloModule, assignment: Assignment) -> Ints:
    """By value; -1 for a tuple's own table of pointers."""
    hlo, flow, values = module.columns, flow_of(module), assignment.values
    shape = at(hlo.shape, values.row, -1)
    first, kind = distinct(shape, values.element)
    pairs = zip(shape[first], values.element[first], strict=True)
    leaves = [hlo.shapes[s].leaf_at(assignment.elements[e]) if s >= 0 else -1 for s, e in pairs]
    leaf = np.array(leaves, np.int64)[kind]
    return at(flow.array, np.where(leaf < 0, -1, flow.first[values.row] + leaf), -1).astype(
        np.int64
    )


def _first_of_each(groups: Ints, *keys: Ints | Mask) -> Ints:
    """For each row, the row of its group that sorts first by these keys."""
    order = np.lexsort((*reversed(keys), groups))
    return order[np.searchsorted(groups[order], groups)]


def _planned(module: HloModule, assignment: Assignment, space: int) -> pa.Table:
    plan, replay, flow = heap_of(module, space), replay_of(module, space), flow_of(module)
    allocations, values = assignment.allocations, assignment.values
    array = _arrays(module, assignment)
    role = at(roles_of(module).role, array, _TEMPORARY)
    is_parameter, is_output, is_constant, is_local = (
        at(flag, values.allocation, False)
        for flag in (
            allocations.is_parameter,
            allocations.is_output,
            allocations.is_constant,
            allocations.is_thread_local,
        )
    )
    is_taken, is_returned = role < _FIRST_MADE, at(flow.is_returned, array, False)

    # Values take turns in one place. A tenancy is held by the latest at the peak, and an
    # allocation that lasts belongs to its argument or result, whatever else is parked in it.
    is_traced = replay.tenancy >= 0
    is_live = (replay.value_start <= plan.peak_position) & (plan.peak_position < replay.value_end)
    place = np.where(is_traced, replay.tenancy, -2 - values.allocation)
    claims = np.where(is_traced, is_live, 2 * is_taken + is_returned)
    holder = _first_of_each(place, -claims, -replay.value_start, -values.size)
    listed = np.flatnonzero(to_numpy(plan.buffers["at_peak"]))
    held = holder[listed]
    is_plain = ~is_traced[held] & ~is_taken[held]
    role[held[is_plain & is_output[held] & (role[held] != _GRADIENT)]] = _OUTPUT
    role[held[is_plain & is_parameter[held]]] = ROLES.index("argument")
    role[is_constant] = ROLES.index("constant")

    # A carry is several values of one array. A result that reuses an argument is that argument.
    _, same = distinct(place, values.offset, np.where(array < 0, -1 - np.arange(len(array)), array))
    first = _first_of_each(same, replay.value_start, ~is_taken, values.id)
    role[first[held]] = role[held]
    sizes = to_numpy(plan.buffers["bytes"])
    peak_sizes = sum_by(first[held], sizes[listed], len(first))
    at_peak = np.bincount(first[held], minlength=len(first)) > 0
    is_own = (values.space == space) & ~is_local & ~(is_parameter & is_returned & ~is_taken)
    rows = np.flatnonzero(at_peak | (is_own & (first == np.arange(len(first)))))

    table = plan.buffers.take(rows)
    size = np.where(at_peak, peak_sizes, values.size)[rows]
    padding = to_numpy(pc.subtract(table["bytes"], table["unpadded_bytes"]))
    labels = _labels(module, array[rows], role[rows])
    return with_columns(
        table,
        **labels | {name: pc.coalesce(labels[name], table[name]) for name in ("scope", "source")},
        bytes=size,
        unpadded_bytes=(size - padding).clip(0),
        at_peak=at_peak[rows],
        group=pc.if_else((at_peak & ~is_traced)[rows], table["group"], heap.TEMPORARY),
    )


def _unplanned(module: HloModule, space: int) -> pa.Table:
    hlo, flow, roles, results = (
        module.columns,
        flow_of(module),
        roles_of(module),
        results_of(module),
    )
    is_listed = flow.origin >= 0
    reused = arrays_of(flow, results)[results.is_aliased]
    is_listed[reused] &= roles.argument[reused] >= 0
    arrays = np.flatnonzero(is_listed)
    rows = flow.rows_of(flow.origin[arrays])
    leaf = flow.origin[arrays] - flow.first[rows]
    first, kind = distinct(hlo.shape[rows], leaf)
    wholes = [hlo.shapes[number] for number in hlo.shape[rows[first]]]
    shapes = [whole.leaves[each] for whole, each in zip(wholes, leaf[first], strict=True)]
    elements = [
        joined(whole.leaf_indices[i]) or None for whole, i in zip(wholes, leaf[first], strict=True)
    ]
    sizes = [(min(s.padded_bytes, _LARGEST), min(s.unpadded_bytes, _LARGEST)) for s in shapes]
    padded, unpadded = np.array(sizes, np.int64).reshape(-1, 2)[kind].T
    table = pa.table(
        {
            "id": arrays,
            "name": hlo.names.take(rows),
            "element": pa.array(elements, pa.string()).take(kind),
            "bytes": padded,
            "unpadded_bytes": unpadded,
            "shape": pa.array([shape.text for shape in shapes], pa.large_string()).take(kind),
            "opcode": pa.array(hlo.opcodes).take(hlo.opcode[rows]),
            **_labels(module, arrays, roles.role[arrays]),
        }
    )
    is_here = np.array([shape.memory_space == space for shape in shapes], bool)[kind]
    return table.filter(is_here & (padded > 0) & (work_of(module).fused_in[rows] < 0))
