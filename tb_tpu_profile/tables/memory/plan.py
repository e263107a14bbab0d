"""The compiler's plan for one memory space of a module, replayed as XProf does it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.model.columns import Ints, Mask, make_table, take_or_null
from tb_tpu_profile.model.errors import UnavailableError
from tb_tpu_profile.model.grouping import sum_by
from tb_tpu_profile.model.hlo.assignment import Allocations, Assignment, Trace
from tb_tpu_profile.model.hlo.columns import Columns, at, distinct
from tb_tpu_profile.model.hlo.heap import GROUPS, HEAP_BUFFERS, TEMPORARY, Heap
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.hlo.shapes import joined
from tb_tpu_profile.model.profile import remembered
from tb_tpu_profile.model.units import counted, format_bytes
from tb_tpu_profile.native import _hlo_walks

_LARGEST_PLAUSIBLE_BYTES = 1 << 60
_TEMPORARY = GROUPS.index(TEMPORARY)
_NO_PLAN = (
    "{} has no buffer assignment, so its peak is not known. Compile with"
    " `XLA_FLAGS=--xla_dump_to=DIR` and open DIR."
)


class Replay(NamedTuple):
    """A tenancy is a stretch of events for which one piece of memory is in use."""

    names: pa.Array  # of the instruction, by event
    ignored_events: int
    # By value. -1 is none, and what is never freed ends after the last event.
    value_start: Ints
    value_end: Ints
    tenancy: Ints
    # By tenancy.
    opener: Ints
    owner: Ints  # the value whose memory it is, which differs if the memory was handed on
    start: Ints
    end: Ints
    lifelong: Ints  # the allocations that count throughout
    left_out_bytes: int  # of temporaries that no trace covers

    def totals(self, sizes: Ints) -> Ints:
        """The bytes in use before each event, and after the last. `sizes` is by tenancy."""
        count = len(self.names) + 2
        changes = sum_by(self.start + 1, sizes, count) - sum_by(self.end + 1, sizes, count)
        return np.cumsum(changes[:-1])


def memory_spaces(module: HloModule) -> list[int]:
    """None if it has no plan."""
    if module.assignment is None:
        return sorted(module.heaps)
    return sorted({0, *module.assignment.allocations.space.tolist()})


def groups_of(allocations: Allocations) -> Ints:
    """Into GROUPS."""
    a = allocations
    flags = [a.is_parameter, a.is_output, a.is_thread_local, a.is_constant]
    return np.select(flags, list(range(len(flags))), _TEMPORARY)


def _assignment(module: HloModule) -> Assignment:
    assignment = module.assignment
    if assignment is None:
        raise UnavailableError(_NO_PLAN.format(module.name))
    sizes = np.concatenate([assignment.values.size, assignment.allocations.size])
    if sizes.min() < 0 or sizes.sum(dtype=float) > _LARGEST_PLAUSIBLE_BYTES:
        raise UnavailableError(f"The buffer sizes of {module.name} are impossible.")
    return assignment


def _trace_of(assignment: Assignment, space: int) -> Trace:
    """That of this space's temporaries; failing that, the one with most to say about it."""
    allocations, values, traces = assignment.allocations, assignment.values, assignment.traces
    is_arena = (allocations.space == space) & (groups_of(allocations) == _TEMPORARY)
    for trace in reversed(traces):
        if at(is_arena, at(values.allocation, trace.value[:1], -1), False).any():
            return trace
    counts = [at(values.space == space, trace.value, False).sum() for trace in traces]
    none = np.empty(0, np.int64)
    return (
        traces[np.argmax(counts)]
        if any(counts)
        else Trace(none, none, none, pa.array([], pa.string()))
    )


@remembered
def replay_of(module: HloModule, space: int) -> Replay:
    assignment = _assignment(module)
    allocations, values, trace = (
        assignment.allocations,
        assignment.values,
        _trace_of(assignment, space),
    )
    by_value, by_tenancy, ignored = _hlo_walks.replay(*trace[:3], len(values.id))
    for ends in (by_value[1], by_tenancy[3]):
        ends[ends < 0] = len(trace.kind)
    untraced = np.zeros(len(allocations.size) + 1, bool)
    untraced[values.allocation[values.size > 0]] = True
    untraced[values.allocation[by_tenancy[1]]] = False
    here = untraced[:-1] & (allocations.space == space) & ~allocations.is_thread_local
    kept = here & (assignment.keeps_untraced | (groups_of(allocations) != _TEMPORARY))
    left_out = int(allocations.size[here & ~kept].sum())
    return Replay._make(
        (trace.instruction, ignored, *by_value, *by_tenancy, np.flatnonzero(kept), left_out)
    )


def peak_bytes(module: HloModule, space: int) -> int:
    """Far cheaper than `heap_of`. Both raise UnavailableError, with the reason, without a plan."""
    if space in module.heaps:
        return module.heaps[space].peak_bytes
    assignment, replay = _assignment(module), replay_of(module, space)
    temporaries = replay.totals(assignment.values.size[replay.owner]).max()
    return int(assignment.allocations.size[replay.lifelong].sum() + temporaries)


def needed_bytes(module: HloModule) -> int:
    """What one run takes from the device's main memory: the peak, and the gaps between buffers."""
    if 0 in module.heaps:
        return module.heaps[0].needed_bytes
    allocations = _assignment(module).allocations
    allocated = allocations.size[(allocations.space == 0) & ~allocations.is_thread_local].sum()
    return max(peak_bytes(module, 0), int(allocated))


def peak_padding_bytes(module: HloModule, space: int) -> tuple[int, int]:
    """The padding at the peak, and the peak."""
    if not module.heaps and not module.columns.has_padding:
        return 0, peak_bytes(module, space)
    heap = heap_of(module, space)
    at_peak = heap.buffers.filter(heap.buffers["at_peak"])
    return pc.sum(
        pc.subtract(at_peak["bytes"], at_peak["unpadded_bytes"])
    ).as_py() or 0, heap.peak_bytes


@remembered
def heap_of(module: HloModule, space: int) -> Heap:
    """With a plan, its buffers are the module's values, in their order and of every space."""
    if space in module.heaps:
        return module.heaps[space]
    assignment, replay = _assignment(module), replay_of(module, space)
    allocations, values = assignment.allocations, assignment.values
    base, totals = (
        int(allocations.size[replay.lifelong].sum()),
        replay.totals(values.size[replay.owner]),
    )
    position, last = max(int(totals.argmax()) - 1, 0), len(replay.names) - 1
    covers = (replay.start <= position) & (position < replay.end)

    # The largest value stands for an allocation, and the first for a tenancy.
    order = np.lexsort((-values.size, values.allocation))
    largest = order[np.searchsorted(values.allocation[order], replay.lifelong)]
    sizes, at_peak = values.size.copy(), np.zeros(len(values.id), bool)
    sizes[replay.opener] = values.size[replay.owner]
    sizes[largest] = allocations.size[replay.lifelong]
    at_peak[largest] = at_peak[replay.opener[covers]] = True
    buffers, unpadded = _described(module.columns, assignment, replay, sizes, at_peak)
    unpadded_totals = replay.totals(unpadded[replay.owner])
    own_end = np.where(replay.opener == replay.owner, replay.end, replay.value_end[replay.opener])

    def total(where: Mask) -> int:
        return int(allocations.size[where & (allocations.space == space)].sum())

    kept = ~allocations.is_thread_local
    return Heap(
        peak_bytes=base + int(totals.max()),
        buffers=buffers,
        peak_position=position,
        sizes=base + totals,
        unpadded_peak_bytes=base + int(unpadded_totals[totals.argmax()]),
        unpadded_sizes=base + unpadded_totals,
        instruction_names=replay.names,
        spans=np.stack([values.id[replay.opener], replay.start, own_end.clip(max=last)], 1),
        parameter_bytes=total(kept & allocations.is_parameter),
        output_bytes=total(kept & allocations.is_output),
        non_reusable_bytes=total(~kept | allocations.is_tuple),
        lifelong_bytes=total(kept & (groups_of(allocations) != _TEMPORARY)),
        allocated_bytes=total(kept),
        caveats=[*assignment.caveats, *_caveats(replay)],
    )


def _described(
    hlo: Columns, assignment: Assignment, replay: Replay, sizes: Ints, at_peak: Mask
) -> tuple[pa.Table, Ints]:
    values, elements = assignment.values, assignment.elements
    whole = at(hlo.shape, values.row, -1)
    first, kind = distinct(whole, values.element)
    shapes = [
        hlo.shapes[number].at(elements[element]) if number >= 0 else None
        for number, element in zip(whole[first], values.element[first], strict=True)
    ]
    data = [
        min(s.buffer_bytes, _LARGEST_PLAUSIBLE_BYTES) if s else _LARGEST_PLAUSIBLE_BYTES
        for s in shapes
    ]
    unpadded = np.minimum(np.array(data, np.int64)[kind], values.size)
    known = np.flatnonzero(values.row >= 0)
    place = np.where(values.row >= 0, np.cumsum(values.row >= 0) - 1, -1)
    numbered = pc.binary_join_element_wise("buffer", pa.array(values.id).cast(pa.string()), " ")
    stated = pc.if_else(pc.equal(values.name, ""), numbered, values.name.cast(pa.string()))
    columns = {
        "id": values.id,
        "name": pc.coalesce(take_or_null(hlo.names, values.row).cast(pa.string()), stated),
        "element": pa.array([joined(e) or None for e in elements], pa.string()).take(
            values.element
        ),
        "group": pa.array(GROUPS).take(
            at(groups_of(assignment.allocations), values.allocation, _TEMPORARY)
        ),
        "bytes": sizes,
        # An allocation that is larger than its value is not padded.
        "unpadded_bytes": (unpadded + sizes - values.size).clip(0),
        "at_peak": at_peak,
        "start": take_or_null(pa.array(replay.start), replay.tenancy),
        "end": take_or_null(pa.array(replay.end.clip(max=len(replay.names) - 1)), replay.tenancy),
        "shape": pa.array([s and s.text for s in shapes], pa.large_string()).take(kind),
        "opcode": take_or_null(pa.array(hlo.opcodes), at(hlo.opcode, values.row, -1)),
        "scope": hlo.scopes.take(at(hlo.scope, values.row, 0)),
        "source": take_or_null(hlo.sources(values.row[known]), place),
    }
    return make_table(HEAP_BUFFERS, columns), unpadded


def _caveats(replay: Replay) -> list[str]:
    caveats = []
    if replay.left_out_bytes:
        caveats.append(
            f"The compiler recorded no lifetimes for {format_bytes(replay.left_out_bytes)} of"
            " temporaries, so the peak leaves them out. They count towards the memory allocated."
        )
    if replay.ignored_events:
        caveats.append(
            f"Ignored {counted(replay.ignored_events, 'heap event')} about buffers that are unknown"
            " or already free."
        )
    return caveats
