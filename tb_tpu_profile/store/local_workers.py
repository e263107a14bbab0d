"""An executor for this machine: threads, joined by helper processes when there is much to read.

A host of ordinary size is mostly interpreter time, which threads cannot share out. The standard
process pool would run the user's main script again in each process, so helpers are started here.
"""

import contextlib
import gc
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from tb_tpu_profile.store import filesystems, residency
from tb_tpu_profile.store.run_files import HostFiles

T = TypeVar("T")

_MOST_WORKERS = 4  # beyond that, keeping the results in this process is what takes the time
_HOSTS_PER_HELPER = 24  # starting one costs as much as reading about ten
_DEPTH = 2  # a helper has its next host before it finishes one, so it never waits for this process
_PIPE_BYTES = 1 << 20  # nor for its reply to be read
_DOWNLOADS = 8
_MEMORY_PER_FILE_BYTE = 3
# Other file systems may exist only in this process, as `memory://` does.
_REACHABLE = ("gs://", "gcs://", "s3://", "s3a://")
_HELPER = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer);"
    f"from {__name__} import serve; serve()"
)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Helper:
    """Ends when its input is closed, so also when this process does."""

    def __init__(self) -> None:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [sys.executable, "-P", "-c", _HELPER]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **pipes)
        self._sending, self._receiving = threading.Lock(), threading.Lock()
        if sys.platform == "linux":
            import fcntl

            assert self._process.stdout
            with contextlib.suppress(OSError):
                fcntl.fcntl(self._process.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def ask(self, message: object) -> Any:
        """Replies come in the order of the questions."""
        assert self._process.stdin and self._process.stdout
        with contextlib.ExitStack() as turn:
            with self._sending:
                pickle.dump(message, self._process.stdin)
                self._process.stdin.flush()
                turn.enter_context(self._receiving)
            try:
                return pickle.load(self._process.stdout)
            except _HELPER_FAILURES:
                self._process.stdout.close()  # or the next to ask could get this one's reply
                raise

    def close(self) -> None:
        self._process.kill()
        with contextlib.suppress(OSError, ValueError):
            self._process.communicate()


_HELPER_FAILURES = (OSError, EOFError, ValueError, pickle.UnpicklingError)


def serve() -> None:
    from tb_tpu_profile.store.summarising import all_summaries

    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    reply: object = len(all_summaries())  # says that the imports are done
    gc.freeze()  # or each collection would walk all those modules again
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        function, arguments = pickle.load(sys.stdin.buffer)
        reply = function(*arguments)


class LocalWorkers(ThreadPoolExecutor):
    """Each call takes a free place: a helper, or this process. A dead helper's place is lost."""

    def __init__(self, hosts: Sequence[HostFiles]) -> None:
        files = [file for host in hosts for file in host.files]
        remote = [file.path for file in files if filesystems.is_remote(file.path)]
        largest = max((file.size for file in files), default=0) * _MEMORY_PER_FILE_BYTE
        fitting = max(residency.budget_bytes() // max(largest, 1), 1)
        helpers = min(_cores(), _MOST_WORKERS, fitting, len(hosts) // _HOSTS_PER_HELPER + 1) - 1
        if not sys.executable or not all(path.startswith(_REACHABLE) for path in remote):
            helpers = 0
        here = min(_DOWNLOADS if remote else 1 if helpers else 2, fitting - helpers)
        self.capacity = here + helpers * _DEPTH
        super().__init__(self.capacity, "host")
        self._free: queue.SimpleQueue[_Helper | None] = queue.SimpleQueue()
        self._helpers: list[_Helper] = []
        for _ in range(here):
            self._free.put(None)
        with contextlib.suppress(OSError):
            for _ in range(helpers):
                self._helpers.append(helper := _Helper())
                threading.Thread(target=self._enlist, args=(helper,), daemon=True).start()

    def _enlist(self, helper: _Helper) -> None:
        with contextlib.suppress(*_HELPER_FAILURES):
            helper.ask(sys.path)
            for _ in range(_DEPTH):
                self._free.put(helper)

    def submit(self, function: Callable[..., T], /, *arguments: Any, **_: Any) -> Future[T]:
        return super().submit(self._call, function, arguments)

    def _call(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        while helper := self._free.get():
            with contextlib.suppress(*_HELPER_FAILURES):
                result = helper.ask((function, arguments))
                self._free.put(helper)
                return result
        try:
            return function(*arguments)
        finally:
            self._free.put(None)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        super().shutdown(wait, cancel_futures=cancel_futures)
        for helper in self._helpers:
            helper.close()
