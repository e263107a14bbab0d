"""Putting another core to work on what an answer will need."""

import contextlib
import contextvars
import os
import threading
from collections.abc import Callable, Iterator

from tb_tpu_profile.model.stopping import Abandoned


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def meanwhile(*tasks: Callable[[], object]) -> Iterator[None]:
    """Runs each task on a thread of its own during the block, and waits for them after it.

    A task is of use only through what is `remembered`. If it fails, so does the block's own call.
    """

    def run(task: Callable[[], object]) -> None:
        with contextlib.suppress(Exception, Abandoned):
            task()

    threads = [
        threading.Thread(target=contextvars.copy_context().run, args=(run, task), daemon=True)
        for task in tasks
    ]
    for thread in threads:
        thread.start()
    yield
    for thread in threads:
        thread.join()
