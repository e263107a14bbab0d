"""Records the runs that ship in tb_tpu_profile/demo/runs. Needs JAX."""

import lzma
import socket
import tempfile
import time
from itertools import islice
from pathlib import Path

import jax

from tb_tpu_profile.demo import RUNS, job
from tb_tpu_profile.protos import message_class

HOST = "demo"
WARM_UP_STEPS, STEPS, TAKES = 2, 20, 5


def record(*, starved):
    steps = job.training(starved=starved)
    list(islice(steps, WARM_UP_STEPS))
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            began = time.monotonic()
            list(islice(steps, STEPS))
            seconds = time.monotonic() - began
        (file,) = Path(folder).rglob("*.xplane.pb")
        space = message_class("xplane", "XSpace").FromString(file.read_bytes())
    space.hostnames[:] = [HOST]
    return seconds, space.SerializeToString()


def main():
    jax.config.update("jax_platforms", "cpu")
    # Source locations keep their file names, without this machine's folders.
    jax.config.update("jax_hlo_source_file_canonicalization_regex", r".*[/\\]")
    for name, starved in (("healthy", False), ("input-starved", True)):
        # The quickest take is the one that other programs disturbed least.
        _, data = min(record(starved=starved) for _ in range(TAKES))
        for private in (str(Path.cwd()), str(Path.home()), "site-packages", socket.gethostname()):
            if len(private) > 4 and private.encode() in data:
                raise SystemExit(f"The run {name} mentions {private}.")
        path = RUNS / name / f"{HOST}.xplane.pb.xz"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(lzma.compress(data))
        print(f"{name}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
