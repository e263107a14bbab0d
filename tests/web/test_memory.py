import csv
import json
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

from tb_tpu_profile import diff, open_run
from tb_tpu_profile.api import plain
from tb_tpu_profile.api.exporting import exporter
from tb_tpu_profile.cli.output import Format
from tb_tpu_profile.cli.showing import Question, show
from tb_tpu_profile.model import stopping
from tb_tpu_profile.model.given import Given
from tb_tpu_profile.store import host as stored_host
from tb_tpu_profile.store.library import Library
from tb_tpu_profile.store.opening import open_profile
from tb_tpu_profile.store.reading import HostReader
from tb_tpu_profile.store.residency import RESIDENTS
from tb_tpu_profile.tables.ops.efficiency import rated_ops
from tb_tpu_profile.tables.ops.tables import timed_ops
from tb_tpu_profile.web import memory
from tb_tpu_profile.web.messages import Request
from tb_tpu_profile.web.routes.table import Router
from tb_tpu_profile.web.settings import Settings
from tests.support.tpu_training import Training


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.setenv("TB_TPU_PROFILE_CACHE", str(tmp_path / "cache"))
    for layers, name in enumerate("cba", 2):
        Training(steps=4, layers=layers).save(tmp_path / "logs", name)
    return Library({"": str(tmp_path / "logs")})


def set_budget(monkeypatch, size):
    monkeypatch.setenv("TB_TPU_PROFILE_MEMORY_GIB", str(size / 2**30))


def watched(profile):
    return weakref.ref(rated_ops(profile))


def test_a_run_that_is_pushed_out_lets_go_of_all_that_was_worked_out(library, monkeypatch):
    a, b, c = map(library.open, "abc")
    tables = [watched(a), watched(a.told(Given(tokens_per_step=8))), watched(b)]
    before = timed_ops(a).to_pylist()
    set_budget(monkeypatch, RESIDENTS.held_bytes(a) + RESIDENTS.held_bytes(b))
    with RESIDENTS.using(b):
        watched(c)
    assert [table() is None for table in tables] == [True, True, False]
    assert RESIDENTS.held_bytes(a) == 0
    assert timed_ops(a).to_pylist() == before


def test_the_worker_unloads_idle_runs_until_it_measures_less(library, monkeypatch):
    tables = []
    monkeypatch.setattr(memory, "give_back_memory", lambda: None)
    monkeypatch.setattr(memory, "resident_bytes", lambda: sum(bool(t()) for t in tables) << 30)
    keeper = memory.MemoryKeeper(library)
    for name in "abc":
        with keeper.request() as use:
            use(run := library.open(name))
            tables.append(watched(run))
    for gibibytes, left in ((4, "abc"), (3, "bc"), (0.5, "c")):
        set_budget(monkeypatch, gibibytes * 2**30)
        keeper.make_room()
        assert "".join(name for name, table in zip("abc", tables, strict=True) if table()) == left


def test_a_run_waits_for_room_unless_it_is_in_use_or_the_second_of_a_request(library, monkeypatch):
    a, b, c = map(library.open, "abc")
    keeper, gone = memory.MemoryKeeper(library), threading.Event()

    def ask(*runs):
        with stopping.stopped_by(gone), keeper.request() as use:
            return len([use(run) for run in runs])

    set_budget(monkeypatch, a.likely_bytes + c.likely_bytes + 1)
    with ThreadPoolExecutor(1) as pool:
        with keeper.request() as use:
            use(a)
            assert (ask(c), ask(a, b)) == (1, 2)
            waiting = pool.submit(ask, b)
            with pytest.raises(TimeoutError):
                waiting.result(0.1)
        assert waiting.result(30) == 1


def test_runs_that_do_not_fit_together_are_compared_in_turn(library, tmp_path, monkeypatch):
    paths = [library.open(name).path for name in "ab"]
    whole, runs, others_held = diff(*paths), list(map(open_run, paths)), []
    read = HostReader.read

    def counting(reader, files):
        others_held.append(sum(bool(run._current().hosts[0]._held_bytes) for run in runs))
        return read(reader, files)

    monkeypatch.setattr(HostReader, "read", counting)
    monkeypatch.setattr(stored_host.shelf.Shelf, "get", lambda *_: None)
    set_budget(monkeypatch, 1)
    assert diff(*runs) == whole
    assert others_held == [0, 0]


def test_much_op_text_stands_once_in_memory_and_in_the_cache(library, tmp_path, monkeypatch):
    path = library.open("a").path
    monkeypatch.setattr(stored_host, "_MUCH_TEXT_BYTES", 1)
    for _ in ("read", "cached"):
        profile = open_profile(path)
        texts, kinds = timed_ops(profile)["text"], profile.hosts[0].recording.kinds
        own = texts.chunk(0).dictionary.buffers()[2]
        assert own.address == kinds["long_name"].chunk(0).buffers()[2].address
        for name, text in zip(timed_ops(profile)["name"], texts.to_pylist(), strict=True):
            assert text.startswith(f"%{name} = ")
    profile.hosts[0].finish_saving()
    entries = (tmp_path / "cache" / "index").iterdir()
    assert sum(text.encode() in entry.read_bytes() for entry in entries) == 1
    with (tmp_path / "ops.parquet").open("wb") as file:
        exporter("parquet", "ops")(profile, file)
    exported = pq.read_table(tmp_path / "ops.parquet")["text"]
    assert (str(exported.type), exported.to_pylist()) == ("large_string", texts.to_pylist())


def test_a_full_worker_forgets_what_the_run_in_use_has_not_lately_needed(library, monkeypatch):
    keeper, run = memory.MemoryKeeper(library), library.open("a")
    monkeypatch.setattr(memory, "give_back_memory", lambda: None)
    monkeypatch.setattr(memory, "resident_bytes", lambda: 1 << 50)
    earlier, ops = watched(run), timed_ops(run)
    kept = []
    for _ in range(4):
        with keeper.request() as use:
            use(run)
            keeper.make_room()
            timed_ops(run)
        kept.append(earlier() is not None)
    assert kept == [True, True, True, False]
    assert timed_ops(run) is ops


@pytest.mark.parametrize("route", ["data", "data_csv"])
def test_a_long_table_of_xprof_is_written_in_parts(library, monkeypatch, route):
    request = Request("GET", route, {"run": "a", "tag": "hlo_stats"})
    router = Router(Settings(library.logdirs))
    whole = router.answer(request).body
    for module in ("tables", "op_rows", "hlo_stats"):
        monkeypatch.setattr(f"tb_tpu_profile.web.xprof.{module}.ROWS_AT_ONCE", 5)
    with router.answer(request).file as file:
        file.seek(0)
        assert file.read() == whole


@pytest.mark.parametrize("form", list(Format))
def test_a_long_table_prints_as_a_short_one_does(library, monkeypatch, capsys, form):
    def printed():
        show(Question("roofline", library.open("a").path, {"search": ""}, {}, form))
        text = capsys.readouterr().out
        if form is Format.CSV:
            return [list(map(number_or_text, row)) for row in csv.reader(text.splitlines())]
        return json.loads(text) if form is Format.JSON else text

    by_row = printed()
    monkeypatch.setattr(plain, "_MANY_ROWS", 25)
    monkeypatch.setattr(plain, "_SCREENFUL_ROWS", 25)
    assert len(timed_ops(library.open("a"))) > 25
    assert printed() == by_row


def number_or_text(cell):
    try:
        return float(cell)
    except ValueError:
        return cell
