"""Damaged, missing and changing files."""

import gzip
import os

import pytest

from tb_tpu_profile import ProfileError, open_run
from tb_tpu_profile.findings.verdict import verdict
from tb_tpu_profile.model import limits
from tb_tpu_profile.store.opening import open_profile
from tb_tpu_profile.tables.hlo.modules import readable_module
from tests.support.hlo import small_model
from tests.support.small_runs import event_count, notices, trace_json_bytes, write, xplane_bytes
from tests.support.tpu_training import Training, program_id
from tests.support.xspace import MS


@pytest.mark.parametrize("xplane", [b"", b"garbage" * 50, xplane_bytes(500)[:-300]])
def test_a_bad_xplane_falls_back_to_the_json_beside_it(tmp_path, xplane):
    file = write(tmp_path / "h.xplane.pb", xplane)
    write(tmp_path / "h.trace.json.gz", gzip.compress(trace_json_bytes(7)))
    for run in (open_run(tmp_path), open_run(file)):
        assert event_count(run) == 7
        assert notices(run)["fallback"] == "h.xplane.pb"


def test_the_same_events_are_read_once(tmp_path):
    write(tmp_path / "h.xplane.pb", xplane_bytes(5))
    write(tmp_path / "h.trace.json.gz", gzip.compress(trace_json_bytes(5)))
    write(tmp_path / "perfetto_trace.json.gz", gzip.compress(trace_json_bytes(5)))
    run = open_run(tmp_path)
    assert (run.hosts, event_count(run), notices(run)) == (["h"], 5, {})


def test_one_bad_host_does_not_hide_the_others(tmp_path):
    write(tmp_path / "good.xplane.pb")
    write(tmp_path / "bad.xplane.pb", b"\xff" * 99)
    run = open_run(tmp_path)
    assert run.view("timeline")["event_count"] == 3
    assert notices(run) == {"unreadable-file": "bad.xplane.pb"}


def test_a_run_with_nothing_readable_names_its_file(tmp_path):
    run = open_run(write(tmp_path / "bad.xplane.pb", b"\xff" * 99))
    with pytest.raises(ProfileError, match=r"bad\.xplane\.pb"):
        run.view("overview")
    assert notices(run) == {"unreadable-file": "bad.xplane.pb"}


def test_a_cut_gzip_yields_its_start(tmp_path):
    packed = gzip.compress(trace_json_bytes(5000))
    file = write(tmp_path / "h.trace.json.gz", packed[: len(packed) // 2])
    for _ in ("cold", "cached"):
        run = open_run(file)
        assert 1000 < event_count(run) < 5000
        assert notices(run) == {"truncated": file.name}


def test_a_decompression_bomb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "COMPRESSION_RATIO_APPLIES_FROM_BYTES", 1 << 20)
    file = write(tmp_path / "h.trace.json.gz", gzip.compress(b" " * (16 << 20)))
    with pytest.raises(ProfileError, match="unpacks to more than"):
        open_run(file).view("timeline")


def test_a_file_replaced_with_the_same_size_and_time_is_read_again(tmp_path):
    file = write(tmp_path / "h.xplane.pb", xplane_bytes(name="old"))
    run, before = open_run(tmp_path), file.stat()
    assert run.events()["name"][0].as_py() == "old"
    write(file, xplane_bytes(name="new"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run.events()["name"][0].as_py() == open_run(file).events()["name"][0].as_py() == "new"


def test_a_growing_file_and_a_late_host_are_noticed(tmp_path):
    whole = trace_json_bytes(100)
    write(tmp_path / "b.trace.json", whole[: len(whole) // 2])
    run = open_run(tmp_path)
    assert event_count(run) < 100
    write(tmp_path / "b.trace.json", whole)
    assert (event_count(run), notices(run)) == (100, {})
    write(tmp_path / "a.trace.json", whole)
    assert run.hosts == ["a", "b"]
    assert run.sql("SELECT count(DISTINCT id) FROM events")[0][0].as_py() == 200


@pytest.mark.parametrize("accident", [os.unlink, lambda path: os.truncate(path, 10)])
def test_old_offsets_are_never_used_on_a_changed_file(tmp_path, accident):
    file = write(tmp_path / "h.xplane.pb")
    recording = open_profile(file).hosts[0].recording
    accident(file)
    with pytest.raises(ProfileError, match=r"h\.xplane\.pb was changed or removed"):
        recording.arguments([0])


def _touch(path):
    os.utime(path, ns=(0, 0))


def _halve(path):
    os.truncate(path, path.stat().st_size // 2)


def _with_hlo(folder):
    hlo = {f"jit_train_step({program_id('jit_train_step')})": small_model().bytes()}
    return next(Training(steps=4, load_ps=20 * MS, hlo=hlo).save(folder).iterdir())


@pytest.mark.parametrize("accident", [_touch, _halve])
def test_a_change_during_the_read_is_the_verdict(tmp_path, accident):
    profile = open_profile(file := _with_hlo(tmp_path))
    assert profile.hosts
    accident(file)
    assert "changed while it was read" in verdict(profile).text


def test_a_change_is_told_where_it_leaves_nothing_to_read(tmp_path):
    (host,) = open_profile(file := write(tmp_path / "h.xplane.pb")).hosts
    write(file, b"\xff" * 999)
    assert [notice.code for notice in host.notices] == ["still-changing", "unreadable-file"]


def test_a_change_before_the_hlo_is_read_is_not_passed_over(tmp_path):
    (host,) = open_profile(file := _with_hlo(tmp_path)).hosts
    (name,) = host.modules
    _touch(file)
    with pytest.raises(ProfileError, match="was changed or removed"):
        readable_module(host, name)


def test_hosts_share_the_earliest_hosts_wall_clock(tmp_path):
    write(tmp_path / "a.xplane.pb", xplane_bytes(1, start_ns=10**18 + 250))
    write(tmp_path / "b.xplane.pb", xplane_bytes(1, start_ns=10**18))
    write(tmp_path / "c.xplane.pb", xplane_bytes(1, start_ns=10**18 + 10**15))
    run = open_run(tmp_path)
    events = run.events().to_pydict()
    assert dict(zip(events["host"], events["start_ns"], strict=True)) == {"a": 250, "b": 0, "c": 0}
    assert "hosts-not-aligned" in notices(run)


def test_the_log_directory_is_never_written_to(tmp_path):
    write(tmp_path / "plugins/profile/run/h.trace.json.gz", gzip.compress(trace_json_bytes()))
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert open_run(tmp_path).view("timeline")["event_count"] == 3
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before
