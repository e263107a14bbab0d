"""Real JAX jobs on the CPU, healthy or with one gross fault, each written in several styles.

python jax_jobs.py FOLDER [JOB ...]
"""

import contextlib
import itertools
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

STEPS = 10
SLOW_STEP = 7
WIDTH = 384


def loss(weights, batch):
    for layer in weights:
        batch = jnp.tanh(batch @ layer)
    return jnp.mean(batch**2)


@jax.jit
def train_step(weights, batch):
    value, gradients = jax.value_and_grad(loss)(weights, batch)
    return [w - 0.01 * g for w, g in zip(weights, gradients, strict=True)], value


evaluate = jax.jit(loss)
BATCH = jnp.ones((256, WIDTH))
WEIGHTS = [jnp.full((WIDTH, WIDTH), 0.01, jnp.float32) for _ in range(3)]
TINY = [jnp.full((16, 16), 0.01, jnp.float32)], jnp.ones((8, 16))
NEW_SIZES = itertools.count(200)


def one_step_seconds():
    """Faults are sized in steps, so that they stay gross on a slow or busy machine."""
    times = []
    for _ in range(6):
        start = time.perf_counter()
        jax.block_until_ready(train_step(WEIGHTS, BATCH))
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


PAUSE_SECONDS = max(10 * one_step_seconds(), 0.05)


def fetch_shard(step):
    time.sleep(PAUSE_SECONDS)
    return BATCH


def augment(step):
    until = time.perf_counter() + PAUSE_SECONDS
    while time.perf_counter() < until:
        np.sort(np.random.default_rng(0).normal(size=50_000))
    return jnp.asarray(np.ones(BATCH.shape, np.float32))


def annotated(name, function):
    def run(*arguments):
        with jax.profiler.TraceAnnotation(name):
            return function(*arguments)

    return run


def new_shape(step):
    return np.ones((next(NEW_SIZES), 16), np.float32)


def save_checkpoint(weights):
    jax.device_get(weights)
    time.sleep(6 * PAUSE_SECONDS)


def run_evaluation(weights):
    return [float(evaluate(weights, BATCH)) for _ in range(90)]


def once(function):
    return lambda step, weights, value: step == SLOW_STEP and function(weights)


def block(step, weights, value):
    value.block_until_ready()


def read_loss(step, weights, value):
    return float(value)


def log_rows(step, weights, value):
    return [float(evaluate(*TINY)) for _ in range(100)]


def log_items(step, weights, value):
    return [evaluate(*TINY).item() for _ in range(100)]


def log_metrics(step, weights, value):
    value.block_until_ready()
    time.sleep(PAUSE_SECONDS)


def queue_evaluation(weights):
    return [evaluate(weights, BATCH) for _ in range(120)]


def eager_step(weights, batch):
    value = jnp.ones(4)
    for _ in range(150):
        value = jnp.tanh(value * 1.01) + 0.5
    return weights, value


def eager_gradient(weights, batch):
    return weights, jax.grad(loss)(weights * 6, batch)


@jax.jit
def calling_back(weights, batch):
    weights, value = train_step(weights, batch)
    jax.debug.callback(lambda _: time.sleep(PAUSE_SECONDS), value)
    return weights, value


def descend(weights):
    time.sleep(PAUSE_SECONDS)
    return [layer * 0.99 for layer in jax.device_get(weights)]


def updating_in_numpy(weights, batch):
    weights, value = train_step(weights, batch)
    return descend(jax.block_until_ready(weights)), value


def massage(weights):
    layers = [np.asarray(layer) for layer in weights]
    time.sleep(PAUSE_SECONDS)
    return [layer * 0.99 for layer in layers]


def massaging(weights, batch):
    weights, value = train_step(weights, batch)
    return massage(weights), value


def cook(step):
    time.sleep(PAUSE_SECONDS)
    return np.ones(BATCH.shape, np.float32)


def ponder(step):
    time.sleep(PAUSE_SECONDS)
    return BATCH


def simulate(step):
    time.sleep(PAUSE_SECONDS)
    return BATCH


def with_a_rate(weights, batch):
    return scaled_step(weights, batch, 0.5)


@jax.jit
def scaled_step(weights, batch, scale):
    return train_step(weights, batch * scale)


def pondering(step, weights, value):
    ponder(step)


def advance():
    time.sleep(PAUSE_SECONDS / 3)


def acting(weights, batch):
    """A policy takes turns with its world, and then learns from what they made."""
    for _ in range(4):
        advance()
        float(evaluate(TINY[0], np.ones(TINY[1].shape, np.float32)))
    return train_step(weights, np.ones(BATCH.shape, np.float32))


def pooled(function):
    def run(folder):
        weights = jax.block_until_ready(train_step(WEIGHTS, BATCH))[0]
        with jax.profiler.trace(folder), ThreadPoolExecutor(1) as pool:
            for batch in pool.map(function, range(4)):
                weights = jax.block_until_ready(train_step(weights, batch))[0]

    return run


def _mark(step):
    return jax.profiler.StepTraceAnnotation("train", step_num=step)


def training(load=lambda step: BATCH, after=(), marks=True, outside=False, python=True, **model):
    def run(folder):
        step_function, weights = model.get("step", train_step), model.get("weights", WEIGHTS)
        # Compiles what the capture will run, bar the shapes that are new in it.
        warm = step_function(weights, load(-1))
        jax.block_until_ready([warm, evaluate(WEIGHTS, BATCH), evaluate(*TINY)])
        if model.get("cold"):
            jax.clear_caches()
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = int(python)
        with jax.profiler.trace(folder, profiler_options=options):
            for step in range(model.get("steps", STEPS)):
                batch = load(step) if outside else None
                with _mark(step) if marks else contextlib.nullcontext():
                    weights, value = step_function(weights, batch if outside else load(step))
                    for action in after:
                        action(step, weights, value)
            jax.block_until_ready([weights, value])

    return run


def _tiny(steps=200, load=lambda step: TINY[1], **options):
    return training(load, weights=TINY[0], steps=steps, **options)


JOBS = {
    "healthy": training(),
    "healthy-unmarked": training(marks=False),
    "healthy-blocking": training(after=[block]),
    "healthy-reads-loss": training(after=[read_loss], marks=False),
    "healthy-untraced": training(after=[read_loss], python=False),
    "healthy-loader": training(annotated("load_batch", lambda _: np.ones(BATCH.shape, "f4"))),
    "healthy-cold": training(after=[block], cold=True),
    "healthy-tiny": _tiny(after=[block]),
    "healthy-tiny-unmarked": _tiny(marks=False),
    "input-annotated": training(annotated("read_shards", fetch_shard), [block]),
    "input-annotated-outside": training(annotated("my_pipeline", fetch_shard), outside=True),
    "input-annotated-untraced": training(annotated("tokenize", augment), python=False),
    "input-function": training(fetch_shard, [read_loss]),
    "input-function-unmarked": training(fetch_shard, marks=False),
    "input-numpy": training(augment, [block], outside=True),
    "input-unnamed": training(fetch_shard, [block], python=False),
    "recompiling": _tiny(6, new_shape, after=[block]),
    "recompiling-unmarked": _tiny(6, new_shape, marks=False, python=False),
    "recompiling-once": _tiny(
        STEPS, lambda step: new_shape(step) if step == SLOW_STEP else TINY[1]
    ),
    "checkpoint-annotated": training(after=[block, once(annotated("save", save_checkpoint))]),
    "checkpoint-function": training(after=[once(save_checkpoint)]),
    "checkpoint-unmarked": training(after=[block, once(save_checkpoint)], marks=False),
    "evaluation": training(after=[block, once(run_evaluation)]),
    "evaluation-queued": training(after=[once(annotated("validate", queue_evaluation))]),
    "logging": training(after=[log_metrics]),
    "callback": training(step=calling_back, steps=5),
    "numpy-update": training(step=updating_in_numpy, marks=False, steps=5),
    "numpy-update-in-place": training(step=massaging, marks=False, steps=4),
    "neutral-name-new-data": training(cook, [block], steps=4),
    "neutral-name-no-data": training(ponder, [block], steps=4),
    "neutral-name-scalar": training(ponder, [block], step=with_a_rate, steps=3),
    "neutral-name-afterwards": training(
        lambda _: np.ones(BATCH.shape, "f4"), [block, pondering], marks=False, steps=4
    ),
    "neutral-name-in-turns": training(step=acting, marks=False, steps=3),
    "pool-new-data": pooled(cook),
    "pool-no-data": pooled(ponder),
    "simulator": training(simulate, [block], steps=5),
    "eager": training(step=eager_step, steps=6),
    "eager-unmarked": training(step=eager_step, marks=False, python=False, steps=6),
    "eager-gradient": _tiny(6, step=eager_gradient),
    "items": _tiny(6, after=[log_items]),
    "reads": _tiny(6, after=[log_rows]),
    "reads-untraced": _tiny(6, after=[log_rows], python=False),
}

if __name__ == "__main__":
    for name in sys.argv[2:] or JOBS:
        JOBS[name](Path(sys.argv[1]) / name)
