"""Builds small HLO modules, with their buffers, and allocator events."""

from tb_tpu_profile.model.hlo.shapes import parse_shape
from tb_tpu_profile.protos import message_class
from tb_tpu_profile.readers.hlo.proto import parse_module
from tests.support.xspace import US, Ref, Space

HloProto = message_class("hlo", "HloProto")
ALLOC, FREE, SHARE_WITH = range(3)
KIB, MIB = 2**10, 2**20


def shape_fields(shape):
    layout = {
        "minor_to_major": shape.minor_to_major or range(len(shape.dims))[::-1],
        "tiles": [{"dimensions": tile} for tile in shape.tiles],
        "memory_space": shape.memory_space,
    }
    return {
        "element_type": shape.element_type.upper(),
        "dimensions": shape.dims,
        "tuple_shapes": [shape_fields(part) for part in shape.parts],
        "layout": None if shape.is_tuple else layout,
    }


class Program:
    """
    program = Program("jit_f")
    main = program.computation("main")  # the last one is the entry
    x = main.add("x", "parameter", "f32[8]")
    main.add("y", "negate", "f32[8]", x)  # the last one is the root
    """

    def __init__(self, name="jit_f", id=0):
        self.proto = HloProto(hlo_module={"name": name, "id": id})
        self.instruction_count = 0
        self._traces = {}

    def computation(self, name):
        module = self.proto.hlo_module
        proto = module.computations.add(name=name, id=len(module.computations) + 1)
        module.entry_computation_name, module.entry_computation_id = name, proto.id
        return Computation(self, proto)

    def buffer(self, instruction, size=None, *, space=0, index=(), **allocation):
        """Returns its id. With flags such as `maybe_live_out` it is no temporary."""
        assignment = self.proto.buffer_assignment
        id = len(assignment.logical_buffers)
        size = (
            self.module().instruction(instruction.name).shape.at(index).padded_bytes
            if size is None
            else size
        )
        place = {"instruction_id": instruction.id, "shape_index": index}
        assignment.logical_buffers.add(id=id, size=size, color=space, defined_at=place)
        homes = assignment.buffer_allocations
        if allocation or space not in self._traces:
            home = homes.add(index=len(homes), color=space, **allocation)
            if not allocation:
                self._traces[space] = (home, assignment.heap_simulator_traces.add())
        else:
            home = self._traces[space][0]
        home.assigned.add(logical_buffer_id=id, offset=home.size, size=size)
        home.size += size
        return id

    def trace(self, *events, space=0):
        """Each event is (kind, buffer), or (SHARE_WITH, buffer, the one it joins)."""
        for kind, buffer, *joined in events:
            self._traces[space][1].events.add(
                kind=kind, buffer_id=buffer, share_with_canonical_id=sum(joined)
            )

    def bytes(self):
        return self.proto.SerializeToString()

    def module(self):
        return parse_module(self.bytes(), self.proto.hlo_module.name)


class Computation:
    def __init__(self, program, proto):
        self.program, self.proto = program, proto

    def add(self, name, opcode, shape, *operands, calls=(), scope="", **fields):
        self.program.instruction_count += 1
        # As in recent XLA, the computation's id fills the upper half.
        self.proto.root_id = self.proto.id << 32 | self.program.instruction_count
        return self.proto.instructions.add(
            name=name,
            opcode=opcode,
            shape=shape_fields(parse_shape(shape)),
            id=self.proto.root_id,
            operand_ids=[operand.id for operand in operands],
            called_computation_ids=[each.proto.id for each in calls],
            metadata={"op_name": scope, "source_file": scope and "model.py", "source_line": 7},
            **fields,
        )


PADDED = "bf16[1024,3]{1,0:T(8,128)(2,1)}"  # 6 KiB of data in 256 KiB
WHOLE = "f32[512,512]{1,0:T(8,128)}"  # 1 MiB


def small_model(name="jit_f", id=0):
    """In HBM, a parameter and an output of 1 MiB, and `narrow` and `fusion.1` live together."""
    program = Program(name, id)
    body = program.computation("fused")
    inner = body.add("inner", "parameter", WHOLE)
    body.add("tanh.1", "tanh", WHOLE, body.add("double", "add", WHOLE, inner, inner))
    main = program.computation("main")
    x = main.add("x", "parameter", WHOLE)
    narrow = main.add("narrow", "custom-call", PADDED, x, scope="jit(f)/embed")
    fusion = main.add("fusion.1", "fusion", WHOLE, x, calls=[body], fusion_kind="kLoop")
    staged = main.add("staged", "copy", "f32[8,128]{1,0:T(8,128)S(1)}", narrow)
    late = main.add("late", "negate", "f32[16,512]", fusion)
    result = main.add("result", "custom-call", WHOLE, late, staged)
    program.buffer(x, is_entry_computation_parameter=True)
    program.buffer(result, maybe_live_out=True)
    program.buffer(inner, is_thread_local=True)
    a, b, c = map(program.buffer, (narrow, fusion, late))
    program.trace((ALLOC, a), (ALLOC, b), (FREE, a), (ALLOC, c), (FREE, b), (FREE, c))
    d = program.buffer(staged, space=1)
    program.trace((ALLOC, d), (FREE, d), space=1)
    return program


def two_modules(edit=lambda program: None):
    """A TPU run: `jit_big(2)` takes longer than `jit_a(1)`, and `jit_lost(3)` has no HLO."""
    space = Space()
    other = Program("jit_a")
    main = other.computation("main")
    other.buffer(main.add("fusion.1", "iota", "s32[4096]"), maybe_live_out=True)
    edit(big := small_model("jit_big"))
    space.embed_hlo({"jit_a(1)": other.bytes(), "jit_big(2)": big.bytes()})
    plane = space.plane("/device:TPU:0")
    modules, ops = plane.line("XLA Modules"), plane.line("XLA Ops")
    runs = [
        ("jit_a", 1, "fusion.1", 10),
        ("jit_big", 2, "late", 20),
        ("jit_big", 2, "fusion.1", 70),
    ]
    for number, (name, id, op, us) in enumerate([*runs, ("jit_lost", 3, "dot.1", 500)]):
        start = number * 1000 * US
        modules.event(f"{name}({id})", start, us * US, run_id=number)
        metadata = {"program_id": id, "symbol_id": number + 1, "hlo_category": "loop fusion"}
        ops.event(f"%{op} = f32[] fusion()", start, us * US, display_name=op, metadata=metadata)
    return space


class Allocator:
    """Reports each event as XLA's allocator does, one microsecond after the last."""

    def __init__(self, line, name="GPU_0_bfc", capacity=100 * MIB, earlier=0):
        self.line, self.name, self.capacity = line, name, capacity
        self.used = self.highest = earlier
        self.sizes, self.time = {}, 0

    def allocate(self, address, size, op="", **stats):
        self.sizes[address] = size
        self._report("MemoryAllocation", address, size, tf_op=Ref(op), **stats)

    def free(self, address, **stats):
        self._report("MemoryDeallocation", address, -self.sizes.pop(address), **stats)

    def _report(self, name, address, change, **stats):
        self.used += change
        self.highest = max(self.highest, self.used)
        self.time += US
        state = {
            "allocator_name": Ref(self.name),
            "bytes_reserved": 0,
            "bytes_allocated": self.used,
            "bytes_available": self.capacity - self.used,
            "fragmentation": 0.25 if self.sizes else 0,
            "peak_bytes_in_use": self.highest,
            "requested_bytes": abs(change) - 1,
            "allocation_bytes": abs(change),
            "addr": address,
        }
        self.line.event(name, self.time, 0, **{**state, **stats})
