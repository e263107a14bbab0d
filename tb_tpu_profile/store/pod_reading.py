"""Summarising many hosts side by side, on this machine or on a Dask cluster."""

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait

from tb_tpu_profile.store.host import StoredHost, Summarised
from tb_tpu_profile.store.local_workers import LocalWorkers
from tb_tpu_profile.store.progress import Progress
from tb_tpu_profile.store.run_files import HostFiles
from tb_tpu_profile.store.summarising import summarise

_CHECK_SECONDS = 1.0


def summarise_hosts(
    hosts: Sequence[StoredHost], hlo: HostFiles, progress: Progress, scheduler: str | None
) -> None:
    with progress.task("Reading hosts", len(hosts)) as advance:
        if scheduler:
            hosts = _on_cluster(hosts, hlo, scheduler, advance)
        if not hosts:
            return
        with LocalWorkers([host.files for host in hosts]) as workers:
            for host, future in _finished(workers, hosts, hlo, lambda: workers.capacity):
                host.take(future.result())
                advance(1)


def _on_cluster(
    hosts: Sequence[StoredHost], hlo: HostFiles, scheduler: str, advance: Callable[[int], None]
) -> list[StoredHost]:
    """Returns the hosts that the workers could not read."""
    from tb_tpu_profile.store.cluster import Cluster

    left = []
    with Cluster(scheduler) as cluster:
        for host, future in _finished(cluster.executor, hosts, hlo, cluster.capacity):
            result = cluster.result_of(future, host.name)
            if result and result.lasting:
                host.take(result)
                advance(1)
            else:
                left.append(host)
    if left:
        logging.getLogger(__name__).warning(
            "The Dask workers could not read %s%s, so this machine does. Workers"
            " need the same paths and credentials, and memory for a whole host.",
            left[0].name,
            f" and {len(left) - 1} more" if left[1:] else "",
        )
    return left


def _finished(
    executor: Executor, hosts: Sequence[StoredHost], hlo: HostFiles, capacity: Callable[[], int]
) -> Iterator[tuple[StoredHost, Future[Summarised]]]:
    """Few hosts are under way at a time, so results never pile up."""
    waiting = (host for host in hosts if not host.is_summarised)
    running: dict[Future[Summarised], StoredHost] = {}
    while True:
        for host in itertools.islice(waiting, max(2 * capacity() - len(running), 0)):
            running[executor.submit(summarise, host.files, hlo)] = host
        if not running:
            return
        for future in wait(running, _CHECK_SECONDS, FIRST_COMPLETED).done:
            yield running.pop(future), future
