"""Instructions and modules in XLA's text form."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tb_tpu_profile.model.hlo.attributes import attributes
from tb_tpu_profile.model.hlo.shapes import Shape, listed

if TYPE_CHECKING:
    from tb_tpu_profile.model.hlo.module import Computation, Instruction

_LONGEST_CONSTANT = 10
_PACKED = {"s8": "i1", "u8": "u1", "s16": "<i2", "u16": "<u2", "f16": "<f2", "bf16": "<u2"}
_DIGITS = {"bf16": (4, 4), "f16": (5, 5), "f32": (6, 9), "f64": (15, 17)}


def instruction_text(instruction: "Instruction", operand_shapes: bool = True) -> str:
    if instruction.opcode == "parameter":
        inside = str(instruction.proto.parameter_number)
    elif instruction.opcode == "constant":
        inside = constant_text(instruction.proto.literal, instruction.shape)
    elif operand_shapes:
        inside = listed(f"{each.shape.text} %{each.name}" for each in instruction.operands)
    else:
        inside = listed(f"%{each.name}" for each in instruction.operands)
    opcode, described = instruction.opcode, instruction
    if wrapped := _wrapped(instruction):  # XLA prints "async-start" as "reduce-scatter-start"
        described = wrapped if opcode == "async-start" else instruction
        opcode = opcode.replace("async", wrapped.opcode)
    head = f"%{instruction.name} = {instruction.shape.text} {opcode}({inside})"
    return ", ".join((head, *attributes(instruction, described)))


def _wrapped(instruction: "Instruction") -> "Instruction | None":
    """The op that an asynchronous start or done stands for."""
    if instruction.opcode == "async-done" and instruction.operands:
        instruction = instruction.operands[0]
    if instruction.opcode == "async-start" and instruction.called:
        return instruction.called[0].root
    return None


def computation_heading(computation: "Computation") -> str:
    entry = "ENTRY " if computation is computation.module.entry else ""
    return f"{entry}%{computation.name} {{"


def constant_text(literal: Any, shape: Shape) -> str:
    """The value of a scalar or a short vector; "{...}" for anything else."""
    if shape.is_tuple or len(shape.dims) > 1 or shape.elements > _LONGEST_CONSTANT:
        return "{...}"
    values = list(_values(literal, shape.element_type))
    if len(values) != shape.elements:
        return "{...}"
    return f"{{{', '.join(values)}}}" if shape.dims else values[0]


def _values(literal: Any, element_type: str) -> Iterator[str]:
    values: Any = getattr(literal, f"{element_type}s", ())[: 2 * _LONGEST_CONSTANT]
    if element_type in _PACKED:
        dtype = np.dtype(_PACKED[element_type])
        numbers = np.frombuffer(values, dtype, len(values) // dtype.itemsize)
        if element_type == "bf16":
            numbers = (numbers.astype(np.uint32) << 16).view(np.float32)
        values = numbers.tolist()
    for value in values:
        if element_type in _DIGITS:
            few, many = (f"{value:.{digits}g}" for digits in _DIGITS[element_type])
            narrow = np.float32 if element_type == "f32" else float
            yield few if narrow(few) == value else many
        else:
            yield str(value).lower()
