"""What each array of a program is for, and which part of the model it belongs to."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from tb_tpu_profile.meaning import arguments as names
from tb_tpu_profile.meaning import scopes
from tb_tpu_profile.model.columns import Ints, Mask, take_or_null, to_numpy
from tb_tpu_profile.model.hlo.columns import at
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.hlo.opcodes import MOVES
from tb_tpu_profile.model.profile import remembered
from tb_tpu_profile.model.schemas.memory import ROLES
from tb_tpu_profile.tables.hlo.flow import Flow, flow_of
from tb_tpu_profile.tables.hlo.labels import phase_numbers, scope_parts
from tb_tpu_profile.tables.hlo.work import work_of
from tb_tpu_profile.tables.memory.arguments import arrays_of, state_of, weights_served
from tb_tpu_profile.tables.memory.leaves import arguments_of

_FORWARD, _BACKWARD, _RECOMPUTE, _OPTIMIZER, _OTHER = range(len(scopes.PHASES))
_LONGEST_CHAIN = 32


class Roles(Struct, frozen=True):
    """By array."""

    role: Ints  # into ROLES
    argument: Ints  # its place among the arguments, or -1
    maker: Ints  # the row of the nearest named op that made its data, or -1
    part: pa.Array


@remembered
def roles_of(module: HloModule) -> Roles:
    hlo, flow, fused_in = module.columns, flow_of(module), work_of(module).fused_in
    argument = np.full(len(flow.writer), -1)
    found = arrays_of(flow, arguments_of(module).leaves)
    argument[found] = np.arange(len(found))
    is_weight, is_optimizer = (at(each, argument, False) for each in state_of(module))
    # An instruction without a name goes by its fusion's. A copy of an argument has the argument's.
    is_named = (hlo.scope > 0) & ~np.isin(hlo.scope, hlo.scope[arguments_of(module).leaves.row])
    namer = np.where(
        is_named, np.arange(len(hlo)), np.where(at(is_named, fused_in, False), fused_in, -1)
    )
    own = at(namer, flow.writer, -1)
    maker = own[flow.traced_to(own >= 0)]
    phase = at(phase_numbers(module), maker, _OTHER)
    first_source = flow.traced_to(np.zeros(len(argument), bool))
    read_late, is_applied = _readers(module, flow, namer)

    is_made_late = (phase == _BACKWARD) | _accumulates(module, flow, phase)
    cases = {
        "optimizer": is_optimizer,
        "weights": is_weight,
        "argument": argument >= 0,
        "constant": hlo.has_opcode("constant", flow.writer),
        "gradient": is_made_late & (is_applied | flow.is_returned),
        "output": flow.is_returned,
        # A cast or a gathered copy of a weight is no activation.
        "saved": (phase == _FORWARD) & read_late & ~is_weight[first_source],
    }
    role = np.select([*cases.values()], [*map(ROLES.index, cases)], ROLES.index("temporary"))
    state = np.where(is_weight | is_optimizer, argument, -1)[first_source]
    return Roles(role, argument, maker, _parts(module, flow, namer, state))


def _marked(flow: Flow, reads: Mask) -> Mask:
    return np.bincount(flow.read[reads], minlength=len(flow.writer)) > 0


def _handed_back(flow: Flow, marked: Mask, passes: Mask) -> Mask:
    """Also marks the sources of marked arrays, as far back as those `passes`."""
    moved = np.flatnonzero(passes & (flow.source >= 0))
    for _ in range(_LONGEST_CHAIN):
        sources = flow.source[moved[marked[moved]]]
        if marked[sources].all():
            break
        marked[sources] = True
    return marked


def _readers(module: HloModule, flow: Flow, namer: Ints) -> tuple[Mask, Mask]:
    """Which arrays the backward pass reads, and which the update does."""
    hlo, phases = module.columns, phase_numbers(module)
    own = at(phases, namer[flow.reader], -1)
    outer = at(phases, work_of(module).fused_in[flow.reader], -1)
    is_late = np.isin(own, (_BACKWARD, _RECOMPUTE)) | np.isin(outer, (_BACKWARD, _RECOMPUTE))
    is_copy = hlo.has_opcode({"copy", "copy-start"}, flow.writer)
    applies = np.isin(own, (_OPTIMIZER, _OTHER)) & ~hlo.has_opcode(MOVES, flow.reader)
    return (
        _handed_back(flow, _marked(flow, is_late), is_copy),
        _handed_back(flow, _marked(flow, applies), np.ones(len(is_copy), bool)),
    )


def _accumulates(module: HloModule, flow: Flow, phase: Ints) -> Mask:
    """The sums of gradients over microbatches, which the user's own loop makes."""
    hlo = module.columns
    adds = flow.reader[hlo.has_opcode("add", flow.reader) & (phase[flow.read] == _BACKWARD)]
    return flow.is_carried & (phase == _OTHER) & np.isin(flow.writer, adds)


def _parts(module: HloModule, flow: Flow, namer: Ints, state: Ints) -> pa.Array:
    """The first that is known: of the weight that it is or copies, of the op that made it, of a
    reader, or of a weight that either works on. `state` is that weight, among the arguments.
    Optimizer state without a path goes by the weight that it serves.
    """
    hlo, by_scope = module.columns, scope_parts(module)
    paths = arguments_of(module).paths
    is_telling = scopes.names_a_part(hlo.scopes) & to_numpy(by_scope.is_valid())
    scope = at(hlo.scope, namer, 0)
    phases = phase_numbers(module)
    is_update = (phases >= _OPTIMIZER) & (phases == _BACKWARD).any()  # which is no part of a model
    by_name = np.where(is_telling[scope] & ~is_update, scope, -1)
    named = by_scope.take(np.unique(by_name[by_name >= 0]))
    parts = pa.concat_arrays([by_scope, aligned(weight_parts(paths), named)])
    of_state = np.where(at(to_numpy(paths.is_valid()), state, False), len(by_scope) + state, -1)

    op = np.where(work_of(module).fused_in < 0, np.arange(len(hlo)), work_of(module).fused_in)
    by_weight = np.full(len(hlo), -1)
    reads = np.flatnonzero(of_state[flow.read] >= 0)
    by_weight[op[flow.reader[reads]]] = of_state[flow.read[reads]]

    part = of_state
    for by_row in (by_name, by_weight[op]):
        made = at(by_row, flow.writer, -1)
        part = np.where(part < 0, made[flow.traced_to(made >= 0)], part)
        reads = np.flatnonzero((by_row[flow.reader] >= 0) & (part[flow.read] < 0))[::-1]
        part[flow.read[reads]] = by_row[flow.reader[reads]]
        for _ in range(_LONGEST_CHAIN):  # a gradient is moved about before the update reads it
            moved = np.flatnonzero((part >= 0) & (flow.source >= 0) & (part[flow.source] < 0))
            if not len(moved):
                break
            part[flow.source[moved]] = part[moved]
    taken = arrays_of(flow, arguments_of(module).leaves)
    if (unnamed := np.flatnonzero(state_of(module)[1] & (part[taken] < 0))).size:
        part[taken[unnamed]] = at(part[taken], weights_served(module)[unnamed], -1)
    outermost = at(scope, flow.writer, 0)
    return take_or_null(parts, np.where(part < 0, outermost[flow.traced_to(outermost > 0)], part))


def weight_parts(paths: pa.Array) -> pa.Array:
    return scopes.weight_parts(names.weight_paths(paths))


def aligned(parts: pa.Array, scoped: pa.Array) -> pa.Array:
    """A weight's path lacks the name of the outermost module, with which scopes start."""
    pieces = pc.split_pattern(pc.unique(scoped).drop_null(), "/")
    pieces = pieces.filter(pc.greater(pc.list_value_length(pieces), 1))
    outermost = pc.index_in(
        pc.list_element(pc.split_pattern(parts, "/"), 0), pc.list_element(pieces, 1)
    )
    longer = pc.binary_join_element_wise(pc.list_element(pieces, 0).take(outermost), parts, "/")
    return pc.if_else(pc.is_in(parts, scoped), parts, pc.coalesce(longer, parts))
