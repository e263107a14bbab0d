"""The first overview of a run, as a whole command and from a running server, beside the others.

    python -m benchmarks.commands [--only commands|servers] [--no-xprof] [INPUT ...]

An input is a name from docs/speed.md, or the path of an xplane file.
"""

import argparse
import contextlib
import functools
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from benchmarks import inputs, measuring, stopwatch
from benchmarks.measuring import Trial, both, capped, median, megabytes, print_table, seconds
from benchmarks.shapes import SHAPES
from tests.support.eventually import eventually
from tests.support.tensorboard import Answer, TensorBoard, fetch
from tests.support.tpu_training import Training

INPUTS: dict[str, Callable[[], Path]] = {
    "jax": inputs.jax_recording,
    "tpu": inputs.tpu_training,
    **{name: functools.partial(inputs.shaped, name) for name in SHAPES},
    "small": lambda: inputs.tpu_training(100),
}
# The sides take turns, so that a slow minute costs both. Some commands are close, and need more.
COMMAND_ROUNDS, SERVER_ROUNDS = 15, 7
XPROF_SECONDS = 30
_IDLE_SECONDS = 0.3


def _program(name: str) -> str:
    folders = os.pathsep.join((sysconfig.get_path("scripts"), os.environ["PATH"]))
    return shutil.which(name, path=folders) or sys.exit(f"{name} is missing; use `make bench`.")


@contextlib.contextmanager
def _scratch() -> Iterator[tuple[Path, dict[str, str]]]:
    """An empty folder, and an environment in which every side's cache is empty."""
    inputs.FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=inputs.FOLDER) as folder:
        own = {"TB_TPU_PROFILE_CACHE": f"{folder}/cache", "TMPDIR": folder}
        yield Path(folder), os.environ | own


def _placed(file: Path, logdir: Path) -> Path:
    """In a run folder of its own, since XProf keeps a cache beside the file."""
    link = logdir / "plugins" / "profile" / "measured" / "host.xplane.pb"
    link.parent.mkdir(parents=True)
    measuring.bring_into_page_cache(file)
    try:
        link.hardlink_to(file)
    except OSError:  # it is on another disk
        shutil.copy2(file, link)
    return link


def _timed(command: list[str], environment: dict[str, str], sign: bytes) -> Trial:
    """`sign` is what an answer holds and an error does not."""
    timer = [sys.executable, "-I", "-S", stopwatch.__file__]
    done = subprocess.run([*timer, *command], env=environment, capture_output=True, check=True)
    took, peak, code = done.stdout.splitlines()[-1].split()
    return Trial(float(took), int(peak), code == b"0" and sign in done.stdout)


def _ours(file: Path) -> tuple[Trial, Trial]:
    """Cold, and asked again."""
    with _scratch() as (folder, environment):
        command = [_program("tb-tpu-profile"), "show", "overview", str(_placed(file, folder))]
        return _timed(command, environment, b"Passed: "), _timed(command, environment, b"Passed: ")


def _theirs(name: str, file: Path) -> Trial:
    with _scratch() as (folder, environment):
        command = [_program(name), "get_overview", str(_placed(file, folder))]
        return _timed(command, environment, b"steptime_ms_average")


def _xprof(file: Path) -> str:
    with capped(XPROF_SECONDS, "get_overview") as reasons:
        trial = _theirs("xprof", file)
    return reasons[0] if reasons else both(trial)


def _lead(ours: Trial, theirs: Trial) -> str:
    return f"{theirs.seconds / ours.seconds:.1f}×" if ours.answered and theirs.answered else "–"


def commands(files: dict[str, Path], with_xprof: bool) -> None:
    def row(name: str, file: Path) -> list[str]:
        rounds = [(*_ours(file), _theirs("xprof-rs", file)) for _ in range(COMMAND_ROUNDS)]
        cold, again, rival = map(median, zip(*rounds, strict=True))
        cells = [both(cold), both(rival), _lead(cold, rival), seconds(again.seconds)]
        return [name, megabytes(file.stat().st_size), *cells, _xprof(file) if with_xprof else "–"]

    headings = ("input", "size", "ours, cold", "xprof-rs", "our speed", "ours, again", "XProf")
    print_table("Whole commands", headings, (row(*each) for each in files.items()))


def _first_overview(
    ask: Callable[[str], Answer], server: psutil.Process, file: Path, logdir: Path
) -> Trial:
    """The run arrives once the server is warm and idle, so that neither can read it ahead."""
    ask("tiny").json()
    tree = [server, *server.children(recursive=True)]
    while True:
        before = [process.cpu_times()[:2] for process in tree]
        time.sleep(_IDLE_SECONDS)
        if before == [process.cpu_times()[:2] for process in tree]:
            break
    _placed(file, logdir)
    began = time.perf_counter()
    answer = ask("measured")
    took = time.perf_counter() - began
    return Trial(took, sum(map(measuring.peak_bytes, tree)), answer.status == 200)


def _our_server(file: Path) -> Trial:
    with _scratch() as (folder, environment):
        Training().save(logdir := folder / "logs", "tiny")
        with TensorBoard("--logdir", logdir, env=environment) as server:

            def ask(run: str) -> Answer:
                return server.get("api/view/overview", run=run)

            return _first_overview(ask, server.process, file, logdir)


def _their_server(file: Path) -> Trial:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def ask(run: str) -> Answer:
        route = f"data/plugin/profile/data?tag=overview_page&host=ALL_HOSTS&run={run}"
        return fetch(urllib.request.Request(f"http://127.0.0.1:{port}/{route}"))

    with _scratch() as (folder, environment):
        Training().save(logdir := folder / "logs", "tiny")
        flags = ["--logdir", str(logdir), "--host", "127.0.0.1", "--port", str(port)]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with psutil.Popen([_program("xprof-rs"), *flags], env=environment, **quiet) as server:
            try:
                eventually(lambda: any(c.laddr.port == port for c in server.net_connections()))
                return _first_overview(ask, server, file, logdir)
            finally:
                server.kill()


def servers(files: dict[str, Path]) -> None:
    def row(name: str, file: Path) -> list[str]:
        rounds = [(_our_server(file), _their_server(file)) for _ in range(SERVER_ROUNDS)]
        ours, rival = map(median, zip(*rounds, strict=True))
        return [name, both(ours), both(rival), _lead(ours, rival)]

    headings = ("input", "ours", "xprof-rs", "our speed")
    print_table("In a running server", headings, (row(*each) for each in files.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", default=list(INPUTS), help=", ".join(INPUTS))
    parser.add_argument("--only", choices=("commands", "servers"))
    parser.add_argument("--no-xprof", action="store_true")
    chosen = parser.parse_args()
    files = {name: INPUTS[name]() if name in INPUTS else Path(name) for name in chosen.inputs}
    if chosen.only != "servers":
        commands(files, not chosen.no_xprof)
    if chosen.only != "commands":
        servers(files)


if __name__ == "__main__":
    main()
