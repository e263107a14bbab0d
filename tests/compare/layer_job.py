"""Records a real JAX model as it is, and with one slower layer and every fusion renumbered."""

import os
import subprocess
import sys

SLOW_LAYER = "layer_2"


def record(folder):
    """Returns the log directories of the baseline and of the slower run."""
    done = subprocess.run(
        [sys.executable, __file__, str(folder)],
        capture_output=True,
        text=True,
        timeout=280,
        env={**os.environ, "JAX_PLATFORMS": "cpu"},
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return folder / "base", folder / "slow"


def _record(folder, slow, steps):
    import jax
    import jax.numpy as jnp

    @jax.jit
    def train_step(weights, batch):
        if slow:  # an op more at each end, since XLA numbers some fusions from either
            with jax.named_scope("stem"):
                batch = jnp.tanh(batch)
        for index, layer in enumerate(weights):
            with jax.named_scope(f"layer_{index}"):
                batch = jnp.tanh(batch @ layer)
                if slow and f"layer_{index}" == SLOW_LAYER:
                    batch = jnp.sort(batch, axis=-1)
        if slow:
            with jax.named_scope("head"):
                batch = jnp.tanh(batch @ weights[0])
        return batch

    weights = [jax.random.normal(jax.random.key(n), (192, 192)) / 14 for n in range(4)]
    batch = jax.random.normal(jax.random.key(9), (2048, 192))
    train_step(weights, batch).block_until_ready()
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(folder, profiler_options=options):
        for step in range(steps):
            with jax.profiler.StepTraceAnnotation("train", step_num=step):
                train_step(weights, batch).block_until_ready()
    jax.clear_caches()


if __name__ == "__main__":
    _record(f"{sys.argv[1]}/base", slow=False, steps=12)
    _record(f"{sys.argv[1]}/slow", slow=True, steps=6)
