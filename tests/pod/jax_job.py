"""A real data-parallel JAX job, one process per host, with gloo collectives on loopback."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

CASES = ("loader", "ops")
STEPS = 10
PAUSE_SECONDS = 0.1


def record(logdir, processes, slow):
    """Returns a run folder for each way to slow process `slow`, by the names in CASES."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    arguments = [str(value) for value in (logdir, port, processes, slow)]
    environment = {**os.environ, "JAX_PLATFORMS": "cpu"}
    jobs = [
        subprocess.Popen([sys.executable, __file__, *arguments, str(rank)], env=environment)
        for rank in range(processes)
    ]
    try:
        assert [job.wait(240) for job in jobs] == [0] * processes
    finally:
        for job in jobs:
            job.kill()
    runs = {}
    for case in CASES:
        # The processes share a host name, so their files are named here as a pod's would be.
        runs[case] = folder = Path(logdir, "plugins", "profile", case)
        folder.mkdir(parents=True)
        for rank in range(processes):
            (file,) = Path(logdir, ".raw", case, str(rank)).rglob("*.xplane.pb")
            file.rename(folder / f"rank{rank}.xplane.pb")
    return runs


def load_batch(pause):
    if pause:
        time.sleep(pause)


def work(logdir, port, processes, slow, rank):
    import jax
    import jax.numpy as jnp
    import numpy as np
    from jax.sharding import NamedSharding, PartitionSpec

    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address,
        processes,
        rank,
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("data",))
    split = PartitionSpec("data")

    def local_step(rounds, x):
        x = jax.lax.fori_loop(0, rounds[0], lambda _, x: jnp.tanh(x @ x), x)
        return jax.lax.pmean(x, "data")

    step = jax.jit(jax.shard_map(local_step, mesh=mesh, in_specs=split, out_specs=split))

    def spread(values):
        return jax.make_array_from_process_local_data(NamedSharding(mesh, split), values)

    x = spread(np.full((256, 256), 0.01, np.float32))
    for case in CASES:
        rounds = spread(np.array([100 if case == "ops" and rank == slow else 4], np.int32))
        step(rounds, x).block_until_ready()
        with jax.profiler.trace(f"{logdir}/.raw/{case}/{rank}"):
            for number in range(STEPS):
                with jax.profiler.StepTraceAnnotation("train", step_num=number):
                    load_batch(PAUSE_SECONDS if case == "loader" and rank == slow else 0)
                    step(rounds, x).block_until_ready()
    jax.distributed.shutdown()


if __name__ == "__main__":
    work(sys.argv[1], *map(int, sys.argv[2:]))
