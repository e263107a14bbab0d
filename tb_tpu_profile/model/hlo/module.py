"""An HLO module, and views of single rows for code that looks at a few instructions.

Whatever touches every instruction works on `HloModule.columns` instead.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from tb_tpu_profile.model.hlo import groups, opcodes, printing
from tb_tpu_profile.model.hlo.assignment import Assignment
from tb_tpu_profile.model.hlo.attributes import Attributes, text_map
from tb_tpu_profile.model.hlo.columns import Columns, distinct
from tb_tpu_profile.model.hlo.heap import Heap
from tb_tpu_profile.model.hlo.shapes import UNKNOWN_SHAPE, Shape
from tb_tpu_profile.model.hlo.shardings import Sharding, parse_shardings
from tb_tpu_profile.model.hlo.stacks import Frame
from tb_tpu_profile.model.memo import Memo
from tb_tpu_profile.native._hlo import unquote

_PRINTED_TOGETHER = 256
_GROWTH = 4  # costs, data flow and the memory plan grow beside the columns


class Instruction(Struct, frozen=True):
    module: "HloModule"
    row: int

    def __repr__(self) -> str:
        return f"<{self.opcode} %{self.name}>"

    @property
    def _columns(self) -> Columns:
        return self.module.columns

    @property
    def name(self) -> str:
        return self._columns.names[self.row].as_py()

    @property
    def opcode(self) -> str:
        return self._columns.opcodes[self._columns.opcode[self.row]]

    @property
    def shape(self) -> Shape:
        return self._columns.shapes[self._columns.shape[self.row]]

    @property
    def number(self) -> int:
        """A parameter's number, a tuple index or a channel id."""
        return int(self._columns.number[self.row])

    @property
    def attributes(self) -> Attributes:
        return self._columns.attributes_of(self.row)

    @property
    def computation(self) -> "Computation":
        return Computation(self.module, int(self._columns.computation[self.row]))

    @property
    def operands(self) -> list["Instruction"]:
        """Without any that a damaged module has lost."""
        return self.module.at(self._columns.operands.of(self.row))

    @property
    def operand_shapes(self) -> list[Shape]:
        hlo = self._columns
        rows = hlo.operands.of(self.row)
        return [hlo.shapes[hlo.shape[row]] if row >= 0 else UNKNOWN_SHAPE for row in rows]

    @property
    def users(self) -> list["Instruction"]:
        return self.module.at(list(dict.fromkeys(self._columns.users.of(self.row))))

    @property
    def called(self) -> list["Computation"]:
        """For a while loop, the body and then the condition."""
        return [Computation(self.module, i) for i in self._columns.callees.of(self.row) if i >= 0]

    @property
    def fused(self) -> list["Instruction"]:
        """A fusion's instructions, parameters included; empty for any other op."""
        return self.called[0].instructions if self.opcode == "fusion" and self.called else []

    @property
    def category(self) -> str:
        return printing.category(self._columns, self.row)

    def _label(self, name: str) -> Any:
        return self._columns.labels[name][self._columns.label[self.row]].as_py()

    @property
    def scope(self) -> str | None:
        """The framework's name for the op: "jit(f)/mlp/dot_general". An argument's is its path."""
        return self._columns.scopes[self._columns.scope[self.row]].as_py()

    @property
    def op_type(self) -> str | None:
        return self._label("op_type")

    @property
    def frames(self) -> tuple[Frame, ...]:
        """The Python stack, innermost first."""
        return self._columns.stacks.stack(self._label("frame"))

    @property
    def source_stack(self) -> str | None:
        """One "file:line:column" a line, innermost first."""
        return "\n".join(f"{f.file}:{f.line}:{f.column}" for f in self.frames) or None

    @property
    def source(self) -> str | None:
        """As "file:line": the innermost frame, whoever wrote it."""
        if file := self._label("file"):
            return f"{file}:{self._label('line')}"
        return next((f"{frame.file}:{frame.line}" for frame in self.frames), None)

    @property
    def text(self) -> str:
        """`%name = shape opcode(shape %operand, ...), attributes`, without metadata."""
        return self.module.text_of(self.row)

    @property
    def target(self) -> str:
        """Of a custom call."""
        return unquote(self.attributes.get("custom_call_target", ""))

    @property
    def replica_groups(self) -> list[list[int]]:
        """A collective's groups of devices; empty means all devices together."""
        return groups.replica_groups(self.attributes.get("replica_groups", ""))

    @property
    def shardings(self) -> list[Sharding]:
        """One per leaf, or none. Newer XLA keeps the arguments' only in a proto's header."""
        text, listed = self.attributes.get("sharding"), self._columns.header.parameter_shardings
        if not text and self.opcode == "parameter" and self.computation == self.module.entry:
            text = listed[self.number] if self.number < len(listed) else None
        return parse_shardings(text) if text else []

    @property
    def frontend_attributes(self) -> dict[str, str]:
        return text_map(self.attributes.get("frontend_attributes", ""))

    @property
    def backend_config(self) -> bytes:
        """Usually JSON."""
        return self._columns.configs[self._columns.config[self.row]].as_py()


class Computation(Struct, frozen=True):
    module: "HloModule"
    index: int

    @property
    def name(self) -> str:
        return self.module.columns.computation_names[self.index].as_py()

    @property
    def rows(self) -> range:
        return range(*self.module.columns.computation_bounds[self.index : self.index + 2])

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def instructions(self) -> list[Instruction]:
        """Operands come before their users."""
        return [Instruction(self.module, row) for row in self.rows]

    @property
    def root(self) -> Instruction | None:
        return next(iter(self.module.at([self.module.columns.roots[self.index]])), None)

    @property
    def caller(self) -> Instruction | None:
        """An instruction that calls this computation."""
        return next(iter(self.module.at([self.module.columns.callers[self.index]])), None)


class HloModule:
    """`name` is the run's name for it, such as "jit_f(12)".

    A summary or a report has no `assignment`, and often no instructions, only `heaps` by space.
    """

    def __init__(
        self,
        name: str,
        columns: Columns,
        assignment: Callable[[], Assignment | None] = lambda: None,
        heaps: dict[int, Heap] | None = None,
    ) -> None:
        self.name = name
        self.columns = columns
        self._assignment = assignment
        self.heaps = heaps or {}
        self.memo = Memo()
        # A dump also has the module as it was before it was compiled, with the user's shardings.
        self.read_earlier: Callable[[], HloModule | None] = lambda: None
        self._printed: tuple[int, pa.Array] = (-1, None)

    def __len__(self) -> int:
        return len(self.columns)

    def __iter__(self) -> Iterator[Instruction]:
        return (Instruction(self, row) for row in range(len(self)))

    def __bool__(self) -> bool:
        return True

    @cached_property
    def nbytes(self) -> int:
        """About the most that it comes to take."""
        return _GROWTH * self.columns.nbytes

    @cached_property
    def assignment(self) -> Assignment | None:
        return self._assignment()

    def at(self, rows: Any) -> list[Instruction]:
        return [Instruction(self, int(row)) for row in rows if row >= 0]

    @property
    def entry(self) -> Computation:
        return Computation(self, self.columns.entry)

    def computation(self, name: str) -> Computation | None:
        index = pc.index(self.columns.computation_names, name).as_py()
        return None if index < 0 else Computation(self, index)

    @cached_property
    def _unfused_rows(self) -> dict[str, int]:
        """Ops that ran are among these, which are a small part of a module."""
        rows = np.flatnonzero(~self.columns.is_fused)[::-1]
        return dict(zip(self.columns.names.take(rows).to_pylist(), rows.tolist(), strict=True))

    def instruction(self, name: str) -> Instruction | None:
        name = name.removeprefix("%")
        row = self._unfused_rows.get(name)
        row = pc.index(self.columns.names, name).as_py() if row is None else row
        return None if row < 0 else Instruction(self, row)

    def text_of(self, row: int) -> str:
        """Neighbours are printed with it, since they are often asked for next."""
        first, texts = self._printed
        if first != row - row % _PRINTED_TOGETHER:
            first = row - row % _PRINTED_TOGETHER
            rows = np.arange(first, min(first + _PRINTED_TOGETHER, len(self)))
            first, texts = self._printed = first, printing.instruction_texts(self.columns, rows)
        return texts[row - first].as_py()

    @property
    def arguments(self) -> list[Instruction]:
        """The entry's parameters, by number."""
        hlo, own = self.columns, self.entry.rows if len(self) else range(0)
        rows = np.arange(own.start, own.stop)
        rows = rows[hlo.has_opcode("parameter", rows)]
        return self.at(rows[np.argsort(hlo.number[rows], kind="stable")])

    @cached_property
    def devices(self) -> int:
        """Partitions times replicas; where it does not say, the most that its ops mention."""
        hlo, header = self.columns, self.columns.header
        if header.partitions or header.replicas:
            return math.prod(max(count or 1, 1) for count in (header.partitions, header.replicas))
        rows = hlo.with_opcode(opcodes.COLLECTIVES)
        collectives = self.at(rows[distinct(hlo.attributes[rows])[0]])
        grouped = (sum(map(len, each.replica_groups)) for each in collectives)
        sharded = (s.devices or 1 for each in self.arguments for s in each.shardings)
        return max([1, *grouped, *sharded])
