import gzip
import json
import os
import threading
import time
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pyarrow as pa
import pytest

from tb_tpu_profile.model import stopping
from tb_tpu_profile.model.columns import to_numpy
from tb_tpu_profile.model.memo import Memo
from tb_tpu_profile.web.messages import Request
from tb_tpu_profile.web.routes.table import Router
from tb_tpu_profile.web.settings import Settings
from tests.support.eventually import eventually
from tests.support.tensorboard import TensorBoard
from tests.support.tpu_training import Training


@pytest.fixture
def server(tmp_path):
    Training().save(tmp_path)
    with TensorBoard("--logdir", tmp_path) as started:
        yield started


def save_slow_run(logdir):
    folder = logdir / "plugins" / "profile" / "slow"
    folder.mkdir()
    event = b'{"ph":"X","pid":1,"tid":1,"name":"e","ts":%d,"dur":1}'
    block = b",".join(event % (2 * i) for i in range(20_000))
    with gzip.open(folder / "host.trace.json.gz", "wb", compresslevel=1) as file:
        file.write(b'{"traceEvents":[' + b",".join([block] * 100) + b"]}")


def test_killing_the_worker_during_a_read_gives_a_message_and_then_a_new_worker(server, tmp_path):
    save_slow_run(tmp_path)
    assert server.get("api/view/ops", run="run").status == 200
    (first,) = server.workers()
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(server.get, "api/view/timeline", run="slow")
        while not server.get("api/progress", run="slow").json():
            assert not reading.done(), "the read showed no progress"
            time.sleep(0.005)
        first.kill()
        answer = reading.result()
    assert answer.status == 503
    assert "was killed" in answer.text
    assert "unavailable" not in server.get("api/view/ops", run="run").json()
    (second,) = server.workers()
    assert second.pid != first.pid


def test_a_worker_killed_in_an_export_leaves_no_file(tmp_path, tmp_path_factory):
    Training().save(tmp_path)
    save_slow_run(tmp_path)
    scratch = tmp_path_factory.mktemp("scratch")
    with TensorBoard("--logdir", tmp_path, env={**os.environ, "TMPDIR": str(scratch)}) as server:

        def open_scratch_files():
            return [link for link in descriptors(worker) if link.startswith(f"{scratch}/")]

        assert json.loads(server.get("api/export", run="run", to="chrome").body)["traceEvents"]
        (worker,) = server.workers()
        eventually(lambda: not open_scratch_files())
        before = set(scratch.rglob("*"))
        with ThreadPoolExecutor(1) as pool:
            exporting = pool.submit(server.get, "api/export", run="slow", to="chrome")
            eventually(open_scratch_files)
            worker.kill()
            assert exporting.result().status == 503
        assert set(scratch.rglob("*")) == before


def test_an_abandoned_query_stops_and_lets_the_next_one_run(server):
    query = urllib.parse.quote("SELECT sum(hash(range)) FROM range(1e15::bigint)")
    url = f"{server.url}data/plugin/tpu_profile/api/sql?run=run&query={query}"
    assert server.get("api/sql", run="run", query="SELECT 1").status == 200
    for _ in range(3):
        with pytest.raises(TimeoutError):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=0.7)
    started = time.monotonic()
    assert server.get("api/sql", run="run", query="SELECT 1").status == 200
    assert time.monotonic() - started < 45  # each of them would have had a minute
    assert server.workers()[0].cpu_percent(0.5) < 10


def test_an_abandoned_view_stops_between_tables_and_spoils_nothing(tmp_path):
    router, gone = Router(Settings({"": str(Training().save(tmp_path))})), threading.Event()
    (run,) = json.loads(router.answer(Request("GET", "runs", {})).body)
    overview = Request("GET", "api/view/overview", {"run": run})
    answers = iter([False] * 12)
    gone.is_set = lambda: next(answers, True)
    with stopping.stopped_by(gone), pytest.raises(stopping.Abandoned):
        router.answer(overview)
    result = json.loads(router.answer(overview).body)
    assert "The TPU itself limits" in result["verdict"]
    assert not result["failed_checks"]


def test_abandoned_work_stops_within_a_table_unless_another_request_waits_for_it():
    memo, gone, results = Memo(), threading.Event(), []
    other = threading.Thread(target=lambda: results.append(memo.get("table", lambda: "again")))

    def work(is_shared):
        if is_shared:
            other.start()
            eventually(lambda: len(memo._turns["table"][1]) == 2)
        gone.set()
        return to_numpy(pa.array([7]))[0]

    with stopping.stopped_by(gone):
        with pytest.raises(stopping.Abandoned):
            memo.get("table", lambda: work(False))
        gone.clear()
        assert memo.get("table", lambda: work(True)) == 7
    other.join()
    assert results == [7]


def descriptors(process):
    folder = Path(f"/proc/{process.pid}/fd")
    if not folder.exists():
        pytest.skip("needs /proc")
    return [os.path.realpath(link) for link in folder.iterdir()]


def test_the_worker_starts_with_the_tab_and_ends_with_tensorboard(server):
    assert server.workers() == []
    assert server.get("index.js").status == 200
    (worker,) = server.workers()
    assert server.get("runs").json() == ["run"]
    server.process.kill()
    server.process.wait()
    deadline = time.monotonic() + 30
    while is_running(worker):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE  # a container may have nobody to reap it
    except psutil.NoSuchProcess:
        return False
