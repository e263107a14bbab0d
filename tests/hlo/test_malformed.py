"""Whatever a module holds, each analysis ends with an answer or a reason."""

import contextlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tb_tpu_profile.model.errors import DamagedError, UnavailableError
from tb_tpu_profile.model.source import MemorySource
from tb_tpu_profile.readers.hlo import memory_viewer_json, proto
from tb_tpu_profile.readers.hlo.proto_attributes import _BY_OPCODE
from tb_tpu_profile.tables.hlo.costs import costs_of
from tb_tpu_profile.tables.hlo.instructions import instruction_rows
from tb_tpu_profile.tables.memory.buffers import buffers_of, spaces_in_use
from tb_tpu_profile.tables.memory.levers import levers_of
from tb_tpu_profile.tables.memory.plan import heap_of, memory_spaces
from tb_tpu_profile.views.graph.listing import Listing
from tb_tpu_profile.views.graph.neighbourhood import neighbourhood
from tests.support.hlo import Program, small_model

WHOLE = small_model().bytes()
OPCODES = [
    *_BY_OPCODE,
    *["fusion"] * 9,
    "while",
    "conditional",
    "async-start",
    "async-done",
    "parameter",
    "constant",
    "tuple",
    "dynamic-update-slice",
]


def analyse(module):
    assert sum(map(len, Listing(module.columns).pieces())) > len(module)
    instruction_rows(module, np.arange(len(module))).validate(full=True)
    assert not any((np.array(costs_of(module, on_gpu)) < 0).any() for on_gpu in (False, True))
    names = set(module.columns.names.to_pylist())
    for op in module:
        drawing = neighbourhood(op, 3, names, {})
        assert all(end in drawing.nodes for edge in drawing.edges for end in edge)
        assert op.text.startswith(f"%{op.name} = ")
    for space in memory_spaces(module):
        heap = heap_of(module, space)
        assert heap.peak_bytes == max(heap.sizes) >= 0
    for space in spaces_in_use(module) if len(module) else ():
        buffers_of(module, space).validate(full=True)
        levers_of(module, space)


@settings(max_examples=60)
@given(st.dictionaries(st.integers(0, len(WHOLE) - 1), st.integers(0, 255), max_size=3))
def test_changed_bytes(changes):
    with contextlib.suppress(DamagedError, UnavailableError):
        analyse(proto.parse_module(bytes(changes.get(i, b) for i, b in enumerate(WHOLE)), "f"))


ids = st.lists(st.integers(0, 7), max_size=3)
instructions = st.tuples(
    st.sampled_from(OPCODES), st.sampled_from(["f32[]", "f32[2,3]", "()"]), ids, ids
)


@settings(max_examples=60)
@given(st.lists(st.lists(instructions, max_size=4), min_size=1, max_size=3))
def test_any_wiring(computations):
    program = Program()
    for number, ops in enumerate(computations):
        computation = program.computation(f"c{number}")
        for opcode, shape, operands, calls in ops:
            op = computation.add(f"op.{program.instruction_count}", opcode, shape)
            op.operand_ids.extend(operands)
            op.called_computation_ids.extend(id % 4 for id in calls)
    analyse(program.module())


def test_calls_nested_thousands_deep_have_an_unknown_cost():
    program = Program()
    inner = program.computation("c0")
    inner.add("leaf", "iota", "f32[]")
    for depth in range(3000):
        outer = program.computation(f"c{depth + 1}")
        outer.add(f"call.{depth}", "call", "f32[]", calls=[inner])
        inner = outer
    assert np.isnan(costs_of(program.module(), False).bytes[-1])


def test_a_stack_that_loops_ends():
    program = small_model()
    index = program.proto.hlo_module.stack_frame_index
    index.file_names.append("a.py")
    index.file_locations.add(file_name_id=1, line=3, column=4)
    index.stack_frames.add(file_location_id=1, parent_frame_id=1)
    program.proto.hlo_module.computations[0].instructions[0].metadata.stack_frame_id = 1
    assert program.module().instruction("inner").source_stack == "a.py:3:4"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "{}",
        '{"hloModule": ' + "[" * 9999,
        '{"hloModule": {"computations": [7]}}',
        '{"hloModule": {"computations": [{"id": "many"}]}}',
        json.dumps({"peakHeapMib": 1e300}),
        json.dumps({"heapSizes": [1], "maxHeap": {}}),
    ],
)
def test_json_that_is_something_else(text):
    with pytest.raises(DamagedError):
        memory_viewer_json.module_in(MemorySource(text.encode()), "f")
