"""The matmuls and convolutions of one compiled program."""

from typing import NamedTuple

import numpy as np

from tb_tpu_profile.meaning import scopes, spmd
from tb_tpu_profile.model.columns import Floats, Ints, Mask
from tb_tpu_profile.model.hlo.columns import distinct
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.profile import remembered
from tb_tpu_profile.tables.budget.duplicates import copies
from tb_tpu_profile.tables.hlo.work import work_of


class Matmuls(NamedTuple):
    """NaN is unknown."""

    rows: Ints
    op_rows: Ints  # of the op that a trace shows: the fusion around it, or itself
    flops: Floats  # of one execution on one device
    runs: Floats  # in one run of the program
    in_branch: Mask
    is_claimed: Mask
    is_recomputed: Mask
    copies: Ints | None  # how many devices compute the same; None if the file cannot tell


@remembered
def matmuls_of(module: HloModule) -> Matmuls:
    hlo, work = module.columns, work_of(module)
    rows = np.flatnonzero(work.is_matmul & (work.runs != 0))
    op_rows = np.where(work.fused_in[rows] < 0, rows, work.fused_in[rows])
    scope = hlo.scopes.take(np.where(hlo.scope[rows] > 0, hlo.scope[rows], hlo.scope[op_rows]))
    return Matmuls(
        rows,
        op_rows,
        work.flops[rows],
        work.runs[rows],
        work.in_branch[rows],
        work.is_claimed[rows],
        scopes.are_recomputed(scope, hlo.names.take(op_rows)),
        copies(module, rows) if len(rows) else np.ones(0, np.int64),
    )


def custom_targets(module: HloModule) -> list[str]:
    calls = module.columns.with_opcode("custom-call")
    return [op.target for op in module.at(calls[distinct(module.columns.attributes[calls])[0]])]


def devices_before_compiling(module: HloModule) -> int:
    return max(module.devices, spmd.devices_in_mesh(module.columns.header.frontend_attributes))
