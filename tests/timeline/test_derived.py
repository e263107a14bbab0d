import lzma
from importlib import resources

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tb_tpu_profile import open_run
from tests.support.shared import CORPUS, needs_corpus
from tests.support.tpu_training import Training
from tests.support.xspace import US, Space


def rows_of(run, track, process="%"):
    text = f"""SELECT name, start_ps, start_ps + duration_ps, depth FROM events
        WHERE derived AND track LIKE '{track}' AND process LIKE '{process}' ORDER BY start_ps, id"""
    return list(zip(*run.sql(text).to_pydict().values(), strict=True))


def derived_tracks(run):
    return set(run.sql("SELECT DISTINCT track FROM events WHERE derived")["track"].to_pylist())


def tpu_run(folder, ops, modules=((0, 1000),), more=None):
    """`ops` are (scope, start, end), or with a source line as well."""
    space = Space()
    plane = space.plane("/device:TPU:0")
    runs, line = plane.line("XLA Modules"), plane.line("XLA Ops")
    for start, end in modules:
        runs.event("jit_f(1)", start, end - start)
    for number, (scope, start, end, *source) in enumerate(ops, 1):
        stats = {"program_id": 1, "symbol_id": number, "tf_op": scope and f"{scope}:"}
        stats |= {"source": source[0]} if source else {}
        line.event(f"fusion.{number}", start, end - start, metadata=stats)
    if more:
        more(plane)
    return open_run(space.save(folder))


def test_scopes_nest_and_merge_within_a_program_run(tmp_path):
    ops = [
        ("f/a/dot", 0, 10, "m.py:1"),
        ("f/a/dot", 20, 30, "m.py:1"),
        ("", 30, 35),
        ("f/a/add", 40, 50, "m.py:2"),
        ("f/b/add", 50, 60, "m.py:2"),
        ("f/b/add", 100, 110, "m.py:2"),
    ]
    run = tpu_run(tmp_path, ops, modules=[(0, 90), (100, 120)])
    assert rows_of(run, "Framework Name Scope") == [
        ("f", 0, 60, 0),
        ("a", 0, 50, 1),
        ("b", 50, 60, 1),
        ("f", 100, 110, 0),
        ("b", 100, 110, 1),
    ]
    assert rows_of(run, "Framework Ops") == [
        ("dot", 0, 30, 0),
        ("add", 40, 50, 0),
        ("add", 50, 60, 0),
        ("add", 100, 110, 0),
    ]
    assert rows_of(run, "Source code") == [
        ("m.py:1", 0, 30, 0),
        ("m.py:2", 40, 60, 0),
        ("m.py:2", 100, 110, 0),
    ]


def test_a_loop_gives_way_to_the_ops_inside_it(tmp_path):
    run = tpu_run(tmp_path, [("f/while", 0, 100), ("f/body/dot", 5, 40), ("f/body/add", 40, 95)])
    assert [row[0] for row in rows_of(run, "Framework Ops")] == ["dot", "add"]
    assert rows_of(run, "Framework Name Scope") == [("f", 5, 95, 0), ("body", 5, 95, 1)]


def test_without_program_runs_a_long_pause_ends_a_span(tmp_path):
    ops = [("f/dot", start * US, (start + 1) * US) for start in (0, 5, 500)]
    spans = [row[1:3] for row in rows_of(tpu_run(tmp_path, ops, modules=()), "Framework Ops")]
    assert spans == [(0, 6 * US), (500 * US, 501 * US)]


def test_rows_that_the_file_has_are_not_made_again(tmp_path):
    def more(plane):
        plane.line("TensorFlow Ops").event("dot", 0, 10)
        plane.line("Steps").event("0", 0, 10)

    assert derived_tracks(tpu_run(tmp_path, [("f/dot", 0, 10)], more=more)) == {
        "Framework Name Scope"
    }


scopes = st.lists(st.sampled_from("ab"), max_size=4)


@given(st.lists(st.tuples(scopes, st.integers(0, 3), st.integers(1, 9)), min_size=1, max_size=20))
@settings(max_examples=10)
def test_the_scopes_over_an_op_spell_its_own(tmp_path_factory, steps):
    ops, time = [], 0
    for path, pause, duration in steps:
        ops.append(("/".join(["f", *path, "dot"]), time + pause, time + pause + duration))
        time += pause + duration
    rows = rows_of(tpu_run(tmp_path_factory.mktemp("run"), ops), "Framework Name Scope")
    for scope, start, end in ops:
        over = sorted((depth, name) for name, s, e, depth in rows if s < end and start < e)
        assert over == list(enumerate(scope.split("/")[:-1]))


@pytest.mark.parametrize(("annotations", "title"), [(True, "Steps"), (False, "Steps (inferred)")])
def test_a_steps_row_is_made_where_the_file_has_none(tmp_path, annotations, title):
    run = open_run(Training(steps=5, steps_line=False, annotations=annotations).save(tmp_path))
    steps = run.sql("SELECT start_ps FROM steps WHERE device = 'TPU:1' ORDER BY 1")["start_ps"]
    assert len(steps) == 5
    assert [row[1] for row in rows_of(run, title, "%TPU:1")] == steps.to_pylist()


def test_jax_on_a_cpu_gets_its_rows_from_the_hlo(tmp_path):
    packed = resources.files("tb_tpu_profile.demo") / "runs/healthy/demo.xplane.pb.xz"
    (tmp_path / "host.xplane.pb").write_bytes(lzma.decompress(packed.read_bytes()))
    run = open_run(tmp_path)
    assert "dot_general" in {row[0] for row in rows_of(run, "Framework Ops - from %")}
    assert all(".py:" in row[0] for row in rows_of(run, "Source code - from %") or [("none",)])
    assert len(rows_of(run, "Steps")) == run.view("overview")["step_count"] > 0


@needs_corpus
def test_gpu_kernels_get_their_op_module_and_scope():
    run = open_run(CORPUS / "jax-gpu-te-fused-attn")
    assert rows_of(run, "XLA Modules - from #2")[0][0] == "jit_loss_fn(17)"
    assert rows_of(run, "XLA Ops - from #2")[0][0] == "wrapped_convert"
    assert rows_of(run, "Framework Ops - from #2")[0][0] == "convert_element_type"
    assert rows_of(run, "Framework Name Scope - from #2")[0][0] == "jit(loss_fn)"
