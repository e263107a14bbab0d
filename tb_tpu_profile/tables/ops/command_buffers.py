"""Finds the instruction of each kernel that XLA replayed from a command buffer (a CUDA graph).

Such a kernel names only its module. But XLA names its own kernels after a fusion, and runs a
buffer in the order of the schedule, which places the libraries' kernels between them.
"""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tb_tpu_profile.meaning import gpu_kernels
from tb_tpu_profile.model.columns import Floats, Ints, Mask, Rows
from tb_tpu_profile.model.grouping import Groups, places_in

if TYPE_CHECKING:
    from tb_tpu_profile.model.hlo.columns import Columns


def instructions_of(hlo: "Columns", names: pa.Array, kernel: Rows, launch: Ints) -> Ints:
    """The row of each kernel's instruction, or -1 where the schedule does not settle it.

    `kernel` indexes `names`. Kernels are in order of `launch`, which counts from 0, and of start.
    """
    order = np.asarray(hlo.schedule)
    order = order[(hlo.has_opcode(("fusion", "custom-call")) & ~hlo.is_fused)[order]]
    if not len(order):
        return np.full(len(kernel), -1)
    own_names, is_fusion = hlo.names.take(order), hlo.has_opcode("fusion", order)
    named = places_in(gpu_kernels.as_kernel_names(own_names), names.cast(own_names.type))
    named = np.where((named >= 0) & is_fusion[named], named, -1)
    # Equal fusions share the kernel, and so the name, of one of them.
    sort = Groups(gpu_kernels.without_numbers(own_names), hlo.shape[order]).of_row
    twin = named[kernel]
    emits = np.isin(sort, sort[twin[twin >= 0]]) & is_fusion
    emitters, calls = np.flatnonzero(emits), np.flatnonzero(~emits)
    if not len(emitters):
        return np.full(len(kernel), -1)

    # A launch's own kernels vote on where in the schedule it starts. One with twins counts less.
    is_own, launches = twin >= 0, int(launch[-1]) + 1
    before: Ints = np.cumsum(is_own) - is_own
    votes = np.searchsorted(emitters, twin[is_own]) - before[is_own]
    weight = 1 / np.bincount(sort)[sort[twin[is_own]]] ** 2
    slot = before + _elected(launch[is_own], votes, weight, launches)[launch]
    placed = emitters[slot.clip(0, len(emitters) - 1)]
    misfit = is_own & ((slot < 0) | (slot >= len(emitters)) | (sort[placed] != sort[twin]))
    fits = (np.bincount(launch, is_own, launches) > 0) & ~np.bincount(launch, misfit).astype(bool)
    # A twin has the same costs, though another scope.
    found = np.where(is_own & fits[launch], placed, twin)

    # The calls between two of those fusions, in the same computation.
    computation = hlo.computation[order].astype(np.int64)
    home = _elected(launch[is_own], computation[placed[is_own]], weight, launches)
    gap_of_call = np.searchsorted(emitters, calls) * (computation.max() + 1) + computation[calls]
    by_gap = np.argsort(gap_of_call, kind="stable")
    rest = np.flatnonzero(~is_own & fits[launch])
    gap = slot[rest] * (computation.max() + 1) + home[launch[rest]]
    first, end = (np.searchsorted(gap_of_call[by_gap], gap, side) for side in ("left", "right"))
    is_main = gpu_kernels.multiply(names)[kernel[rest]]
    turn = _turns(Groups(launch[rest], gap), is_main, end - first)
    found[rest[turn >= 0]] = calls[by_gap[(first + turn)[turn >= 0]]]
    return np.where(found >= 0, order[found], -1)


def _elected(group: Ints, values: Ints, weight: Floats, count: int) -> Ints:
    pairs, result = Groups(group, values), np.zeros(count, np.int64)
    weakest_first = pairs.first[np.argsort(np.bincount(pairs.of_row, weight), kind="stable")]
    result[group[weakest_first]] = values[weakest_first]
    return result


def _turns(gaps: Groups, is_main: Mask, calls: Ints) -> Ints:
    """Which of its gap's calls launched each kernel, or -1. A call may have helper kernels."""
    gap, start = gaps.of_row, gaps.first[gaps.of_row]
    mains: Ints = np.cumsum(is_main)
    by_main = (mains - mains[start] + is_main[start] - 1).clip(min=0)
    turn = np.where(np.bincount(gap, is_main)[gap] == calls, by_main, -1)
    turn = np.where(gaps.sizes()[gap] == calls, np.arange(len(gap)) - start, turn)
    return np.where(calls <= 1, calls - 1, turn)
