"""How often loops go round, and so how often each computation runs."""

import contextlib
import math

import numpy as np
from msgspec import Struct

from tb_tpu_profile.model.columns import Floats
from tb_tpu_profile.model.hlo.columns import ShapeIndex, sums
from tb_tpu_profile.model.hlo.module import HloModule, Instruction
from tb_tpu_profile.model.patterns import regex
from tb_tpu_profile.model.profile import remembered
from tb_tpu_profile.tables.hlo.costs import DEEPEST_CALL
from tb_tpu_profile.tables.hlo.sizes import MALFORMED

_RECORDED = regex(rb'"known_trip_count"\s*:\s*\{\s*(?:"n"\s*:\s*"?(\d{1,19})"?\s*)?\}')
_SAME_VALUE = {"bitcast", "convert", "copy", "opt-barrier", "reshape"}
_MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "NE": "NE"}
_MOST_STEPS = 500


@remembered
def computation_runs(module: HloModule) -> Floats:
    """In one run of the module; NaN is unknown. Each branch counts as if it were always taken."""
    hlo = module.columns
    caller, callee = hlo.callees.owners, hlo.callees.values
    times = np.ones(len(caller))
    for loop in module.at(hlo.with_opcode("while")):
        trips, edges = trip_count(loop), slice(*hlo.callees.bounds[loop.row : loop.row + 2])
        # The condition is asked once more, to say no.
        times[edges] = math.nan if trips is None else trips + np.arange(len(times[edges]))
    real = (callee >= 0) & ~hlo.has_opcode({"async-done", "async-update"}, caller)
    homes, callee, times = hlo.computation[caller[real]], callee[real], times[real]
    runs = entry = (np.arange(len(hlo.roots)) == hlo.entry).astype(float)
    with np.errstate(all="ignore"):
        for _ in range(DEEPEST_CALL):
            before, runs = runs, entry + sums(callee, runs[homes] * times, len(entry))
            if np.array_equal(before, runs, equal_nan=True):
                return runs
    return np.where(entry, 1, math.nan)


def trip_count(loop: Instruction) -> int | None:
    """As the compiler recorded it, or else of a counter that moves by a constant to a constant."""
    if recorded := _RECORDED.search(loop.backend_config):
        return int(recorded[1] or 0)
    with contextlib.suppress(*MALFORMED):
        return _Tracer(loop).trips()
    return None


class _Value(Struct, frozen=True):
    """A constant, plus the element of the loop's state at `element`, if there is one."""

    element: ShapeIndex | None
    constant: int


class _Tracer:
    """Follows integers back to where they come from. Raises ValueError where it cannot.

    `calls` are the fusions and calls that were entered on the way, innermost last.
    """

    def __init__(self, loop: Instruction) -> None:
        self._loop = loop
        self._steps = 0

    def trips(self) -> int | None:
        body, condition = self._loop.called
        test, _, calls = self._origin(condition.root, (), ())
        if test.opcode != "compare":
            return None
        direction = test.attributes["direction"]
        counter, bound = (self._value(operand, (), calls) for operand in test.operands)
        if counter.element is None:
            counter, bound, direction = bound, counter, _MIRRORED[direction]
        if counter.element is None or bound.element is not None:
            return None
        first = self._value(self._loop.operands[0], counter.element, ())
        step = self._value(body.root, counter.element, ())
        if first.element is not None or step.element != counter.element:
            return None
        distance, stride = bound.constant - first.constant - counter.constant, step.constant
        if direction == "NE":
            return distance // stride if distance % stride == 0 and distance * stride >= 0 else None
        if direction in ("GT", "GE"):
            distance, stride = -distance, -stride
        distance += direction in ("LE", "GE")
        if direction not in _MIRRORED or stride <= 0 < distance:
            return None
        return -(-distance // stride) if distance > 0 else 0

    def _value(
        self, op: Instruction | None, index: ShapeIndex, calls: tuple[Instruction, ...]
    ) -> _Value:
        op, index, calls = self._origin(op, index, calls)
        if op.opcode == "constant":
            return _Value(None, int(op.attributes["literal"].strip("{}")))
        if op.opcode in ("add", "subtract"):
            left, right = (self._value(operand, (), calls) for operand in op.operands)
            sign = 1 if op.opcode == "add" else -1
            if right.element is None or (left.element is None and sign == 1):
                variable = left.element if right.element is None else right.element
                return _Value(variable, left.constant + sign * right.constant)
        if op.opcode == "parameter" and op.computation.caller == self._loop:
            return _Value(index, 0)
        raise ValueError("not a counter")

    def _origin(
        self, op: Instruction | None, index: ShapeIndex, calls: tuple[Instruction, ...]
    ) -> tuple[Instruction, ShapeIndex, tuple[Instruction, ...]]:
        """Past whatever only hands a value on."""
        while op is not None and self._steps < _MOST_STEPS:
            self._steps += 1
            opcode, caller = op.opcode, op.computation.caller
            if opcode in _SAME_VALUE:
                op = op.operands[0]
            elif opcode == "copy-done":
                op = op.operands[0].operands[0]
            elif opcode == "get-tuple-element":
                op, index = op.operands[0], (op.number, *index)
            elif opcode == "tuple":
                op, index = op.operands[index[0]], index[1:]
            elif opcode in ("fusion", "call"):
                calls = (*calls, op)
                op = op.called[0].root
            elif opcode == "while" and self._never_changes(op, index):
                op = op.operands[0]
            elif opcode == "parameter" and calls:
                op, calls = calls[-1].operands[op.number], calls[:-1]
            elif opcode == "parameter" and caller and self._never_changes(caller, index):
                op = caller.operands[0]
            else:
                return op, index, calls
        raise ValueError("too far")

    def _never_changes(self, loop: Instruction, index: ShapeIndex) -> bool:
        """Whether the body returns this element of its state as it came."""
        op, place = loop.called[0].root if loop.opcode == "while" else None, index
        while op is not None and self._steps < _MOST_STEPS:
            self._steps += 1
            if op.opcode == "tuple" and place:
                op, place = op.operands[place[0]], place[1:]
            elif op.opcode == "get-tuple-element":
                op, place = op.operands[0], (op.number, *place)
            elif op.opcode == "copy" or self._never_changes(op, place):
                op = op.operands[0]
            else:
                return op.opcode == "parameter" and place == index
        return False
