"""A Dask cluster as an executor, with its failures put into words."""

import asyncio
import contextlib
import importlib.metadata
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor, Future
from typing import Self, TypeVar

from tb_tpu_profile.model.errors import ProfileError

T = TypeVar("T")

CONNECT_SECONDS = 10.0
WORKERLESS_SECONDS = 60.0  # time for a cluster to scale up, or to replace its workers
_RECOUNT_SECONDS = 1.0
_PACKAGE = "tb-tpu-profile"


class Cluster:
    """The scheduler gives the hosts of a worker that dies to the others."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            remedy = "pip install 'tb-tpu-profile[dask]'"
            raise ProfileError(f"A Dask scheduler needs an extra package: {remedy}") from error
        self._address = address
        with self._explained("cannot be reached"):
            self._client = distributed.Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False, name="tb-tpu-profile"
            )
        self.executor: Executor = self._client.get_executor(pure=False)
        self._threads: dict[str, int] = {}
        self._counted_at = float("-inf")
        self._staffed_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError, TimeoutError):
            self._client.close(timeout=CONNECT_SECONDS)

    @contextlib.contextmanager
    def _explained(self, what: str) -> Iterator[None]:
        try:
            yield
        except ProfileError:
            raise
        # Dask raises its own errors, its network library's, and any that a worker met.
        except (Exception, CancelledError, asyncio.CancelledError) as error:
            detail = str(error).rstrip(".") or type(error).__name__
            raise ProfileError(
                f"The Dask scheduler at {self._address} {what}: {detail}. Without a scheduler,"
                " this machine reads the run."
            ) from error

    def capacity(self) -> int:
        """How many hosts it can read at once, and at least one. Raises if it can do no work."""
        now = time.monotonic()
        if now - self._counted_at > _RECOUNT_SECONDS:
            with self._explained("stopped answering"):
                threads = self._client.nthreads(callback_timeout=CONNECT_SECONDS)
                self._check_versions(sorted(threads.keys() - self._threads.keys()))
            self._threads, self._counted_at = threads, now
        if self._threads:
            self._staffed_at = now
        elif now - self._staffed_at > WORKERLESS_SECONDS:
            raise ProfileError(
                f"The Dask scheduler at {self._address} has had no workers for"
                f" {WORKERLESS_SECONDS:.0f} s. Start some with `dask worker {self._address}`."
            )
        return max(sum(self._threads.values()), 1)

    def _check_versions(self, workers: list[str]) -> None:
        if not workers:
            return
        ask = importlib.metadata.version
        own, options = ask(_PACKAGE), {"on_error": "return", "callback_timeout": WORKERLESS_SECONDS}
        found = self._client.run(ask, _PACKAGE, workers=workers, **options)
        for worker, version in found.items():
            if isinstance(version, ImportError | str) and version != own:
                has = f"has version {version}" if isinstance(version, str) else "lacks it"
                raise ProfileError(f"Dask workers need {_PACKAGE} {own}, and {worker} {has}.")

    def result_of(self, future: Future[T], host: str) -> T | None:
        """None if each worker that tried died, as when the host is too large for their memory."""
        from distributed import KilledWorker

        with self._explained(f"could not have {host} read"), contextlib.suppress(KilledWorker):
            return future.result()
        return None
