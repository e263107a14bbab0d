import errno
import gzip
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tb_tpu_profile import open_run
from tb_tpu_profile.api import answers
from tb_tpu_profile.api.plain import to_json
from tb_tpu_profile.model.profile import Summary
from tb_tpu_profile.readers.xplane import reader
from tb_tpu_profile.store import cache as cache_module
from tb_tpu_profile.store import host as stored
from tb_tpu_profile.store.cache import Cache
from tb_tpu_profile.store.opening import open_profile
from tests.support.small_runs import event_count, trace_json_bytes, write, xplane_bytes


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TB_TPU_PROFILE_CACHE", str(tmp_path / "cache"))
    return Cache()


@pytest.fixture
def file(tmp_path):
    return write(tmp_path / "logs/h.xplane.pb.gz", gzip.compress(xplane_bytes(50)))


@pytest.fixture
def reads(monkeypatch):
    paths, read = [], reader.read
    monkeypatch.setattr(reader, "read", lambda source: paths.append(source.path) or read(source))
    return paths


def works(file):
    run = open_run(file)
    return event_count(run) == len(run.sql("SELECT * FROM args")) == 50


def test_reopening_reads_no_file_until_the_code_changes(cache, file, reads, monkeypatch):
    assert works(file) and works(file)
    assert len(reads) == 1
    monkeypatch.setattr(cache_module, "code_version", lambda: "another release")
    assert works(file)
    assert len(reads) == 2


def test_simultaneous_questions_share_one_read(cache, file, reads):
    run = open_run(file)
    with ThreadPoolExecutor(8) as pool:
        counts = pool.map(lambda _: run.view("timeline")["event_count"], range(8))
    assert (set(counts), len(reads)) == ({50}, 1)


def flip_a_byte(data):
    return data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]


@pytest.mark.parametrize(
    "damage", [lambda d: b"", lambda d: d[:-9], lambda d: bytes(len(d)), flip_a_byte]
)
def test_a_corrupt_cache_is_rebuilt(cache, file, reads, damage):
    assert works(file)
    for entry in Path(cache.folder).iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert works(file)
    assert len(reads) == 2


@pytest.mark.parametrize("packed", [False, True])
def test_a_zeroed_page_in_a_large_entry_changes_no_answer(cache, tmp_path, packed):
    data = trace_json_bytes(200_000)
    file = write(tmp_path / "logs/h.trace.json", gzip.compress(data, 1) if packed else data)

    def answers():
        recording = open_profile(file).hosts[0].recording
        recording.arguments(np.arange(len(recording)))  # which raises if the text is not as it was
        return recording.start_ps.sum(), recording.duration_ps.sum()

    before = answers()
    for writer in threading.enumerate():
        if not writer.daemon and writer is not threading.current_thread():
            writer.join(1)
    large = [entry for entry in Path(cache.folder).iterdir() if entry.stat().st_size > 4 << 20]
    assert len(large) == 1 + packed
    for entry in large:
        with entry.open("r+b") as opened:
            opened.seek(1_234_567 // 4096 * 4096)
            opened.write(bytes(4096))
    assert answers() == before


def test_a_cache_that_cannot_be_made_is_done_without(tmp_path, file, monkeypatch):
    monkeypatch.setenv("TB_TPU_PROFILE_CACHE", str(write(tmp_path / "a-file", b"")))
    assert works(file)


def test_a_size_that_is_no_number_is_reported_once(cache, file, monkeypatch, caplog):
    monkeypatch.setenv("TB_TPU_PROFILE_CACHE_GIB", "2 GB")
    assert works(file) and works(file)
    assert caplog.messages == ["TB_TPU_PROFILE_CACHE_GIB is ignored: '2 GB' is not a number."]


def test_a_full_cache_leaves_nothing_half_written(cache, file, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cache_module, "_blocks", full)  # after the data, before its hashes
    assert works(file)
    assert list(Path(cache.folder).iterdir()) == []


def test_a_kill_while_saving_is_harmless_and_its_remains_are_swept(cache, file):
    dying = f"""
import os, tb_tpu_profile
os.replace = lambda *_: os._exit(9)
tb_tpu_profile.open_run({str(file)!r}).events()
"""
    assert subprocess.run([sys.executable, "-c", dying]).returncode == 9
    (remains,) = Path(cache.folder).iterdir()
    os.utime(remains, (0, 0))
    assert works(file)
    assert not remains.exists()


def test_the_entries_used_longest_ago_make_room(cache):
    cache.limit_bytes = 20 << 20
    contents = os.urandom(8 << 20)
    first, second, third = map(cache.key, "abc")
    foreign = write(Path(cache.folder) / "notes.txt", b"mine")
    for age, key in enumerate((first, second)):
        assert cache.put(key, contents)
        os.utime(Path(cache.folder) / key, (age, age))
    assert cache.get(first) == contents
    cache.put(third, contents)
    assert [bool(cache.open(key)) for key in (first, second, third)] == [True, False, True]
    assert foreign.exists()


def test_hosts_over_the_memory_budget_are_unloaded_and_come_back(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("TB_TPU_PROFILE_MEMORY_GIB", "0")
    first, second = (open_profile(write(tmp_path / n / "h.xplane.pb")).hosts[0] for n in "ab")
    before = first.recording
    assert first.recording is before
    assert len(second.recording) == 3
    assert first.recording is not before
    assert first.recording.start_ps.tolist() == before.start_ps.tolist()


def test_a_first_screen_is_kept_for_the_same_files_and_hosts_only(cache, tmp_path, monkeypatch):
    for host, events in (("a", 3), ("b", 4)):
        write(tmp_path / f"logs/{host}.xplane.pb", xplane_bytes(events))
    first = open_run(tmp_path / "logs").view("timeline")
    with monkeypatch.context() as patch:
        patch.setattr(answers, "why_unavailable", lambda *_: pytest.fail("worked out again"))
        assert open_run(tmp_path / "logs").view("timeline") == first
    assert open_run(tmp_path / "logs").view("timeline", hosts=["b"])["event_count"] == 4
    write(tmp_path / "logs/a.xplane.pb", xplane_bytes(5))
    assert open_run(tmp_path / "logs").view("timeline")["event_count"] == 9


def test_a_first_screen_is_encoded_once_and_comes_back_without_arrow(cache, file, monkeypatch):
    encoded = []
    monkeypatch.setattr(answers, "to_json", lambda r: encoded.append(to_json(r)) or encoded[-1])
    assert answers.answer_json(open_profile(file), "overview", {}) is encoded[0]
    assert len(encoded) == 1
    code = (
        f"import sys, tb_tpu_profile as t; print(t.open_run({str(file)!r}).view('overview')"
        "['verdict'] > '', {'numpy', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True set()\n"


def test_one_host_works_out_only_the_tables_that_are_asked_for(cache, file):
    computed = []
    schema = pa.schema([("x", pa.int64())])
    lazy = Summary("lazy", schema, lambda _: computed.append(1) or schema.empty_table(), False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stored, "whole_run_summaries", lambda: [lazy])
        open_run(file).view("overview")
    assert not computed
    for _ in ("cold", "cached"):
        assert open_profile(file).table(lazy).column_names == ["host", "x"]
    assert len(computed) == 1
