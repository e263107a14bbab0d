"""Something to look at: two recorded runs and, if JAX is installed, a live job to capture."""

import contextlib
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tb_tpu_profile.demo import live
from tb_tpu_profile.model.errors import ProfileError

RUNS = Path(__file__).with_name("runs")


@contextlib.contextmanager
def prepare() -> Iterator[tuple[str, str | None]]:
    """Yields a temporary log directory, and the live job's address if there is one."""
    with contextlib.ExitStack() as stack:
        logdir = stack.enter_context(tempfile.TemporaryDirectory(prefix="tb-tpu-profile-demo-"))
        for file in sorted(RUNS.glob("*/*.xz")):
            folder = Path(logdir, "plugins", "profile", file.parent.name)
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.name)
        address = None
        if live.is_available():
            print("Starting a small JAX job, and recording it ...", file=sys.stderr)
            try:
                address = stack.enter_context(live.start(logdir))
            except ProfileError as error:
                print(f"{error}\nShowing the recorded runs only.", file=sys.stderr)
        yield logdir, address
