import lzma
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tb_tpu_profile import demo, list_runs, open_run
from tb_tpu_profile.demo import live
from tests.support.peers import require


def rules_raised(run):
    return open_run(run).sql("SELECT rule FROM findings")["rule"].to_pylist()


def test_without_jax_there_are_two_recorded_runs(monkeypatch):
    monkeypatch.setattr(live, "is_available", lambda: False)
    with demo.prepare() as (logdir, address):
        runs = {run["name"]: run["path"] for run in list_runs(logdir)}
        assert (address, sorted(runs)) == (None, ["healthy", "input-starved"])
        assert open_run(runs["healthy"]).view("overview")["step_count"] >= 15
        assert "input-bound" not in rules_raised(runs["healthy"])
        assert rules_raised(runs["input-starved"])[0] == "input-bound"
    assert not Path(logdir).exists()


def test_the_recorded_runs_are_small_and_name_no_machine():
    files = list(demo.RUNS.glob("*/*"))
    assert 0 < sum(file.stat().st_size for file in files) < 500_000
    for file in files:
        data = lzma.decompress(file.read_bytes())
        assert b"job.py" in data and not re.search(rb"[/\\]\w+\.py", data)


def test_with_jax_a_live_job_is_recorded_and_ends_with_the_demo():
    require("jax")
    with demo.prepare() as (logdir, address):
        newest, *recorded = list_runs(logdir)
        assert (newest["hosts"], len(recorded)) == ([address.replace(":", "_")], 2)
        scopes = open_run(logdir).sql("SELECT scope FROM ops")["scope"].drop_null().to_pylist()
        assert any("layer_1" in scope and "attention" in scope for scope in scopes)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(address.partition(":")[2])))


def test_the_job_ends_when_its_parents_pipe_closes():
    require("jax")
    job = Path(live.__file__).with_name("job.py")
    assert subprocess.run([sys.executable, job], input=b"", timeout=200).returncode == 0
