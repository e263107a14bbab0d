"""The matmul FLOPs of one step: from the compiled programs, or else as the ops record them."""

from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct, field

from tb_tpu_profile.meaning import dtypes, op_classes, scopes, spmd
from tb_tpu_profile.meaning.instructions import kernel_of
from tb_tpu_profile.meaning.work import Activity
from tb_tpu_profile.model.columns import Floats, Ints, Mask, make_table, no_rows, to_numpy
from tb_tpu_profile.model.grouping import distinct_values, floats, ratio
from tb_tpu_profile.model.hlo.opcodes import COLLECTIVES, MATMULS
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.tables.budget.devices import cores_per_device, given_devices, job_devices
from tb_tpu_profile.tables.budget.usual_ops import OpsPerStep, ops_per_step
from tb_tpu_profile.tables.hardware import hardware_of
from tb_tpu_profile.tables.hlo.modules import readable_module
from tb_tpu_profile.tables.ops.peaks import peaks
from tb_tpu_profile.tables.ops.tables import checked_ops

if TYPE_CHECKING:
    from tb_tpu_profile.model.hlo.module import HloModule
    from tb_tpu_profile.tables.budget.matmuls import Matmuls

# One row per matmul, or per op that records its cost.
PRODUCTS = pa.schema(
    [
        ("op", pa.int64()),  # the row of `timed_ops`, or of the module; -1 if the trace has none
        ("flops", pa.float64()),  # that a mean device executes in a step; null if unknown
        ("copies", pa.float64()),  # how many devices compute the same
        ("speedup", pa.float64()),  # its type's peak over the 16-bit one
        ("is_recomputed", pa.bool_()),
        ("is_claimed", pa.bool_()),
        ("is_recorded", pa.bool_()),
    ]
)
Basis = Literal["program", "recorded", "given", "logged"]

# A TPU also records its ops' costs, so a job of many programs need not have them all read.
_MOST_TPU_MODULES = 8
_OPS_ASKED = 256
_MOST_NAMED = 5


class StepFlops(Struct, frozen=True, dict=True):
    """The arrays are by row of `products`, for a mean device, with 0 for unknown."""

    products: pa.Table
    devices: int
    uncounted: Mask  # by row of `timed_ops`: ops that may multiply, by an unknown amount
    unknown_count: int  # of matmuls and kernels
    caveats: list[str] = field(default_factory=list)

    @cached_property
    def executed(self) -> Floats:
        return np.nan_to_num(floats(self.products, "flops"))

    @cached_property
    def distinct(self) -> Floats:
        return self.executed / floats(self.products, "copies")

    @cached_property
    def useful(self) -> Floats:
        return self.distinct * ~to_numpy(self.products["is_recomputed"])

    def total(self, flops: Floats, only: str | None = None) -> float:
        """Over all devices."""
        chosen = flops[to_numpy(self.products[only])] if only else flops
        return float(chosen.sum()) * self.devices

    def as_16_bit(self, flops: Floats) -> Floats:
        return flops / floats(self.products, "speedup")

    def by_op(self, values: Floats) -> Floats:
        op = to_numpy(self.products["op"])
        return np.bincount(op[op >= 0], values[op >= 0], len(self.uncounted)).astype(float)

    @property
    def basis(self) -> Basis:
        recorded = self.total(self.executed, "is_recorded")
        return "recorded" if 2 * recorded > self.total(self.executed) else "program"


_NO_SHARDINGS = (
    "This file does not say how the arguments are sharded, so work that several devices repeat"
    " counts once for each."
)


def _products(
    profile: Profile, module: "HloModule", found: "Matmuls", op: Ints, flops: Floats
) -> pa.Table:
    from tb_tpu_profile.tables.hlo import labels

    known = peaks(profile).speedups or {}
    speedup = np.ones(len(op))
    if known:
        family = dtypes.families(labels.dtypes(module, found.rows))
        place = to_numpy(pc.index_in(family, pa.array(list(known))), unknown=-1)
        speedup = np.array([*known.values(), 1.0])[place]
    columns = {
        "op": op,
        "flops": pa.array(flops, mask=~np.isfinite(flops)),
        "copies": 1.0 if found.copies is None else found.copies.astype(float),
        "speedup": speedup,
        "is_recomputed": found.is_recomputed,
        "is_claimed": found.is_claimed,
        "is_recorded": False,
    }
    return make_table(PRODUCTS, columns)


def planned_flops(profile: Profile, module: "HloModule") -> StepFlops | str:
    """Of one run of a module, or else why they cannot be counted."""
    from tb_tpu_profile.tables.budget import matmuls

    if not len(module):
        return f"`{module.name}` is known only by its memory, and has no instructions."
    found, targets = matmuls.matmuls_of(module), matmuls.custom_targets(module)
    if np.isnan(found.runs).any():
        return "A loop with matmuls has a bound that is only known at run time. A trace shows it."
    flops, devices, caveats = found.flops * found.runs, module.devices, []
    if not module.columns.header.is_scheduled and not _is_partitioned(module, targets):
        if spmd.is_partly_per_device(targets):
            return (
                "This program is not compiled yet, and has shapes both of all devices and, in a"
                " `shard_map`, of one. Save `compiled.as_text()`, or a dump."
            )
        devices = max(matmuls.devices_before_compiling(module), given_devices(profile))
        flops, found = flops / devices, found._replace(copies=None)
        caveats.append("The program is not compiled yet. The compiler may drop or add work.")
    elif found.copies is None:
        caveats.append(_NO_SHARDINGS)
    if found.in_branch.any():
        caveats.append("Each branch of a conditional counts as if it were always taken.")
    if opaque := sorted({target for target in targets if kernel_of(target) is None}):
        named = ", ".join(f"`{target}`" for target in opaque[:_MOST_NAMED])
        caveats.append(f"Any matmuls inside custom calls are not counted: {named}.")
    products = _products(profile, module, found, found.rows, flops)
    unknown = int(np.isnan(flops).sum())
    return StepFlops(products, devices, np.zeros(len(module), bool), unknown, caveats)


def _is_partitioned(module: "HloModule", targets: list[str]) -> bool:
    """As is a dump of one of the compiler's later passes."""
    has_collectives = not COLLECTIVES.isdisjoint(module.columns.opcodes)
    return has_collectives and not spmd.is_partly_per_device(targets)


def _traced_products(
    profile: Profile,
    module: "HloModule",
    members: Ints,
    ops: pa.Table,
    step: OpsPerStep,
    expects_matmuls: bool,
) -> tuple[pa.Table, bool] | None:
    """`members` are its ops that ran. None if they are not those of this HLO.

    A trace may lack some ops, as in a GPU's command buffers, so the program says what one run of it
    does. The trace says how often it ran, and decides where the program cannot.
    """
    has_matmuls = not {*MATMULS, "custom-call"}.isdisjoint(module.columns.opcodes)
    if expects_matmuls and not has_matmuls:
        return None
    row = module.columns.find(ops["name"].take(members))
    if 2 * step.ps[members[row >= 0]].sum() < step.ps[members].sum() or row.max() < 0:
        return None
    if not has_matmuls:
        return no_rows(PRODUCTS), True
    from tb_tpu_profile.tables.budget.matmuls import matmuls_of
    from tb_tpu_profile.tables.hlo.work import work_of

    work, found = work_of(module), matmuls_of(module)
    members, row = members[row >= 0], row[row >= 0]
    steady = np.flatnonzero((work.runs[row] > 0) & ~work.in_branch[row])[:_OPS_ASKED]
    ratios = step.runs[members[steady]] / work.runs[row[steady]]
    executions = found.runs * (np.median(ratios) if len(ratios) else np.nan)

    op_of_row = np.full(len(module), -1)
    op_of_row[row] = members
    op = op_of_row[found.op_rows]
    seen = np.where(op >= 0, step.runs[op], np.where(found.in_branch, 0, np.nan))
    flops = found.flops * np.where(np.isnan(executions) | found.in_branch, seen, executions)
    refuted = to_numpy(pc.is_in(ops["impossible"].take(op.clip(0)), pa.array(["flops", "both"])))
    flops[found.is_claimed & refuted & (op >= 0)] = np.nan
    return _products(profile, module, found, op, flops), found.copies is not None


def _recorded_products(profile: Profile, ops: pa.Table, rows: Ints, step: OpsPerStep) -> pa.Table:
    wanted = ["scope", "name", "model_flops", "runs", "speedup", "costs_claimed"]
    own = ops.select(wanted).take(rows)
    flops = ratio(floats(own, "model_flops"), floats(own, "runs")) * step.runs[rows]
    columns = {
        "op": rows,
        "flops": pa.array(flops * cores_per_device(profile), mask=np.isnan(flops)),
        "copies": 1.0,
        "speedup": np.nan_to_num(floats(own, "speedup"), nan=1),
        "is_recomputed": scopes.are_recomputed(own["scope"], own["name"]),
        "is_claimed": to_numpy(own["costs_claimed"], unknown=False),
        "is_recorded": True,
    }
    return make_table(PRODUCTS, columns)


@remembered
def traced_flops(profile: Profile) -> StepFlops | str:
    """Of a usual step, or else why they cannot be counted."""
    if (step := ops_per_step(profile)) is None:
        return "The run has no trace of compiled ops in its steps."
    ops, records_costs = checked_ops(profile).ops, hardware_of(profile) == "TPU"
    ran = step.runs > 0
    is_kernel = op_classes.are_custom_calls(ops["category"])
    is_kernel &= to_numpy(ops["activity"]) == Activity.COMPUTE
    multiplies = to_numpy(ops["is_matmul"]) | to_numpy(ops["costs_claimed"], unknown=False)

    modules, of_op = distinct_values(ops["module"])
    of_op %= len(modules) + 1
    weight = np.bincount(of_op, step.ps + ran, len(modules) + 1)[:-1]
    weight *= to_numpy(pc.is_in(modules, pa.array(profile.module_names, pa.string())))
    chosen = np.argsort(-weight, kind="stable")[: np.count_nonzero(weight)]
    tables, counted, knows_shardings = [], np.zeros(len(ops), bool), True
    for number in chosen[: _MOST_TPU_MODULES if records_costs else None].tolist():
        members = np.flatnonzero(ran & (of_op == number))
        module = readable_module(profile, modules[number].as_py())
        # Where the ops record matmuls that the HLO lacks, it is not their whole program.
        expected = records_costs and bool(multiplies[members].any())
        found = module and _traced_products(profile, module, members, ops, step, expected)
        if found and (len(found[0]) or not expected):
            tables.append(found[0])
            counted[members] = True
            knows_shardings &= found[1]
    rest = ran & ~counted
    if records_costs and ops["model_flops"].null_count < len(ops):
        tables.append(_recorded_products(profile, ops, np.flatnonzero(rest & multiplies), step))
        rest[:] = False
    if not tables:
        return "The run has no HLO, and its ops record no FLOPs."

    products = pa.concat_tables(tables)
    op, known = to_numpy(products["op"]), to_numpy(products["flops"].is_valid())
    uncounted = rest | (ran & is_kernel & to_numpy(ops["model_flops"].is_null()))
    uncounted[op[known & (op >= 0)]] = False
    uncounted[op[~known & (op >= 0)]] = True
    unknown = int(uncounted.sum() + (~known & (op < 0)).sum())
    caveats = [] if knows_shardings else [_NO_SHARDINGS]
    return StepFlops(products, job_devices(profile), uncounted, unknown, caveats)
