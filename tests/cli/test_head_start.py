"""A command begins on a new run's file while it imports. Its answer must not depend on that."""

import json
import lzma
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

import pytest

from tb_tpu_profile import open_run
from tb_tpu_profile.readers.hlo import proto
from tb_tpu_profile.readers.xplane import layout, reader, scanning
from tb_tpu_profile.store import shelf
from tests.support.command import run_command
from tests.support.eventually import eventually
from tests.support.hlo import small_model
from tests.support.xspace import Space

RECORDED = Path(__file__).parents[1] / "fixtures/budget/nnx-jax-0.10.xplane.pb.xz"


@pytest.fixture(autouse=True)
def small_files_count_as_large(monkeypatch):
    monkeypatch.setattr(scanning, "THREADS_FROM_BYTES", 0)
    monkeypatch.setattr(layout, "CHUNK_BYTES", 1 << 10)
    monkeypatch.setattr(layout, "TASK_BYTES", 8 << 10)


def saved(tmp_path, data):
    (path := tmp_path / "host.xplane.pb").write_bytes(data)
    return path


def shown(path, monkeypatch, *question):
    monkeypatch.setenv("TB_TPU_PROFILE_CACHE", str(path.parent / "of the command"))
    return json.loads(run_command("show", question[0], path, *question[1:], "--format=json").stdout)


def test_the_file_and_its_largest_module_are_scanned_once(tmp_path, monkeypatch):
    path = saved(tmp_path, lzma.decompress(RECORDED.read_bytes()))
    expected = open_run(path).view("budget")
    monkeypatch.setattr(reader, "read", None)
    with mock.patch.object(proto, "module_in", wraps=proto.module_in) as module_in:
        assert shown(path, monkeypatch, "budget") == expected
    largest = max(module_in.call_args_list, key=lambda call: call.args[0].size)
    assert largest.args[2] is not None


def test_another_module_than_the_largest_is_read_as_usual(tmp_path, monkeypatch):
    small, large = small_model("jit_f", 1), small_model("jit_g", 2)
    large.computation("more").add("zero", "constant", "f32[]", scope="long" * 50)
    space = Space()
    space.embed_hlo({"jit_f(1)": small.bytes(), "jit_g(2)": large.bytes()})
    path = saved(tmp_path, space.bytes())
    expected = open_run(path).view("graph", module="jit_f(1)")
    assert "unavailable" not in expected
    assert shown(path, monkeypatch, "graph", "--module", "jit_f(1)") == expected


@pytest.mark.parametrize(
    "changed",
    [lambda data: data[: len(data) * 9 // 10], lambda data: data[:40], lambda data: data * 2],
    ids=["cut late", "cut early", "two hosts"],
)
def test_an_odd_file_is_answered_as_without_it(tmp_path, monkeypatch, changed):
    path = saved(tmp_path, changed(lzma.decompress(RECORDED.read_bytes())))
    results = []
    for is_new in (True, False):
        monkeypatch.setenv("TB_TPU_PROFILE_CACHE", str(tmp_path / f"cache {is_new}"))
        with mock.patch("tb_tpu_profile.store.profile.is_new", return_value=is_new):
            results.append(run_command("show", "steps", path))
    assert results[0] == results[1]


def test_its_small_summaries_are_saved_together_and_spare_the_next_read(tmp_path, monkeypatch):
    path = saved(tmp_path, lzma.decompress(RECORDED.read_bytes()))
    expected = open_run(path).view("steps")
    shown(path, monkeypatch, "overview")
    entries = [each.read_bytes() for each in (tmp_path / "of the command/index").iterdir()]
    assert any(b'"host_steps":' in entry and b'"(outline)":' in entry for entry in entries)
    monkeypatch.setattr(reader, "read", None)
    monkeypatch.setattr(shelf.Shelf, "put", None)
    assert shown(path, monkeypatch, "steps") == expected


def test_a_mistaken_command_leaves_no_thread_behind(tmp_path, monkeypatch):
    path = saved(tmp_path, lzma.decompress(RECORDED.read_bytes()))
    assert run_command("show", "overview", path, "--no-such-option", "1").code == 2
    eventually(
        lambda: not any(t.name.startswith(("head", "xplane")) for t in threading.enumerate())
    )


def test_it_can_begin_before_the_libraries_are_loaded():
    code = """
import sys
import tb_tpu_profile.readers.xplane.head_start
assert "numpy" not in sys.modules
import tb_tpu_profile.readers.xplane.scanning as scanning
from tb_tpu_profile.model.source import MemorySource
with scanning.threads_for(0) as pool:
    found = scanning.scan_space(MemorySource(sys.stdin.buffer.read()), pool)
assert len(found.scan.events.kind) and "pyarrow" not in sys.modules
"""
    subprocess.run(
        [sys.executable, "-c", code], input=lzma.decompress(RECORDED.read_bytes()), check=True
    )
