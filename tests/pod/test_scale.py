"""Reading a pod host by host, on this machine and on a real Dask cluster."""

import contextlib
import json
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from tb_tpu_profile import ProfileError, diff, open_run
from tb_tpu_profile.api.answers import answer
from tb_tpu_profile.api.sql_tables import TABLES
from tb_tpu_profile.api.views import VIEWS
from tb_tpu_profile.store import background, cluster, pod_reading
from tb_tpu_profile.store.host import StoredHost
from tb_tpu_profile.store.opening import open_profile
from tb_tpu_profile.store.reading import HostReader
from tb_tpu_profile.web.messages import Request
from tb_tpu_profile.web.routes.table import Router
from tb_tpu_profile.web.routes.xprof import TOOLS
from tb_tpu_profile.web.settings import Settings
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
def expected(folder, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TB_TPU_PROFILE_CACHE", str(tmp_path_factory.mktemp("cache")))
        return results(open_run(folder))


def cached(cache, text):
    for writer in threading.enumerate():
        if not writer.daemon and writer is not threading.current_thread():
            writer.join(1)
    return any(text in file.read_bytes() for file in (cache / "index").iterdir())


def test_each_host_is_read_once_for_all_views_and_no_events_are_kept(folder, reads, cache):
    run = open_run(folder)
    for name in VIEWS.keys() - {"timeline"}:
        run.view(name)
    for table in TABLES:
        if table.streamed_schema is None and table.name != "time_spent":  # as large as the events
            run.sql(f"SELECT * FROM {table.name}")
    assert diff(run, run)["ops"]
    router = Router(Settings({"": str(folder)}))
    for tag, tool in TOOLS.items():
        if tool.hosts != "one" and tool.view != "timeline":
            reply = router.answer(Request("GET", "data", {"run": run.name, "tag": tag}))
            assert reply.status == 200 or tag != "overview_page"
    assert sorted(reads) == sorted(run.hosts)
    assert not cached(cache, b"hlo_category")

    reads.clear()
    assert open_run(folder).view("pod")["stragglers"][0]["host"] == "worker-7"
    assert reads == []
    assert run.view("timeline", hosts="worker-7")["event_count"]
    assert reads == ["worker-7"]
    assert cached(cache, b"hlo_category")


def test_results_so_far(folder, monkeypatch):
    go_on, summarise = threading.Event(), pod_reading.summarise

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


@pytest.mark.parametrize("dies", [False, True])
def test_helper_processes_give_the_same_and_may_die(folder, expected, monkeypatch, reads, dies):
    monkeypatch.setattr(pod_reading, "_HOSTS_PER_HELPER", 2)
    monkeypatch.setattr(pod_reading, "usable_cores", lambda: 2)
    earlier, take = set(psutil.Process().children()), StoredHost.take

    def helpers():
        started = set(psutil.Process().children()) - earlier
        return [child for child in started if "LokyProcess" in " ".join(child.cmdline())]

    def killing(host, done):
        monkeypatch.setattr(StoredHost, "take", take)
        (helper,) = helpers()
        helper.kill()
        take(host, done)

    if dies:
        monkeypatch.setattr(StoredHost, "take", killing)
    assert results(open_run(folder)) == expected
    assert len(reads) == HOSTS if dies else 0 < len(reads) < HOSTS
    assert helpers() == []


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
        assert not cached(cache, b"XLA Modules")

        take = StoredHost.take

        def killing(host, done):
            if workers[0].poll() is None:  # stopped first, so that it dies with hosts in hand
                workers[0].send_signal(signal.SIGSTOP)
                threading.Timer(1, workers[0].kill).start()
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
        assert workers[0].wait(10) < 0
        assert 0 < len(reads) == len(set(reads)) < HOSTS
