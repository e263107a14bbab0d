import contextlib
import graphlib
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tb_tpu_profile.api.answers import answer
from tb_tpu_profile.api.plain import to_json
from tb_tpu_profile.model.errors import DamagedError, ProfileError
from tb_tpu_profile.model.schemas.tensor_tracer import VALUES_TABLE, cells_of
from tb_tpu_profile.model.source import MemorySource
from tb_tpu_profile.readers import event_files, formats
from tb_tpu_profile.readers.tensor_tracer import text_blocks
from tb_tpu_profile.store.opening import open_profile
from tb_tpu_profile.tables.tensor_tracer.order import execution_order
from tb_tpu_profile.tables.tensor_tracer.origins import find_starts
from tb_tpu_profile.tables.tensor_tracer.report import Report
from tb_tpu_profile.tables.tensor_tracer.trace import Trace
from tests.support.shared import FIXTURES

RECORDED = FIXTURES / "tensor_tracer"
VALUE_FILES = ["summary/events*", "norm-in-log/compact*", "inspect/compact*", "part-tensor/trace*"]
REPORT_FILES = ["summary/tensor_tracer_report*", "part-tensor/report.txt"]


@st.composite
def graphs(draw, acyclic):
    """Each node's sources."""
    count = draw(st.integers(1, 9))
    labels = draw(st.permutations(range(count)))
    sources = [[] for _ in labels]
    for place, node in enumerate(labels):
        if allowed := labels[:place] if acyclic else labels:
            sources[node] = draw(st.lists(st.sampled_from(allowed), max_size=2))
    return sources


@given(st.booleans().flatmap(graphs))
def test_order_respects_every_edge_or_names_a_true_cycle(sources):
    order, cycles = execution_order(sources, [0] * len(sources))
    assert sorted(order) == list(range(len(sources)))
    try:
        graphlib.TopologicalSorter(dict(enumerate(sources))).prepare()
    except graphlib.CycleError:
        assert cycles
        assert all(cycle[i - 1] in sources[cycle[i]] for cycle in cycles for i in range(len(cycle)))
    else:
        assert not cycles
        assert all(order.index(s) < order.index(node) for node in order for s in sources[node])


@settings(max_examples=200)
@given(graphs(acyclic=True), st.integers(1, 5), st.integers(1, 3), st.data())
def test_origins_against_brute_force(sources, steps, cores, data):
    nodes = range(len(sources))
    traced = data.draw(st.lists(st.sampled_from(nodes), min_size=1, unique=True))
    cell = st.tuples(st.integers(0, steps - 1), st.integers(0, cores - 1), st.sampled_from(traced))
    bad = data.draw(st.sets(cell))
    values = np.ones((steps, cores, len(traced), 1), np.float32)
    for step, core, node in bad:
        values[step, core, traced.index(node)] = np.nan
    names, blank = [f"n{node}:0" for node in nodes], [""] * len(sources)
    starts = [source for node in nodes for source in sources[node]]
    ends = [node for node in nodes for _ in sources[node]]
    cache = [traced.index(node) if node in traced else -1 for node in nodes]
    described = (names, blank, names, list(nodes), cache, blank, blank, starts, starts, ends)
    report = Report("", None, None, "summary", [], ["norm"], *described)
    tensors = [names[node] for node in traced]
    trace = Trace("", report, [], tensors, ["norm"], np.arange(steps), list(range(cores)), values)

    def ancestors(node):
        return set(sources[node]).union(*map(ancestors, sources[node]))

    expected = {}
    for step, core, node in sorted(bad):
        if not any((step, core, other) in bad for other in ancestors(node)):
            first, there = expected.setdefault(node, (step, []))
            there += [core] * (first == step)
    found = find_starts(trace)
    assert {traced[start.column]: (start.record, start.cores) for start in found} == expected
    assert [start.record for start in found] == sorted(start.record for start in found)


def read(path, data):
    format = (formats.by_file_name(path.name) or formats.suggested_by(path.name))[0]
    return format.reader.read(MemorySource(data, path.name))


def numbers(contents):
    if VALUES_TABLE not in contents.tables:
        return b""
    cells = cells_of(contents.tables[VALUES_TABLE], 0)
    return (cells["statistics"] if cells["values"] is None else cells["values"]).tobytes()


@pytest.mark.parametrize("pattern", VALUE_FILES)
@given(data=st.data())
def test_a_file_cut_anywhere_gives_a_prefix_of_its_values(pattern, data):
    path = next(RECORDED.glob(pattern))
    whole = path.read_bytes()
    expected = numbers(read(path, whole))
    cut = data.draw(st.integers(0, len(whole)))
    with pytest.MonkeyPatch.context() as patch:
        chunk = data.draw(st.integers(200, 9000))
        patch.setattr(text_blocks, "CHUNK_BYTES", chunk)
        patch.setattr(event_files, "CHUNK_BYTES", chunk)
        contents = read(path, whole[:cut])
    found = numbers(contents)
    assert len(contents.tables.get(VALUES_TABLE, ())) <= 1
    assert expected.startswith(found)
    assert len(found) / len(expected) >= cut / len(whole) - 0.15
    assert {notice.code for notice in contents.notices} <= {"truncated", "no-tensor-values"}


@pytest.mark.parametrize("pattern", VALUE_FILES + REPORT_FILES)
@settings(max_examples=6)
@given(data=st.data())
def test_mutated_input_gives_an_answer_or_a_clear_error(tmp_path_factory, pattern, data):
    path = next(RECORDED.glob(pattern))
    damaged = bytearray(path.read_bytes())
    junk = st.binary(max_size=4) | st.text('0123456789 \n"[]:', max_size=4).map(str.encode)
    for _ in range(data.draw(st.integers(1, 5))):
        at = data.draw(st.integers(0, len(damaged)))
        damaged[at : at + data.draw(st.sampled_from([1, 2, 300]))] = data.draw(junk)
    with contextlib.suppress(DamagedError):
        read(path, bytes(damaged))
    folder = shutil.copytree(path.parent, tmp_path_factory.mktemp("mutated") / "run")
    (folder / path.name).write_bytes(damaged)
    try:
        profile = open_profile(str(folder))
        view = answer(profile, "tensor-tracer", {})
    except ProfileError as error:
        assert path.name in str(error)
        return
    assert view.get("verdict") or path.name in view["unavailable"]
    for row in answer(profile, "tensor-tracer", {}, "heat-map").get("rows", [])[::9]:
        assert to_json(answer(profile, "tensor-tracer", {"tensor": row["tensor"]}, "tensor"))


def test_an_abbreviated_tensor_cut_after_a_number_is_not_taken_for_whole(tmp_path):
    text = b'"a:0" [2] @ 0 \n [1 2] \n\n"b:0" [8] @ 0 \n [1 2 3 ... 6 7 '
    contents, whole = (read(tmp_path / "trace.all", each) for each in (text, text[:24]))
    assert numbers(contents) == numbers(whole) != b""
    assert [notice.code for notice in contents.notices] == ["truncated"]
