"""Clients browse a real TensorBoard, over more runs than stay open. Every reply is checked.

    python -m benchmarks.soak [--seconds 600] [--clients 16] [--think 0.5]

The right replies come from this process, one question at a time, with a cache of its own.
"""

import argparse
import hashlib
import json
import os
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from tb_tpu_profile.web.messages import Request
from tb_tpu_profile.web.routes.table import Router
from tb_tpu_profile.web.settings import Settings
from tests.support.every_file import gpu_and_cpu_space, tpu_job
from tests.support.every_question import questions
from tests.support.tensorboard import TensorBoard

RUNS = 20
# Small enough that hosts are unloaded, and cache entries evicted, all the time.
_TIGHT = {"TB_TPU_PROFILE_MEMORY_GIB": "0.001", "TB_TPU_PROFILE_CACHE_GIB": "0.002"}
_QUESTIONS_PER_VISIT = 8
_SAMPLES = 10


class Question(NamedTuple):
    route: str
    params: dict[str, str]
    status: int
    digest: bytes


def save_runs(logdir: Path) -> None:
    for number in range(RUNS):
        if number % 10 == 9:
            gpu_and_cpu_space().save(logdir, run=f"run-{number}")
        else:
            hosts = 6 if number == 0 else 1 + (number % 4 == 0)
            tpu_job(steps=10 + number, hosts=hosts, seed=number).save(logdir, f"run-{number}")


def right_replies(router: Router, run: str) -> list[Question]:
    asked = []

    def ask(route: str, **params: str) -> Any:
        params["run"] = run
        reply = router.answer(Request("GET", route, params))
        asked.append(Question(route, params, reply.status, hashlib.sha1(reply.body).digest()))
        return (
            json.loads(reply.body) if route.startswith("api/view") and reply.status == 200 else {}
        )

    ask("data", tag="hlo_stats")  # waits for every host, which the tab's routes do not
    for route, params in questions(ask, run):
        ask(route, **params)
    return asked


def browse(
    server: TensorBoard, runs: list[list[Question]], client: int, deadline: float, think: float
) -> tuple[list[float], int]:
    """How long each reply took, and how many were wrong."""
    chance, waits, wrong = random.Random(client), [], 0
    while time.monotonic() < deadline:
        run = chance.choice(runs)
        for question in (run[0], *chance.sample(run, _QUESTIONS_PER_VISIT)):
            started = time.monotonic()
            if started > deadline:
                break
            reply = server.get(question.route, **question.params)
            waits.append(time.monotonic() - started)
            if (reply.status, hashlib.sha1(reply.body).digest()) != question[2:]:
                wrong += 1
                print(f"Wrong: {question[:2]} gave {reply.status} {reply.body[:200]!r}", flush=True)
            time.sleep(chance.uniform(0, 2 * think))
    return waits, wrong


def soak(folder: Path, seconds: float, clients: int, think: float) -> bool:
    save_runs(logdir := folder / "logs")
    os.environ["TB_TPU_PROFILE_CACHE"] = str(folder / "reference-cache")
    router = Router(Settings({"": str(logdir)}))
    runs = [right_replies(router, f"run-{number}") for number in range(RUNS)]
    env = os.environ | _TIGHT | {"TB_TPU_PROFILE_CACHE": str(folder / "cache")}
    with TensorBoard("--logdir", logdir, env=env) as server, ThreadPoolExecutor(clients) as pool:
        server.get("runs")
        (worker,) = server.workers()
        deadline = time.monotonic() + seconds
        visits = [pool.submit(browse, server, runs, n, deadline, think) for n in range(clients)]
        print(
            "| Seconds | Worker MiB | Threads | Open files | TensorBoard MiB |\n" + "|---" * 5 + "|"
        )
        for sample in range(1, _SAMPLES + 1):
            time.sleep(seconds / _SAMPLES)
            ours, theirs = (each.memory_info().rss >> 20 for each in (worker, server.process))
            cells = (
                round(sample * seconds / _SAMPLES),
                ours,
                worker.num_threads(),
                worker.num_fds(),
                theirs,
            )
            print("|", " | ".join(map(str, cells)), "|", flush=True)
        results = [visit.result() for visit in visits]
    waits = [wait for each, _ in results for wait in each]
    wrong = sum(count for _, count in results)
    print(
        f"\n{len(waits):,} replies, {wrong:,} wrong; "
        f"median {statistics.median(waits):.2f} s, longest {max(waits):.1f} s"
    )
    return not wrong


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--think", type=float, default=0.5, help="mean seconds between requests")
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(0 if soak(Path(temporary), **vars(parser.parse_args())) else 1)
