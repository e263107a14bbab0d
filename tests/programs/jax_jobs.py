"""Toy token servers in several styles, and jobs that only resemble them. Each records one run."""

import contextlib
import queue
import sys
import threading
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

VOCABULARY, WIDTH, CONTEXT = 300, 192, 160
REQUESTS = ((128, 9), (32, 5), (128, 12), (32, 7))  # a prompt's tokens, and its answer's
SEND_SECONDS = 0.006
named = jax.profiler.TraceAnnotation

_SIZES = {
    "embed": (VOCABULARY, WIDTH),
    "qkv": (WIDTH, 3 * WIDTH),
    "up": (WIDTH, 8 * WIDTH),
    "down": (8 * WIDTH, WIDTH),
}
WEIGHTS = {
    name: jnp.asarray(np.random.default_rng(0).normal(0, 0.05, size), jnp.float32)
    for name, size in _SIZES.items()
}


def model(weights, cache, tokens, position):
    """`tokens` is [sequences, length], and `cache` [2, sequences, CONTEXT, WIDTH]."""
    x = weights["embed"][tokens]
    q, k, v = jnp.split(x @ weights["qkv"], 3, -1)
    cache = jax.lax.dynamic_update_slice(cache, jnp.stack([k, v]), (0, 0, position, 0))
    x += jax.nn.softmax(q @ cache[0].mT) @ cache[1]
    x += jax.nn.gelu(x @ weights["up"]) @ weights["down"]
    return cache, x[:, -1] @ weights["embed"].T


def empty_cache(sequences=1):
    return jnp.zeros((2, sequences, CONTEXT, WIDTH))


@jax.jit
def forward(weights, cache, tokens, position):
    cache, logits = model(weights, cache, tokens[None], position)
    return cache, logits.argmax(-1)


@jax.jit
def start(weights, prompts):
    return model(weights, empty_cache(len(prompts)), prompts, 0)


@jax.jit
def advance(weights, cache, tokens, position):
    return model(weights, cache, tokens[:, None], position)


@jax.jit
def choose(logits):
    return logits.argmax(-1)


@jax.jit
def advance_four(weights, cache, tokens, position):
    def one(carried, offset):
        cache, logits = model(weights, carried[0], carried[1][:, None], position + offset)
        return (cache, logits.argmax(-1)), logits.argmax(-1)

    (cache, last), made = jax.lax.scan(one, (cache, tokens), jnp.arange(4))
    return cache, last, made


def fetch_token(token, seconds=SEND_SECONDS, span=named):
    with span("fetch_token"):
        jax.device_get(token)
        if seconds:
            time.sleep(seconds)


def one_function(requests=REQUESTS, before=lambda: None, **sending):
    for length, answer in requests:
        before()
        cache, token = forward(WEIGHTS, empty_cache(), np.zeros(length, np.int32), 0)
        for position in range(answer):
            fetch_token(token, **sending)
            cache, token = forward(WEIGHTS, cache, token, length + position)
        fetch_token(token, **sending)


def two_functions(sequences=4, marked=False):
    count = 0
    for length, answer in REQUESTS:
        cache, logits = start(WEIGHTS, np.zeros((sequences, length), np.int32))
        token = choose(logits)
        for position in range(answer):
            count += 1
            mark = jax.profiler.StepTraceAnnotation("generate", step_num=count)
            with mark if marked else contextlib.nullcontext():
                cache, logits = advance(WEIGHTS, cache, token, length + position)
                token = choose(logits)
                load_next_batch(token)


def load_next_batch(token):
    np.asarray(token)
    time.sleep(SEND_SECONDS)


def asynchronous():
    for length, answer in REQUESTS:
        cache, token = forward(WEIGHTS, empty_cache(), np.zeros(length, np.int32), 0)
        for position in range(answer):
            last = token
            cache, token = forward(WEIGHTS, cache, token, length + position)
            fetch_token(last)
        token.block_until_ready()


def waiting():
    arrivals = queue.Queue()

    def client():
        for _ in REQUESTS:
            time.sleep(0.08)
            arrivals.put(None)

    threading.Thread(target=client).start()
    one_function(before=arrivals.get, seconds=0)


closed = jax.jit(lambda *arguments: forward(WEIGHTS, *arguments))


def only_decoding():
    """With weights that are constants of the program."""
    cache, token = empty_cache(), np.zeros(1, np.int32)
    for position in range(20):
        cache, token = closed(cache, token, position)
        fetch_token(token)


@jax.jit
def advance_one(weights, cache, token, position):
    return model(weights, cache, token[None, None], position)


def sampling_on_the_host():
    """Each token is a Python integer, and the prefill makes the cache."""
    for length, answer in REQUESTS:
        cache, logits = start(WEIGHTS, np.zeros((1, length), np.int32))
        for position in range(answer):
            token = int(np.asarray(logits).argmax())
            cache, logits = advance_one(WEIGHTS, cache, token, length + position)
        logits.block_until_ready()


def four_at_a_time():
    for length, _ in REQUESTS:
        cache, logits = start(WEIGHTS, np.zeros((4, length), np.int32))
        token = choose(logits)
        for position in range(0, 20, 4):
            cache, token, made = advance_four(WEIGHTS, cache, token, length + position)
            fetch_token(made)


def loss(weights, tokens):
    return model(weights, empty_cache(len(tokens)), tokens, 0)[1].var()


score = jax.jit(loss)


@jax.jit
def step(weights, tokens):
    return jax.tree.map(lambda w, g: w - 1e-3 * g, weights, jax.grad(loss)(weights, tokens))


@jax.jit
def remember(weights, memory, tokens):
    memory, logits = model(weights, memory, tokens, 0)
    return memory, logits.var()


@jax.jit
def tally(weights, confusion, examples, labels):
    hidden = jax.nn.gelu(examples @ weights["up"]) @ weights["down"]
    return confusion.at[0, labels, hidden[:, :10].argmax(-1)].add(1)


def over(function, shapes):
    for shape in shapes:
        with named("fetch_batch"):
            time.sleep(SEND_SECONDS)
        jax.device_get(function(WEIGHTS, np.zeros(shape, np.int32)))


def scoring_with_memory():
    memory = empty_cache(2)
    for _ in range(10):
        memory, result = remember(WEIGHTS, memory, np.zeros((2, 32), np.int32))
        jax.device_get(result)


def classifying():
    confusion = jnp.zeros((1, 10, 10))
    for _ in range(10):
        examples, labels = np.zeros((16, WIDTH), np.float32), np.zeros(16, np.int32)
        confusion = tally(WEIGHTS, confusion, examples, labels).block_until_ready()


BUCKETS = [(1, length) for length in (128, 4, 4, 4, 4, 128, 4, 4, 4, 128, 4, 4, 4, 4, 4, 4)]
JOBS = {
    "one-function": one_function,
    "one-function-traced": one_function,
    "unnamed": lambda: one_function(span=lambda _: contextlib.nullcontext()),
    "two-functions-traced": two_functions,
    "marked": lambda: two_functions(marked=True),
    "asynchronous": asynchronous,
    "waiting": waiting,
    "waiting-traced": waiting,
    "only-decoding": only_decoding,
    "four-at-a-time": four_at_a_time,
    "sampling-on-the-host": sampling_on_the_host,
    "training-buckets": lambda: over(step, BUCKETS),
    "training-short-batch": lambda: over(step, [(4, 32), (4, 32), (4, 32), (1, 32)] * 3),
    "training-and-generating": lambda: (over(step, [(4, 32)] * 8), only_decoding()),
    "scoring-buckets": lambda: over(score, BUCKETS),
    "scoring-with-memory": scoring_with_memory,
    "classifying": classifying,
}


def record(folder, name, job):
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = int(name.endswith("-traced"))
    with jax.profiler.trace(folder / name, profiler_options=options):
        job()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    record(folder, "cold", lambda: one_function([(128, 9), (128, 7)]))
    for name, job in JOBS.items():
        job()
        record(folder, name, job)
    record(folder, "new-shape", lambda: one_function([*REQUESTS[:2], (77, 6), REQUESTS[2]]))
