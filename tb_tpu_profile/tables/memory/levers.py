"""What would make a program need less memory."""

from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from tb_tpu_profile.meaning.instructions import are_float32
from tb_tpu_profile.model.columns import Mask, to_numpy
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.tables.hlo.modules import earlier
from tb_tpu_profile.tables.memory.buffers import buffers_of
from tb_tpu_profile.tables.memory.donation import undonated
from tb_tpu_profile.tables.memory.plan import memory_spaces

LeverName = Literal["donation", "sharding", "rematerialisation", "padding", "type"]


class MemoryLever(Struct):
    name: LeverName
    bytes: int  # the most that it frees, on its own
    action: str


def counted_buffers(module: HloModule, space: int) -> pa.Table:
    """Those at the peak; without a plan, those that are there throughout."""
    buffers = buffers_of(module, space)
    if memory_spaces(module):
        return buffers.filter(buffers["at_peak"])
    return buffers.filter(_has_role(buffers, "weights", "optimizer", "argument", "output"))


def _has_role(buffers: pa.Table, *roles: str) -> Mask:
    return to_numpy(pc.is_in(buffers["role"], pa.array(roles)))


def levers_of(module: HloModule, space: int = 0) -> list[MemoryLever]:
    """The largest first. They overlap, so they do not add up."""
    buffers = counted_buffers(module, space)
    size = to_numpy(buffers["bytes"]).astype(float)
    is_state = _has_role(buffers, "weights", "optimizer")
    narrowable = _has_role(buffers, "optimizer", "saved", "gradient", "temporary")
    copies = _copies(module, buffers.filter(is_state))
    # Sharding over twice the devices halves whatever is sharded already.
    unshared, halved = (size[is_state] * (1 - 1 / copies)).sum(), size[is_state].sum() / 2
    found: dict[LeverName, tuple[float, str]] = {
        "donation": (
            sum(each.bytes for each in undonated(module)) if len(module) and not space else 0,
            "Donate the arguments that it updates",
        ),
        "sharding": (
            max(unshared, halved),
            "Shard the weights and optimizer state that devices hold copies of"
            if unshared >= halved
            else "Shard the weights and optimizer state over twice as many devices",
        ),
        "rematerialisation": (
            size[_has_role(buffers, "saved")].sum(),
            "Recompute saved activations (`jax.checkpoint`), or use a smaller batch",
        ),
        "padding": (
            to_numpy(buffers["padding_bytes"]).sum(dtype=float),
            "Choose sizes that fill whole tiles",
        ),
        "type": (
            size[narrowable & are_float32(buffers["shape"])].sum() / 2,
            "Keep float32 activations, gradients and optimizer state in bfloat16",
        ),
    }
    levers = (MemoryLever(name, int(freed), action) for name, (freed, action) in found.items())
    least = size.sum() / 100
    return sorted((lever for lever in levers if lever.bytes > least), key=lambda each: -each.bytes)


def _copies(module: HloModule, arguments: pa.Table) -> np.ndarray:
    """How many devices hold the same piece of each; 1 where the module does not say."""
    rows = module.columns.find(arguments["name"]) if len(module) else np.full(len(arguments), -1)
    pieces, found = np.full(len(rows), module.devices), module.at(rows)
    # JAX 0.12 dumps no shardings after compiling, but the dump before has the whole shapes.
    is_unsaid = module.devices > 1 and not all(op.shardings for op in found)
    written = before.arguments if is_unsaid and (before := earlier(module)) else []
    whole = {op.number: op.shape for op in written if len(written) == len(module.arguments)}
    for place, op in zip(np.flatnonzero(rows >= 0), found, strict=True):
        if len(shardings := op.shardings) == 1:
            pieces[place] = shardings[0].pieces
        elif op.opcode == "parameter" and op.number in whole and op.shape.elements:
            pieces[place] = round(whole[op.number].elements / op.shape.elements)
    return np.maximum(module.devices // np.maximum(pieces, 1), 1)
