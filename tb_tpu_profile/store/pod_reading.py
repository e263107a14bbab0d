"""Summarising many hosts side by side: in threads, in helper processes or on a Dask cluster."""

import collections
import contextlib
import functools
import gc
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)

import numpy as np

from tb_tpu_profile.model.meanwhile import usable_cores
from tb_tpu_profile.model.profile import whole_run_summaries
from tb_tpu_profile.store import budgets, filesystems
from tb_tpu_profile.store.host import StoredHost, Summarised, summarise
from tb_tpu_profile.store.progress import Progress
from tb_tpu_profile.store.run_files import HostFiles
from tb_tpu_profile.store.without_pandas import WithoutPandas

_CHECK_SECONDS = 1.0
_MOST_WORKERS = 4  # beyond that, keeping the results in this process is what takes the time
_HOSTS_PER_HELPER = 24  # starting one costs as much as reading about ten
_DEPTH = 2  # a worker has its next host before it finishes one
_DOWNLOADS = 8
_MEMORY_PER_FILE_BYTE = 3
# Other file systems may exist only in this process, as `memory://` does.
_REACHABLE = ("gs://", "gcs://", "s3://", "s3a://")

Workers = dict[Executor, Callable[[], int]]  # how many hosts each can read at once
Outcome = Callable[[Future[Summarised], str], Summarised | None]


def summarise_hosts(
    hosts: Sequence[StoredHost], hlo: HostFiles, progress: Progress, scheduler: str | None
) -> None:
    with progress.task("Reading hosts", len(hosts)) as advance, contextlib.ExitStack() as stack:
        if scheduler:
            hosts = _on_cluster(hosts, hlo, scheduler, advance)
        if hosts:
            workers = _local_workers(hosts, stack)
            _share_out(hosts, hlo, workers, lambda future, _: future.result(), advance)


def _share_out(
    hosts: Sequence[StoredHost],
    hlo: HostFiles,
    workers: Workers,
    outcome: Outcome,
    advance: Callable[[int], None],
) -> list[StoredHost]:
    """Returns the hosts with no outcome. Few are under way at a time, so results never pile up.

    When a pool breaks, the others take over its hosts.
    """
    waiting, left = collections.deque(hosts), []
    running: dict[Future[Summarised], tuple[Executor, StoredHost]] = {}
    while waiting or running:
        for pool, capacity in workers.items():
            busy = sum(pool is other for other, _ in running.values())
            with contextlib.suppress(BrokenExecutor):
                for _ in range(min(_DEPTH * capacity() - busy, len(waiting))):
                    future = pool.submit(_summarise, waiting[0].files, hlo)
                    running[future] = pool, waiting.popleft()
        for future in wait(running, _CHECK_SECONDS, FIRST_COMPLETED).done:
            _, host = running.pop(future)
            try:
                done = outcome(future, host.name)
            except BrokenExecutor:
                waiting.append(host)
                continue
            if done:
                host.take(done)
                advance(1)
            else:
                left.append(host)
    return left


@functools.cache
def _let_malloc_keep_memory() -> None:
    """glibc returns freed memory to the system, to fault it in again for the next host, unless
    it has seen a larger block freed."""
    np.empty(16 << 20, np.uint8)


def _summarise(files: HostFiles, hlo: HostFiles) -> Summarised:
    _let_malloc_keep_memory()
    return summarise(files, hlo)


def _local_workers(hosts: Sequence[StoredHost], stack: contextlib.ExitStack) -> Workers:
    """A host of ordinary size is mostly interpreter time, which threads cannot share out."""
    files = [file for host in hosts for file in host.files.files]
    remote = [file.path for file in files if filesystems.is_remote(file.path)]
    largest = max((file.size for file in files), default=0) * _MEMORY_PER_FILE_BYTE
    fitting = max(budgets.memory_bytes() // max(largest, 1), 1)
    helpers = min(usable_cores(), _MOST_WORKERS, fitting, len(hosts) // _HOSTS_PER_HELPER + 1) - 1
    workers: Workers = {}
    if helpers and all(path.startswith(_REACHABLE) for path in remote):
        import loky  # the standard pool would run the user's main script again in each process

        with contextlib.suppress(OSError, NotImplementedError):  # as without /dev/shm
            pool = loky.ProcessPoolExecutor(helpers, initializer=_start, initargs=[os.getpid()])
            stack.callback(pool.shutdown, kill_workers=True)
            workers[pool] = lambda: helpers
    threads = min(_DOWNLOADS if remote else 1 if workers else 2, fitting - helpers)
    here = ThreadPoolExecutor(threads, "host")
    stack.callback(here.shutdown, cancel_futures=True)
    return {here: lambda: threads} | workers


def _start(parent: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(_CHECK_SECONDS)
        os._exit(0)

    if os.getppid() == parent:  # on Windows a launcher may stand between them
        threading.Thread(target=end_with_parent, daemon=True).start()
    sys.meta_path.insert(0, WithoutPandas())
    whole_run_summaries()
    gc.freeze()  # or each collection would walk all those modules again


def _on_cluster(
    hosts: Sequence[StoredHost], hlo: HostFiles, scheduler: str, advance: Callable[[int], None]
) -> list[StoredHost]:
    """Returns the hosts that the workers could not read."""
    from tb_tpu_profile.store.cluster import Cluster

    with Cluster(scheduler) as cluster:

        def outcome(future: Future[Summarised], host: str) -> Summarised | None:
            done = cluster.result_of(future, host)
            return done if done and done.lasting else None

        left = _share_out(hosts, hlo, {cluster.executor: cluster.capacity}, outcome, advance)
    if left:
        logging.getLogger(__name__).warning(
            "The Dask workers could not read %s%s, so this machine does. Workers"
            " need the same paths and credentials, and memory for a whole host.",
            left[0].name,
            f" and {len(left) - 1} more" if left[1:] else "",
        )
    return left
