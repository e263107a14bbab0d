"""Records a real JAX training job on the CPU: `python -m benchmarks.record_jax LOGDIR STEPS`."""

import sys

import jax
import jax.numpy as jnp

LAYERS, WIDTH, BATCH = 24, 32, 16


def loss_of(layers, x):
    for number, layer in enumerate(layers):
        with jax.named_scope(f"layer_{number}"):
            with jax.named_scope("norm"):
                h = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
            with jax.named_scope("mlp"):
                x = x + jax.nn.gelu(h @ layer["up"]) @ layer["down"]
    return jnp.mean(x**2)


@jax.jit
def train_step(layers, x):
    loss, gradients = jax.value_and_grad(loss_of)(layers, x)
    return jax.tree.map(lambda weight, slope: weight - 1e-3 * slope, layers, gradients), loss


def main(logdir: str, steps: int) -> None:
    key = jax.random.key(0)
    weights = jax.random.normal(key, (LAYERS, 2, WIDTH, WIDTH)) / WIDTH
    layers = [{"up": pair[0], "down": pair[1]} for pair in weights]
    x = jax.random.normal(key, (BATCH, WIDTH))
    jax.block_until_ready(train_step(layers, x))
    with jax.profiler.trace(logdir):
        for step in range(steps):
            with jax.profiler.StepTraceAnnotation("train", step_num=step):
                layers, loss = train_step(layers, x)
                loss.block_until_ready()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
