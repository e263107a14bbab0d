"""What each instruction of a module does, and how often."""

import numpy as np
from msgspec import Struct

from tb_tpu_profile.meaning.instructions import Kernel, kernel_of
from tb_tpu_profile.model.columns import Floats, Mask
from tb_tpu_profile.model.hlo import opcodes
from tb_tpu_profile.model.hlo.columns import Columns, Numbers, at
from tb_tpu_profile.model.hlo.module import HloModule, Instruction
from tb_tpu_profile.model.profile import remembered
from tb_tpu_profile.tables.hlo.costs import DEEPEST_CALL, costs_of
from tb_tpu_profile.tables.hlo.loops import computation_runs
from tb_tpu_profile.tables.hlo.sizes import Sizes

_MATMUL_KERNELS = set(Kernel) - {Kernel.NO_WORK}


class Work(Struct, frozen=True):
    """By row, for one execution on one device. NaN is unknown."""

    runs: Floats
    # A fusion's include its instructions'. A loop or call has none of its own.
    flops: Floats
    bytes: Floats
    is_matmul: Mask  # or a convolution, or a kernel that stands for one. Never a fusion
    is_claimed: Mask  # a Pallas kernel, whose costs are its author's word
    fused_in: Numbers  # the op whose costs include this row's; -1 if it is an op of its own
    in_branch: Mask  # of a conditional, so that `runs` is the most it can be


@remembered
def work_of(module: HloModule) -> Work:
    hlo, costs = module.columns, costs_of(module, False)
    calls = hlo.with_opcode("custom-call")
    is_matmul, is_claimed = hlo.has_opcode(opcodes.MATMULS), np.zeros(len(hlo), bool)
    kinds = Sizes(module).each(calls, _kernel_flags, 2) if len(calls) else np.empty((0, 2))
    is_matmul[calls], is_claimed[calls] = kinds.T == 1
    only_calls = hlo.has_opcode(opcodes.CONTROL_FLOW | {"async-done"})
    fused_in, in_branch = _surroundings(hlo)
    return Work(
        computation_runs(module)[hlo.computation],
        np.where(only_calls, 0, costs.model_flops),
        np.where(only_calls, 0, costs.bytes),
        is_matmul,
        is_claimed,
        fused_in[hlo.computation],
        in_branch[hlo.computation],
    )


def _kernel_flags(call: Instruction) -> tuple[bool, bool]:
    kind = kernel_of(call.target)
    return kind in _MATMUL_KERNELS, kind is Kernel.PALLAS


def _surroundings(hlo: Columns) -> tuple[Numbers, Mask]:
    """By computation: the outermost op that applies it, and whether it lies in a branch."""
    caller = hlo.callers
    applier, in_branch = np.full(len(caller), -1, np.int32), np.zeros(len(caller), bool)
    for _ in range(DEEPEST_CALL):
        applies = (caller >= 0) & ~hlo.has_opcode(opcodes.CONTROL_FLOW | {"async-done"}, caller)
        applier[applies] = caller[applies]
        in_branch |= hlo.has_opcode("conditional", caller)
        if (caller := at(hlo.callers, at(hlo.computation, caller, -1), -1)).max(initial=-1) < 0:
            break
    return applier, in_branch


class MatmulFlops(Struct, frozen=True):
    """Of one run of a module, on one device."""

    known: float
    claimed: float  # of those, by kernels' authors
    unknown: int  # matmuls whose FLOPs or trip counts are not known

    @property
    def total(self) -> float | None:
        return None if self.unknown else self.known


def matmul_flops(module: HloModule) -> MatmulFlops:
    work = work_of(module)
    flops = (work.flops * work.runs)[work.is_matmul]
    claimed = flops[work.is_claimed[work.is_matmul]]
    return MatmulFlops(
        float(np.nansum(flops)), float(np.nansum(claimed)), int(np.isnan(flops).sum())
    )
