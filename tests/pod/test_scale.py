"""Reading a pod host by host, on this machine and on a real Dask cluster."""

import contextlib
import json
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tb_tpu_profile import ProfileError, diff, open_run
from tb_tpu_profile.api.answers import answer
from tb_tpu_profile.api.views import VIEWS
from tb_tpu_profile.store import background, cluster, local_workers, pod_reading, summarising
from tb_tpu_profile.store.host import StoredHost
from tb_tpu_profile.store.opening import open_profile
from tb_tpu_profile.store.reading import HostReader
from tests.support.buckets import serve_buckets
from tests.support.tpu_training import Training

HOSTS = 12


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Training(hosts=HOSTS, slow_hosts={7: 1.2}).save(tmp_path_factory.mktemp("pod"))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TB_TPU_PROFILE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def reads(monkeypatch):
    """The hosts whose files this process has read."""
    names, read = [], HostReader.read

    def noting(reader, host):
        names.extend([host.name] if host.files else [])
        return read(reader, host)

    monkeypatch.setattr(HostReader, "read", noting)
    return names


def results(run):
    return [run.view(name) for name in ("overview", "pod", "ops", "steps")]


@pytest.fixture(scope="module")
def expected(folder):
    return results(open_run(folder))


def test_each_host_is_read_once_for_all_views_and_no_events_are_kept(folder, reads, cache):
    run = open_run(folder)
    for name in VIEWS.keys() - {"timeline"}:
        run.view(name)
    for table in ("steps", "ops", "framework_ops", "kernels", "modules", "findings", "notices"):
        run.sql(f"SELECT * FROM {table}")
    assert sorted(reads) == sorted(run.hosts)
    assert diff(run, run)["ops"]  # which reads them once more
    assert not any(b"hlo_category" in file.read_bytes() for file in (cache / "index").iterdir())

    reads.clear()
    assert open_run(folder).view("pod")["stragglers"][0]["host"] == "worker-7"
    assert reads == []
    assert run.view("timeline", hosts="worker-7")["event_count"]
    assert reads == ["worker-7"]


def test_results_so_far(folder, monkeypatch):
    go_on, summarise = threading.Event(), summarising.summarise

    def held_up(files, hlo):
        assert int(files.name.split("-")[1]) < 5 or go_on.wait(120)
        return summarise(files, hlo)

    monkeypatch.setattr(pod_reading, "summarise", held_up)
    monkeypatch.setattr(background, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(background, "_STEADY_SECONDS", 0)
    profile = open_profile(folder)
    try:
        glimpse = profile.so_far()
        assert 1 <= glimpse.read_so_far == len(glimpse.hosts) <= 5
        assert answer(glimpse, "pod", {})["host_count"] == glimpse.read_so_far
        assert answer(profile.select(["worker-11"]).so_far(), "timeline", {})["event_count"]
    finally:
        go_on.set()
    profile.prepare()
    while profile.so_far() is not profile:
        time.sleep(0.01)
    assert answer(profile, "pod", {})["host_count"] == HOSTS


def test_helper_processes_give_the_same_and_may_die(folder, expected, monkeypatch, reads):
    monkeypatch.setattr(local_workers, "_HOSTS_PER_HELPER", 2)
    monkeypatch.setattr(local_workers, "_cores", lambda: 2)
    ask, answered, ready = local_workers._Helper.ask, [], threading.Event()

    def dies_at_the_third(helper, message):
        if len(answered) == 3:
            helper._process.kill()
        answered.append(ask(helper, message))
        ready.set()
        return answered[-1]

    take = StoredHost.take
    monkeypatch.setattr(local_workers._Helper, "ask", dies_at_the_third)
    monkeypatch.setattr(StoredHost, "take", lambda *both: ready.wait(120) and take(*both))
    assert results(open_run(folder)) == expected
    # Its greeting and two hosts, and maybe one more that it had been given by then.
    assert len(answered) in (3, 4)
    assert len(reads) == HOSTS - (len(answered) - 1)


@pytest.mark.parametrize("accident", ["no cache", "evicted", "damaged"])
def test_summaries_that_the_cache_loses_are_made_again(folder, expected, cache, reads, accident):
    if accident == "no cache":
        cache.write_text("a file")
    run = open_run(folder)
    assert run.view("steps") == expected[3]
    for entry in cache.glob("index/*"):
        if accident == "evicted":
            entry.unlink()
        else:
            entry.write_bytes(bytes(entry.stat().st_size))
    assert results(run) == expected
    assert len(reads) == HOSTS * (1 if accident == "no cache" else 2)


def test_dask_is_not_imported_without_a_scheduler(folder):
    code = (
        f"import sys, tb_tpu_profile as t; t.open_run({str(folder)!r}).view('pod');"
        "print({'dask', 'distributed'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_without_the_extra(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ProfileError, match=r"pip install 'tb-tpu-profile\[dask\]'"):
        open_run(folder, scheduler="tcp://127.0.0.1:1").view("pod")


def test_a_scheduler_that_cannot_be_reached(folder, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ProfileError, match=f"scheduler at {address} cannot be reached"):
            open_run(folder, scheduler=address).view("pod")


@contextlib.contextmanager
def dask(*arguments):
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command = [str(Path(sys.executable).with_name("dask")), *map(str, arguments), *loopback]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def address_in(file):
    for _ in range(1200):
        with contextlib.suppress(OSError, ValueError):
            return json.loads(file.read_text())["address"]
        time.sleep(0.1)
    raise TimeoutError("the scheduler did not start")


def test_a_real_cluster_gives_the_same_even_if_a_worker_is_killed(
    folder, expected, tmp_path, monkeypatch, reads, cache
):
    distributed = pytest.importorskip("distributed")
    file = tmp_path / "scheduler.json"
    with contextlib.ExitStack() as stack:
        bucket = stack.enter_context(serve_buckets("gs")).new_bucket()
        bucket.put_folder(folder, "pod")
        stack.enter_context(dask("scheduler", "--port", 0, "--scheduler-file", file))
        address = address_in(file)
        with monkeypatch.context() as patch, pytest.raises(ProfileError, match="no workers"):
            patch.setattr(cluster, "WORKERLESS_SECONDS", 0)
            open_run(folder, scheduler=address).view("pod")

        options = ["--nthreads", 1, "--no-nanny", "--local-directory", tmp_path]
        workers = [stack.enter_context(dask("worker", address, *options)) for _ in range(2)]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        assert results(open_run(folder, scheduler=address)) == expected

        assert open_run(f"{bucket.url}/pod", scheduler=address).view("pod") == expected[1]
        assert len(bucket.downloads("worker-7.xplane.pb")) == 1
        assert not any(b"XLA Modules" in file.read_bytes() for file in (cache / "index").iterdir())

        take = StoredHost.take

        def killing(host, done):
            workers[0].kill()
            take(host, done)

        monkeypatch.setattr(StoredHost, "take", killing)
        monkeypatch.setenv("TB_TPU_PROFILE_CACHE", str(tmp_path / "another cache"))
        assert results(open_run(folder, scheduler=address)) == expected
        assert workers[0].wait(10) < 0
        assert reads == []

        # Dask gives up on a host that has been on too many workers when they died.
        workers[0] = stack.enter_context(dask("worker", address, *options))
        with distributed.Client(address, set_as_default=False) as client:
            client.run_on_scheduler(
                lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0)
            )
            client.wait_for_workers(2, timeout=120)
        monkeypatch.setenv("TB_TPU_PROFILE_CACHE", str(tmp_path / "a third cache"))
        assert results(open_run(folder, scheduler=address)) == expected
        assert len(reads) < HOSTS
