"""Small real jobs whose steps are known. Each runs in a process of its own and records a run."""

import sys
import time
from pathlib import Path

from tests.support.peers import run_python

STEP_COUNT = 10
LOAD_SECONDS = 0.02


def record(framework, folder):
    """Runs every job of "jax" or "tensorflow". Returns job name -> log directory."""
    run_python(framework, "-m", __name__, framework, folder)
    return {path.name: path for path in Path(folder).iterdir()}


def _jax_jobs(folder):
    import jax
    import jax.numpy as jnp

    def loss(weights, batch):
        for layer in weights:
            batch = jnp.tanh(batch @ layer)
        return jnp.mean(batch**2)

    def descend(weights, gradients):
        return [w - 0.01 * g for w, g in zip(weights, gradients, strict=True)]

    @jax.jit
    def train_step(weights, batch):
        return descend(weights, jax.grad(loss)(weights, batch))

    gradient, update = jax.jit(jax.grad(loss)), jax.jit(descend)
    weights = [jnp.full((384, 384), 0.01, jnp.float32) for _ in range(3)]
    batch, other_batch = jnp.ones((256, 384)), jnp.ones((200, 384))
    jax.block_until_ready([train_step(weights, batch), update(weights, gradient(weights, batch))])

    def marked(step, weights):
        with jax.profiler.StepTraceAnnotation("train", step_num=100 + step):
            return train_step(weights, batch)

    def unmarked(step, weights):
        return train_step(weights, batch)

    def two_programs(step, weights):
        return update(weights, gradient(weights, batch))

    def accumulating(step, weights):
        sums = gradient(weights, batch)
        for _ in range(2):
            sums = jax.tree.map(jnp.add, sums, gradient(weights, batch))
        return descend(weights, sums)

    def averaging(step, weights):
        """Eager ops on the weights, every third step."""
        weights = train_step(weights, batch)
        return descend(weights, weights) if step % 3 == 2 else weights

    jax.block_until_ready(accumulating(0, weights))

    def recompiling(step, weights):
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            return jax.block_until_ready(train_step(weights, other_batch if step == 5 else batch))

    def starved(step, weights):
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            # The events that Grain's iterators write.
            outer = {"_ipl_stage_name": "BatchDatasetIterator", "_ipl_stage_cat": "preprocessing"}
            inner = {"_ipl_stage_name": "SourceMapDataset", "_ipl_stage_cat": "read"}
            with (
                jax.profiler.TraceAnnotation("Batch.__next__", _ipl_stage_id=1, **outer),
                jax.profiler.TraceAnnotation("Source.__getitem__", _ipl_stage_id=2, **inner),
            ):
                time.sleep(LOAD_SECONDS)
            return jax.block_until_ready(train_step(weights, batch))

    for job in (marked, unmarked, two_programs, accumulating, averaging, recompiling, starved):
        with jax.profiler.trace(folder / job.__name__):
            for step in range(STEP_COUNT):
                weights = job(step, weights)
            jax.block_until_ready(weights)


def _tensorflow_jobs(folder):
    import tensorflow as tf

    weights = tf.Variable(tf.fill((128, 128), 0.01))

    @tf.function
    def train_step(batch):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.tanh(batch @ weights) ** 2)
        weights.assign_sub(0.01 * tape.gradient(loss, weights))

    @tf.function
    def train_loop(batches):
        for _ in tf.range(STEP_COUNT):
            train_step(next(batches))

    def decode(_):
        tf.numpy_function(lambda: time.sleep(LOAD_SECONDS / 4), [], [])
        return tf.ones(128)

    records = str(folder.parent / f"{folder.name}.tfrecord")
    with tf.io.TFRecordWriter(records) as writer:
        for _ in range(500):
            writer.write(b"example")
    batches = iter(tf.data.TFRecordDataset(records).map(decode).batch(4))
    train_loop(batches)
    train_step(next(batches))
    with tf.profiler.experimental.Profile(str(folder / "tf_data")):
        for step in range(STEP_COUNT):
            with tf.profiler.experimental.Trace("train", step_num=step, _r=1):
                train_step(next(batches))
    with tf.profiler.experimental.Profile(str(folder / "tf_loop")):
        train_loop(batches)
    with tf.profiler.experimental.Profile(str(folder / "tf_calls")):
        for _ in range(STEP_COUNT):
            train_step(next(batches))


if __name__ == "__main__":
    {"jax": _jax_jobs, "tensorflow": _tensorflow_jobs}[sys.argv[1]](Path(sys.argv[2]))
