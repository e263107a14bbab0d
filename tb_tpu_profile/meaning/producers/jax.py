"""JAX, with Orbax. Its Python tracer writes frames as `$file.py:12 function`."""

from tb_tpu_profile.meaning.signs import Advice, Producer, Sign

_CALL = r"^PjitFunction\("
_FILES = (
    r"api|array(_methods|_creation|_constructors)?|ufunc(_api|s)|lax(_numpy)?|indexing|slicing"
    r"|reductions|core|dispatch|pjit|pxla|tree(_util)?|random"
)
_ONE_PROGRAM = (
    "Compile the whole step as one program with `jax.jit`, and turn Python loops into"
    " `jax.lax.scan` or `jax.vmap`."
)

PRODUCER = Producer(
    "JAX",
    {
        Sign.CALL: _CALL,
        Sign.FUNCTION_CALL: _CALL,
        Sign.LAUNCH: _CALL,
        Sign.READ: (
            r"^np\.asarray\(jax\.Array\)$",
            r"^\$array\.py:\d+ (__(float|int|bool|array|format|str|repr)__|item|tolist|_value)$",
            r"^\$array_methods\.py:\d+ _item$|^\$api\.py:\d+ device_get$",
        ),
        Sign.TRANSFER: r"DevicePut|(^| )(device_put|shard_args?)$",
        Sign.CALLBACK: r"^(pure|io|debug)_(callback|print)([.]\d+)*$",
        Sign.COMPILE: r"^(\$\S+ )?(backend_compile(_and_load)?|lower_sharding_computation"
        r"|trace_to_jaxpr_(dynamic|nocache))$",
        Sign.LIBRARY_FRAME: rf"^\$({_FILES})\.py:",
        Sign.PLUMBING: r"^(ParseArguments|backend_compile|lower_sharding|trace_to_jaxpr)"
        r"|^\$traceback_util\.py",
        Sign.BACKGROUND_CHECKPOINT: r"^\$async_checkpointer\.py:",
    },
    recognised_by=(rf"{_CALL}|^(jit|pjit|pmap)_\w+(\.\d+)?(\(\d+\))?$",),
    rank=2,
    advice={
        Advice.FEWER_LAUNCHES: _ONE_PROGRAM,
        Advice.BEYOND_GRAPHS: _ONE_PROGRAM,
        Advice.LARGER_LAUNCHES: "Give each launch more work: a larger batch, or several steps in"
        " one program with `jax.lax.scan`. Passing fewer arrays also makes a launch cheaper.",
        Advice.FEWER_READS: "Keep values on the device. Accumulate them inside the jitted step and"
        " fetch them with one `jax.device_get` every so many steps, or read the last step's values"
        " after launching the next. `float()`, `.item()`, `print`, `np.asarray` and `if` on an"
        " array all wait.",
        Advice.STABLE_SHAPES: "Keep shapes, dtypes and static arguments the same from step to step:"
        " pad or bucket batches, drop a short last one, and create each jitted function once,"
        " outside the loop. `JAX_EXPLAIN_CACHE_MISSES=1` prints the reason for each compilation.",
        Advice.BACKGROUND_CHECKPOINT: "Orbax's `AsyncCheckpointer` writes checkpoints in the"
        " background.",
        Advice.NARROWER_TYPE: "Cast each matmul's operands to `jnp.{half}` (in Flax, a layer's"
        " `dtype`), and keep the weights in float32 (`param_dtype`).",
        Advice.KEEP_MORE: "If memory allows, keep more: give `jax.checkpoint` a policy such as"
        " `dots_with_no_batch_dims_saveable`, or apply it to fewer layers.",
        Advice.FEWER_COPIES: "Fold transposes into `einsum`, and donate buffers that are updated"
        " in place.",
        Advice.ANNOTATE: "wrap them in `jax.profiler.TraceAnnotation`, or capture with"
        " `python_tracer_level=1`",
        Advice.MARK_STEPS: "To mark steps, wrap each call in"
        ' `jax.profiler.StepTraceAnnotation("train", step_num=n)`, outside any jitted function.',
        Advice.USE_THE_TPU: "Run with `JAX_PLATFORMS=tpu`, so that JAX stops with the reason"
        " instead of falling back. The usual ones are a missing libtpu (install `jax[tpu]`) and"
        " another process that holds the TPU. `jax.devices()` shows what is in use.",
        Advice.WAIT_FOR_RESULT: "wait for the last step's result with `jax.block_until_ready`",
    },
)
