"""Running a capture in a terminal: progress on stderr, and Ctrl-C that keeps the data."""

import contextlib
import itertools
import signal
import threading
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.live import Live
from rich.text import Text

from tb_tpu_profile.capture.continuous import ContinuousCapture
from tb_tpu_profile.capture.engine import Capture
from tb_tpu_profile.capture.gathering import Result
from tb_tpu_profile.capture.problems import CaptureError, describe
from tb_tpu_profile.capture.workers import in_state
from tb_tpu_profile.model.text import say
from tb_tpu_profile.model.units import counted

_STAGES = {
    "checking": "Checking the log directory and the connection",
    "waiting": "Waiting to start",
    "collecting": "Collecting the profile",
    "saving": "Saving",
}


def run(capture: Capture) -> Result:
    """The first Ctrl-C stops the recording and saves it; the second abandons it."""

    def stop() -> None:
        say("Stopping early, and keeping what was recorded. Ctrl-C again abandons it.")
        capture.stop()
        if capture.cannot_stop:
            say("This server cannot stop early, so the capture goes on to its end.")

    console = Console(stderr=True)
    with contextlib.ExitStack() as stack:
        stack.enter_context(_on_interrupt(stop, capture.cancel))
        if console.is_terminal:
            live = Live(
                console=console, get_renderable=lambda: Text(_progress(capture)), transient=True
            )
            stack.enter_context(live)
        else:
            stack.enter_context(_logging_stages(capture))
        result = capture.run()
    _report(result)
    return result


def run_continuously(capture: ContinuousCapture, count: int | None) -> list[Result]:
    """Takes a snapshot at each interval, and a last one at Ctrl-C."""
    interrupted = threading.Event()
    interval_ms = capture.settings.duration_ms
    results, failure = [], None
    time.sleep(capture.settings.delay_ms / 1000)
    try:
        with _on_interrupt(interrupted.set), capture:
            say(f"Saving a snapshot every {interval_ms:,} ms. Ctrl-C saves a last one and stops.")
            for _ in range(count) if count else itertools.count():
                last = interrupted.wait(interval_ms / 1000)
                try:
                    results.append(capture.snapshot())
                    _report(results[-1])
                except CaptureError as error:
                    failure = error
                    if all(problem.code != "idle" for problem in error.problems):
                        raise
                    say("No snapshot: the job was idle.")
                if last:
                    break
    finally:
        if capture.left_running:
            say(describe(capture.left_running))
    if not results and failure:
        raise failure
    return results


def _report(result: Result) -> None:
    if result.warnings:
        say(describe(result.warnings))
    missing = f", without {', '.join(result.failed)}" if result.failed else ""
    say(f"Saved {counted(len(result.hosts), 'host')} in {result.path}{missing}")


def _progress(capture: Capture, *, ticking: bool = True) -> str:
    stage, settings = capture.stage, capture.settings
    if stage != "recording":
        return _STAGES[stage]
    workers = counted(len(in_state(capture.workers, "recording")), "worker")
    elapsed = f"{capture.recorded_ms:,} of " if ticking else ""
    again = f", attempt {capture.attempt} of {settings.attempts}" if capture.attempt > 1 else ""
    return f"Recording {workers}: {elapsed}{settings.duration_ms:,} ms{again}. Ctrl-C stops early."


@contextlib.contextmanager
def _logging_stages(capture: Capture) -> Iterator[None]:
    """A log gets one line per attempt, rather than a line that is redrawn."""
    done = threading.Event()

    def watch() -> None:
        logged = 0
        while not done.wait(0.05):
            if capture.stage == "recording" and capture.attempt > logged:
                logged = capture.attempt
                say(_progress(capture, ticking=False))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


@contextlib.contextmanager
def _on_interrupt(*actions: Callable[[], None]) -> Iterator[None]:
    """Each Ctrl-C runs the next action. After the last, Ctrl-C means what it did before."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.getsignal(signal.SIGINT)
    left = list(actions)

    def handle(*_: object) -> None:
        # In a thread, because this one may have been interrupted while holding a lock.
        threading.Thread(target=left.pop(0), daemon=True).start()
        if not left:
            signal.signal(signal.SIGINT, previous)

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
