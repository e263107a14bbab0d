"""PyTorch. Its profiler writes Python frames as `path/file.py(12): function`."""

from tb_tpu_profile.meaning.signs import Advice, In, Producer, Sign

_OP = In("cat", "^(cpu_op|Op|Operator)$")

PRODUCER = Producer(
    "PyTorch",
    {
        Sign.FRAMEWORK_OP: _OP,
        Sign.LAUNCH: _OP,
        Sign.BACKWARD: r"^autograd::engine::evaluate_function|^\w+Backward\d?$",
        Sign.UPDATE: r"^Optimizer\.step#",
        Sign.READ: r"^aten::(item|_local_scalar_dense)$",
        Sign.COMPILE: r"\(dynamo_timed\)$",
        Sign.RECOMPILED: r"^Torch-Compiled Region: \d+/[1-9]",
        Sign.HOST_COLLECTIVE: r"^(gloo|mpi):\w+$",
        Sign.COLLECTIVE_CALL: r"^(nccl|gloo|mpi|xccl):\w+|^c10d::\w+$",
        Sign.LOADER: r"^enumerate\(DataLoader\)|^\$dataloader\.py:\d+ __next__$"
        r"|/dataloader\.py\(\d+\): __next__$",
        Sign.FRAME: r"\.py\(\d+\): |^<built-in (method|function) |^nn\.Module: ",
        Sign.PLUMBING: r"^(ProfilerStep|PyTorch Profiler|<built-in |record_param_comms$)",
        Sign.BACKGROUND_CHECKPOINT: r"\.py\(\d+\): async_save$",
    },
    recognised_by=(In("cat", "^(cpu_op|Operator)$"), r"^(ProfilerStep#|PyTorch Profiler|aten::)"),
    rank=3,
    advice={
        Advice.NARROWER_TYPE: 'Run the forward pass under `torch.autocast("cuda", torch.{half})`.',
        Advice.FEWER_LAUNCHES: "Launch fewer, larger kernels: raise the batch size, use a fused"
        ' optimizer, or compile the model with `torch.compile`, whose `mode="reduce-overhead"`'
        " replays it as one graph.",
        Advice.LARGER_LAUNCHES: "Give each launch more work with a larger batch, or replay several"
        " steps as one CUDA graph.",
        Advice.BEYOND_GRAPHS: "Part of the step is already replayed as a CUDA graph. Raise the"
        " batch size, or capture all of it with `torch.cuda.graph`, the loss and the optimizer"
        " (`capturable=True`) too.",
        Advice.USE_TF32: 'Or call `torch.set_float32_matmul_precision("high")`, which keeps float32'
        " and still uses the tensor cores.",
        Advice.FEWER_READS: "Keep values on the device: add up `loss.detach()` there, and call"
        " `.item()` once every so many steps. `.item()`, `.cpu()`, `.tolist()`, `print` and `if` on"
        " a tensor all wait.",
        Advice.STABLE_SHAPES: "Keep shapes the same from step to step, or compile with"
        " `dynamic=True`. `TORCH_LOGS=recompiles` prints the reason for each compilation.",
        Advice.PREFETCH: "Give the `DataLoader` more `num_workers`, with `pin_memory=True` and"
        " `persistent_workers=True`, and copy batches with `non_blocking=True`. If it is still too"
        " slow, preprocess offline.",
        Advice.BACKGROUND_CHECKPOINT: "`torch.distributed.checkpoint.async_save` writes checkpoints"
        " in the background.",
        Advice.SPARE_ALLOCATOR: "PyTorch's caching allocator does this when it runs out of blocks,"
        " or on `torch.cuda.empty_cache()`. Remove that call, use less memory, or set"
        " `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True` against fragmentation.",
        Advice.OVERLAP_GRADIENTS: "Raise the batch per device, or accumulate gradients under"
        " `no_sync()` and reduce them once. Smaller buckets (`bucket_cap_mb`) start the reduction"
        " earlier in the backward pass.",
        Advice.HIDE_COPIES: "Copy from pinned memory (`pin_memory=True`) with `non_blocking=True`,"
        " on a stream of its own so that compute hides it. Keep on the device what the next step"
        " needs.",
        Advice.ANNOTATE: "wrap them in `torch.profiler.record_function`, or profile with"
        " `with_stack=True`",
        Advice.MARK_STEPS: "To mark steps, give the profiler a `schedule` and call its `step()`"
        " after each.",
        Advice.TRACER_OFF: "`with_stack=False`",
        Advice.WAIT_FOR_RESULT: "wait for the last step with `torch.cuda.synchronize()`",
    },
)
