"""An HLO module. Everything is a thin view of the parsed message, built when first asked for."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from tb_tpu_profile.model import limits
from tb_tpu_profile.model.hlo import groups, opcodes, printing
from tb_tpu_profile.model.hlo.heap import Heap
from tb_tpu_profile.model.hlo.shapes import Shape
from tb_tpu_profile.protos import message_class

LOCAL_ID = 0xFFFFFFFF  # newer XLA keeps the computation's id in the upper half


class Frame(NamedTuple):
    file: str
    line: int
    column: int
    function: str


class Instruction:
    """`proto` holds what has no property here; see protos/hlo.proto."""

    def __init__(self, computation: "Computation", proto: Any) -> None:
        self.computation = computation
        self.proto = proto
        self.name: str = proto.name
        self.opcode: str = proto.opcode

    def __repr__(self) -> str:
        return f"<{self.opcode} %{self.name}>"

    @property
    def module(self) -> "HloModule":
        return self.computation.module

    @cached_property
    def shape(self) -> Shape:
        return self.module.shape_of(self.proto.shape)

    @cached_property
    def operands(self) -> list["Instruction"]:
        return [self.computation.by_id(id) for id in self.proto.operand_ids]

    @property
    def users(self) -> list["Instruction"]:
        return self.computation.users_of(self)

    @cached_property
    def called(self) -> list["Computation"]:
        """For a while loop, the body and then the condition."""
        return [self.module.computation_by_id(id) for id in self.proto.called_computation_ids]

    @property
    def fused(self) -> list["Instruction"]:
        """A fusion's instructions, parameters included; empty for any other op."""
        return self.called[0].instructions if self.opcode == "fusion" and self.called else []

    @property
    def category(self) -> str:
        if self.opcode == "fusion":
            return f"{self.proto.fusion_kind.removeprefix('k').lower()} fusion".strip()
        if self.opcode in opcodes.DATA_FORMATTING:
            return "data formatting"
        if self.opcode in opcodes.ELEMENTWISE or self.opcode == "constant":
            return "non-fusion elementwise"
        if self.opcode == "convolution":
            window = self.proto.window.dimensions
            return (
                "convolution"
                + (" base-dilated" if any(dim.base_dilation > 1 for dim in window) else "")
                + (" window-dilated" if any(dim.window_dilation > 1 for dim in window) else "")
            )
        return self.opcode

    @property
    def scope(self) -> str | None:
        """The framework's name for the op: "jit(f)/mlp/dot_general"."""
        return self.proto.metadata.op_name or None

    @property
    def op_type(self) -> str | None:
        return self.proto.metadata.op_type or None

    @property
    def deduplicated_name(self) -> str | None:
        return self.proto.metadata.deduplicated_name or None

    @property
    def frames(self) -> tuple[Frame, ...]:
        """The user's call stack, innermost first."""
        return self.module.frames(self.proto.metadata.stack_frame_id)

    @property
    def source(self) -> str | None:
        """As "file:line", where the compiler was told."""
        metadata = self.proto.metadata
        if metadata.source_file:
            return f"{metadata.source_file}:{metadata.source_line}"
        frames = self.frames
        return f"{frames[0].file}:{frames[0].line}" if frames else None

    @property
    def source_stack(self) -> str | None:
        """One "file:line:column" a line, innermost first."""
        return "\n".join(f"{f.file}:{f.line}:{f.column}" for f in self.frames) or None

    @property
    def text(self) -> str:
        """`%name = shape opcode(shape %operand, ...), attributes`, without metadata."""
        return printing.instruction_text(self)

    @property
    def replica_groups(self) -> list[list[int]]:
        """A collective's groups of devices; empty means all devices together."""
        return groups.replica_groups(self.proto)

    @property
    def frontend_attributes(self) -> dict[str, str]:
        return dict(self.proto.frontend_attributes.map)

    @property
    def backend_config(self) -> bytes:
        """Usually JSON."""
        payload, shared = self.proto.backend_config_payload, self.module.proto.payloads
        if payload.HasField("id") and 0 <= payload.id < len(shared):
            return shared[payload.id]
        return payload.value or self.proto.backend_config


class Computation:
    def __init__(self, module: "HloModule", proto: Any) -> None:
        self.module = module
        self.proto = proto
        self.name: str = proto.name

    def __len__(self) -> int:
        return len(self.proto.instructions)

    @cached_property
    def _views(self) -> list[Instruction | None]:
        return [None] * len(self)

    def at(self, position: int) -> Instruction:
        view = self._views[position]
        if view is None:
            view = self._views[position] = Instruction(self, self.proto.instructions[position])
        return view

    @cached_property
    def instructions(self) -> list[Instruction]:
        """Operands come before their users."""
        return [self.at(position) for position in range(len(self))]

    @cached_property
    def opcodes(self) -> list[str]:
        """By position; far cheaper than `instructions`."""
        return [proto.opcode for proto in self.proto.instructions]

    def with_opcode(self, opcode: str) -> list[Instruction]:
        return [self.at(i) for i, each in enumerate(self.opcodes) if each == opcode]

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {proto.id & LOCAL_ID: i for i, proto in enumerate(self.proto.instructions)}

    def by_id(self, id: int) -> Instruction:
        """An id that leads nowhere gives a stand-in whose opcode is "missing"."""
        position = self._positions.get(id & LOCAL_ID)
        if position is None:
            stand_in = message_class("hlo", "Instruction")(name=f"missing.{id}", opcode="missing")
            return Instruction(self, stand_in)
        return self.at(position)

    @property
    def root(self) -> Instruction:
        if len(self) and self.proto.instructions[-1].id == self.proto.root_id:
            return self.at(len(self) - 1)
        return self.by_id(self.proto.root_id)

    @cached_property
    def _users(self) -> dict[int, list[int]]:
        users: dict[int, list[int]] = {}
        for position, proto in enumerate(self.proto.instructions):
            for id in set(proto.operand_ids):
                users.setdefault(id & LOCAL_ID, []).append(position)
        return users

    def users_of(self, instruction: Instruction) -> list[Instruction]:
        return [self.at(i) for i in self._users.get(instruction.proto.id & LOCAL_ID, ())]

    @property
    def scheduled(self) -> list[Instruction]:
        """The instructions in the order they run, if the module has a schedule."""
        sequences = self.module.proto.schedule.sequences
        if self.proto.id in sequences:
            ids = sequences[self.proto.id].instruction_ids
            if len(ids) == len(self):
                return [self.by_id(id) for id in ids]
        return self.instructions

    @property
    def caller(self) -> Instruction | None:
        """An instruction that calls this computation."""
        return self.module.callers.get(self.proto.id)


class HloModule:
    """`name` is the run's name for it, such as "jit_f(12)"; `hlo` is an HloProto message.

    An old summary has no instructions, only `ready_made_heap`.
    """

    def __init__(self, name: str, hlo: Any, ready_made_heap: Heap | None = None) -> None:
        self.name = name
        self.proto = hlo.hlo_module
        self.assignment = hlo.buffer_assignment
        self.ready_made_heap = ready_made_heap
        self._shapes: dict[bytes, Shape] = {}
        self._frames: dict[int, tuple[Frame, ...]] = {}

    def __len__(self) -> int:
        return sum(map(len, self.computations))

    def __iter__(self) -> Iterator[Instruction]:
        for computation in self.computations:
            yield from computation.instructions

    def __bool__(self) -> bool:
        return True

    @cached_property
    def computations(self) -> list[Computation]:
        return [Computation(self, proto) for proto in self.proto.computations]

    @cached_property
    def _computations_by_id(self) -> dict[int, Computation]:
        return {computation.proto.id: computation for computation in self.computations}

    def computation_by_id(self, id: int) -> Computation:
        found = self._computations_by_id.get(id)
        if found is None:
            return Computation(self, message_class("hlo", "Computation")(name=f"missing.{id}"))
        return found

    def computation(self, name: str) -> Computation | None:
        return next((c for c in self.computations if c.name == name), None)

    @cached_property
    def entry(self) -> Computation:
        named = self.computation(self.proto.entry_computation_name)
        return self.computation_by_id(self.proto.entry_computation_id) if named is None else named

    def _index_by(self, field: str, fused: bool = True) -> dict[Any, tuple[Computation, int]]:
        return {
            getattr(proto, field): (computation, position)
            for computation in self.computations
            if fused or not computation.proto.is_fusion_computation
            for position, proto in enumerate(computation.proto.instructions)
        }

    @cached_property
    def _unfused_by_name(self) -> dict[str, tuple[Computation, int]]:
        """Ops that ran are among these, which are a small part of a module."""
        return self._index_by("name", fused=False)

    @cached_property
    def _by_name(self) -> dict[str, tuple[Computation, int]]:
        return self._index_by("name")

    @cached_property
    def _by_id(self) -> dict[int, tuple[Computation, int]]:
        return self._index_by("id")

    @property
    def instruction_names(self) -> Iterator[str]:
        return iter(self._by_name)

    def instruction(self, name: str) -> Instruction | None:
        name = name.removeprefix("%")
        place = self._unfused_by_name.get(name) or self._by_name.get(name)
        return None if place is None else place[0].at(place[1])

    def instruction_by_id(self, id: int) -> Instruction | None:
        home = self._computations_by_id.get(id >> 32) if id > LOCAL_ID else None
        if home and (found := home.by_id(id)).proto.id == id:
            return found  # without indexing the whole module
        place = self._by_id.get(id)
        return None if place is None else place[0].at(place[1])

    @cached_property
    def callers(self) -> dict[int, Instruction]:
        """By the id of the computation called."""
        return {
            id: computation.at(position)
            for computation in self.computations
            for position, proto in enumerate(computation.proto.instructions)
            for id in proto.called_computation_ids
        }

    def shape_of(self, proto: Any) -> Shape:
        # A module has few distinct shapes, and serializing one is far quicker than reading it.
        key = proto.SerializeToString()
        shape = self._shapes.get(key)
        if shape is None:
            shape = self._shapes[key] = self._read_shape(proto)
        return shape

    def _read_shape(self, proto: Any) -> Shape:
        known = proto.DESCRIPTOR.fields_by_name["element_type"].enum_type.values_by_number
        name = known[proto.element_type].name if proto.element_type in known else "unknown"
        layout = proto.layout
        return Shape(
            name.lower().removeprefix("primitive_type_").removesuffix("_type"),
            dims=tuple(max(size, 0) for size in proto.dimensions),
            minor_to_major=tuple(layout.minor_to_major) or None,
            tiles=tuple(tuple(max(size, -1) for size in t.dimensions) for t in layout.tiles),
            element_bits=layout.element_size_in_bits,
            memory_space=layout.memory_space,
            tail_alignment=max(layout.tail_padding_alignment_in_elements, 1),
            dynamic=tuple(i for i, bounded in enumerate(proto.is_dynamic_dimension) if bounded),
            parts=tuple(map(self.shape_of, proto.tuple_shapes)),
        )

    def frames(self, frame_id: int) -> tuple[Frame, ...]:
        if frame_id not in self._frames:
            self._frames[frame_id] = tuple(self._walk_frames(frame_id))
        return self._frames[frame_id]

    def _walk_frames(self, frame_id: int) -> Iterator[Frame]:
        index = self.proto.stack_frame_index
        seen: set[int] = set()
        while frame_id not in seen and len(seen) < limits.TREE_DEPTH:
            seen.add(frame_id)
            frame = _numbered(index.stack_frames, frame_id)
            place = frame and _numbered(index.file_locations, frame.file_location_id)
            if place is None:
                return
            file = _numbered(index.file_names, place.file_name_id) or ""
            function = _numbered(index.function_names, place.function_name_id) or ""
            yield Frame(file, place.line, place.column, function)
            frame_id = frame.parent_frame_id


def _numbered(items: Any, number: int) -> Any:
    return items[number - 1] if 1 <= number <= len(items) else None
