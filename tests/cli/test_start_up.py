"""What a command leaves out to start sooner, and that it answers the same."""

import gc
import importlib.util
import os
import platform
import py_compile
import subprocess
import sys
from unittest import mock

import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st

from tb_tpu_profile.cli import showing
from tb_tpu_profile.cli.app import app
from tb_tpu_profile.cli.own_modules import OwnModules
from tb_tpu_profile.store import shelf
from tests.support.command import run_command
from tests.support.tpu_training import Training

COMMAND = typer.main.get_command(app)
FLAGS = [flag for each in COMMAND.commands["show"].params for flag in each.opts if flag[0] == "-"]
FLAGS += ["--module", "--no-idle", "--peak_tflops", "--form", "--help", "-h", "--", "--limit=3"]
VALUES = ["json", "csv", "JSON", "3", " 3", "1_0", "3.0", "-3", "", "a b", "v5e", "--idle"]
PAIRS = st.lists(st.tuples(st.sampled_from(FLAGS), st.sampled_from(VALUES)), max_size=3)


@given(PAIRS)
@settings(max_examples=300, deadline=None, derandomize=True)
def test_a_line_that_is_read_without_typer_means_the_same(pairs):
    words = ["show", "ops", "logs", *(word for pair in pairs for word in pair)]
    if question := showing.plain_question(words):
        with mock.patch.object(showing, "show") as show:
            COMMAND.main(words, standalone_mode=False)
        show.assert_called_once_with(question)


def test_a_command_imports_only_what_its_answer_needs(tmp_path):
    Training(steps=4).save(tmp_path / "logs")
    (tmp_path / "pandas.py").write_text("raise SystemExit('pandas was imported')")
    code = "from tb_tpu_profile.cli.main import main; import sys; main(); print(*sys.modules)"
    command = [sys.executable, "-c", code, "show", "overview", "logs", "--format", "table"]
    environment = os.environ | {"TB_TPU_PROFILE_CACHE": str(tmp_path / "cache")}
    cold, again = (
        subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).splitlines()
        for _ in range(2)
    )
    assert cold[:-1] == again[:-1]
    assert "pyarrow" in cold[-1].split()
    assert not {"typer", "rich", "google.protobuf", "fsspec", "duckdb"} & set(cold[-1].split())
    assert not {"numpy", "pyarrow"} & set(again[-1].split())


@pytest.mark.parametrize("words", [("runs", "."), ("show", "overview", "nowhere")])
def test_a_command_leaves_the_interpreter_as_it_was(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = gc.get_threshold(), sys.getswitchinterval()
    run_command(*words)
    assert (gc.get_threshold(), sys.getswitchinterval()) == before
    assert not any("Pandas" in repr(finder) for finder in sys.meta_path)


@pytest.mark.parametrize(("saved_per_second", "is_kept"), [(0, False), (1e18, True)])
def test_a_command_keeps_a_piece_only_if_making_it_was_slower_than_saving(
    tmp_path, monkeypatch, saved_per_second, is_kept
):
    monkeypatch.setenv("TB_TPU_PROFILE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(shelf, "_ALWAYS_SAVED_BYTES", 0)
    monkeypatch.setattr(shelf, "_SAVED_BYTES_PER_SECOND", saved_per_second)
    folder = Training().save(tmp_path / "logs")
    assert "The TPU itself limits" in run_command("show", "overview", folder).stdout
    entries = [file.read_bytes() for file in (tmp_path / "cache" / "index").iterdir()]
    assert any(b"hlo_category" in entry for entry in entries) == is_kept
    assert any(b"costs_estimated" in entry for entry in entries) == is_kept
    assert run_command("show", "timeline", folder).code == 0


def test_a_spared_module_is_loaded_once_something_needs_it():
    code = """
from tb_tpu_profile.cli.brief_process import brief_process
with brief_process():
    import sys, numpy, pyarrow.compute
    assert pyarrow.compute.add(numpy.unique([2, 1, 2]), 1).to_pylist() == [2, 3]
    assert "numpy.ma.core" not in sys.modules
    assert pyarrow.compute.match_substring(["A"], "a", ignore_case=True).to_pylist() == [True]
    assert pyarrow.compute.add.__doc__ is None
    assert not {"numpy.matrixlib.defmatrix", "socket"} & {
        name for name, module in sys.modules.items() if hasattr(module, "__file__")
    }
    assert numpy.polyfit([0, 1], [1, 3], 1).round().tolist() == [2, 1]
    import datetime, dateutil.parser, socket, tempfile, msgspec
    assert dateutil.parser.parse("Monday", default=datetime.datetime(2026, 1, 1)).day == 5
    assert socket.inet_aton("127.0.0.1") and msgspec.json.schema(int) == {"type": "integer"}
    import pickle
    assert pickle.loads(numpy.arange(2).dumps()).tolist() == [0, 1]
    with tempfile.TemporaryFile() as file:
        assert file.write(b"ab") == 2
    print(pyarrow.array(numpy.ma.array([1, 2], mask=[0, 1])).to_pylist())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[1, None]\n"


def test_two_threads_that_need_a_spared_module_get_the_same_one():
    code = """
import sys, threading
from tb_tpu_profile.cli.spared_modules import SparedModules
sys.meta_path.insert(0, SparedModules())
import calendar
found = []
other = threading.Thread(target=lambda: found.append(calendar.Calendar))
def overtake(frame, event, function):
    if event == "c_return" and function == sys.modules.get:
        sys.setprofile(None)
        other.start()
        other.join(0.2)
sys.setprofile(overtake)
own = calendar.Calendar
other.join()
assert found == [own]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_our_compiled_code_is_used_only_while_its_source_is_the_same(tmp_path):
    def found():
        return OwnModules().find_spec("tb_tpu_profile.edited", [str(tmp_path)])

    (source := tmp_path / "edited.py").write_text("answer = 1")
    assert found() is None
    py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    (spec := found()).loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert (module.answer, module.__file__) == (1, str(source))
    os.utime(source, (0, 0))
    assert found() is None


def test_our_compiled_packages_are_loaded_too_and_long_code_never_in_part(tmp_path):
    (tmp_path / "folder").mkdir()
    for name, text in {"folder/__init__.py": "", "long.py": f"text = {'a' * 99_999!r}"}.items():
        (source := tmp_path / name).write_text(text)
        py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    package = OwnModules().find_spec("tb_tpu_profile.folder", [str(tmp_path)])
    assert package.submodule_search_locations == [str(tmp_path / "folder")]
    assert OwnModules().find_spec("tb_tpu_profile.long", [str(tmp_path)]) is None


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc's loader is asked.")
def test_arrows_libraries_are_linked_before_it_is_imported():
    code = """
import sys, threading
from tb_tpu_profile.cli.brief_process import brief_process
with brief_process():
    for thread in threading.enumerate()[1:]:
        thread.join()
    assert "libarrow" in open("/proc/self/maps").read() and "pyarrow" not in sys.modules
    import pyarrow
    assert pyarrow.default_memory_pool().backend_name == "system"
"""
    unset = {k: v for k, v in os.environ.items() if k != "ARROW_DEFAULT_MEMORY_POOL"}
    subprocess.run([sys.executable, "-c", code], env=unset, check=True)


def test_a_command_that_fails_at_once_does_not_exit_while_arrow_is_linked():
    code = """
import os, time
from tb_tpu_profile.cli import brief_process, main
def load(path):
    assert "OPENBLAS_MAIN_FREE" in os.environ  # or NumPy changes the environment meanwhile
    time.sleep(0.3)
    print("linked")
brief_process.load_library = load
main.main()
"""
    words = [sys.executable, "-c", code, "show", "no-such-view", "."]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (2, "linked\n")


@pytest.mark.skipif(sys.platform == "win32", reason="It has no timer signal.")
def test_ctrl_c_within_an_import_ends_the_command_quietly(tmp_path):
    (tmp_path / "as_numpy.py").write_text("""
import signal
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    raise ImportError("its extension failed") from None
""")
    code = """
import os, signal, time
from tb_tpu_profile.cli import main, showing
signal.signal(signal.SIGINT, signal.default_int_handler)
class Freed:
    def __del__(self, write=os.write):
        write(2, b"freed")
kept = Freed()
showing.show = lambda _: (__import__("as_numpy"), time.sleep(20))
main.main()
"""
    code = f"import sys; sys.path.append({str(tmp_path)!r})" + code
    command = [sys.executable, "-c", code, "show", "overview", "logs"]
    ended = subprocess.run(command, capture_output=True, check=False)
    assert (ended.returncode, ended.stderr) == (130, b"")


def test_ctrl_c_within_duckdb_ends_the_command_quietly():
    with mock.patch.object(showing, "show", side_effect=RuntimeError("Query interrupted")):
        assert run_command("show", "overview", "logs") == (130, "", "")
