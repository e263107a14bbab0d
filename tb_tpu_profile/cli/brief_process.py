"""Sparing a command that lives for a second the costs that suit a long-lived program."""

import atexit
import contextlib
import gc
import importlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from importlib.machinery import PathFinder
from types import FrameType
from typing import Any

from tb_tpu_profile.cli.own_modules import OwnModules
from tb_tpu_profile.cli.spared_modules import SparedModules
from tb_tpu_profile.native._process import load_library, reuse_freed_memory
from tb_tpu_profile.store.without_pandas import WithoutPandas

# Nearly all that is allocated is modules, and lasts.
_ALLOCATIONS_PER_COLLECTION = 1_000_000
# A scan needs the interpreter for a moment between chunks, while another thread imports.
_SWITCH_SECONDS = 0.0002
_ASK_AGAIN_SECONDS = 0.005
# These link libraries too, and would have to wait for Arrow's.
_NEEDED_AT_ONCE = ("msgspec", "xxhash", "mmap", "contextvars", "bisect")


@contextlib.contextmanager
def brief_process() -> Iterator[None]:
    thresholds, interval = gc.get_threshold(), sys.getswitchinterval()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    sys.setswitchinterval(_SWITCH_SECONDS)
    atexit.register(gc.freeze)  # or the exit searches every object for cycles, several times
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on every core
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # to reuse what NumPy frees
    if sys.platform == "linux":
        binding = sys.getdlopenflags()
        sys.setdlopenflags(os.RTLD_LAZY)  # Arrow's libraries name thousands of unused functions
    reuse_freed_memory()
    finders: list[Any] = [OwnModules(), WithoutPandas(), SparedModules()]
    sys.meta_path[:0] = finders
    try:
        with _loading_arrow():
            yield
    finally:
        for finder in finders:
            sys.meta_path.remove(finder)
        if sys.platform == "linux":
            sys.setdlopenflags(binding)
        sys.setswitchinterval(interval)
        gc.freeze()  # with the next line, makes all objects old, so that no collection is now due
        gc.unfreeze()
        gc.set_threshold(*thresholds)


@contextlib.contextmanager
def _loading_arrow() -> Iterator[None]:
    """Its libraries take a while to link, and a core is idle until the run is found."""
    for name in _NEEDED_AT_ONCE:
        importlib.import_module(name)
    package = PathFinder.find_spec("pyarrow")
    found = package and PathFinder.find_spec("pyarrow.lib", package.submodule_search_locations)
    if not found or not found.origin:
        yield
        return
    # NumPy would add it at import, which may move the environment while Arrow reads it.
    os.environ.setdefault("OPENBLAS_MAIN_FREE", "1")
    loading = threading.Thread(target=load_library, args=[os.fsencode(found.origin)], daemon=True)
    try:
        loading.start()
        yield
    except BaseException:
        # This is no `quick_exit`: it destroys Arrow's statics, which the thread may be using.
        if loading.is_alive():
            loading.join()
        raise


@contextlib.contextmanager
def quick_exit() -> Iterator[None]:
    """After a success or Ctrl+C, the process ends without freeing every object, which may abort
    under a thread that is in native code. Threads are waited for, and the exit handlers of the
    block come first."""

    def end() -> None:
        sys.stdout.flush()
        os._exit(code)

    code = 0
    atexit.register(end)
    try:
        yield
    except BaseException as error:
        if isinstance(error, SystemExit) and error.code == 130:
            code = 130
        else:
            atexit.unregister(end)
        raise


def interrupt_between_imports() -> None:
    """Ctrl+C within an import may come out as another error, or leave the import lock held for
    ever. So it waits for the import, unless it is pressed again."""

    def hear(_: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
            frame = frame.f_back
        if frame is None:
            raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, hear)
        signal.setitimer(signal.ITIMER_REAL, _ASK_AGAIN_SECONDS)

    if sys.platform != "win32" and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, hear)
