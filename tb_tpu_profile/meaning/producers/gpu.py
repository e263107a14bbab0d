"""CUDA and ROCm. What their kernels do is in `meaning/work.py`."""

from tb_tpu_profile.meaning.signs import Producer, Sign

_API = r"^(cu|cuda|hip)[A-Z]"
_LAUNCH = r"^(cu|cuda|hip|hipModule|hipExt|hipExtModule)(LaunchKernel|GraphLaunch)"

PRODUCER = Producer(
    "GPU",
    {
        Sign.LAUNCH: _LAUNCH,
        Sign.GPU_LAUNCH: (_LAUNCH, r"^GpuExecutable::Execute"),
        Sign.GRAPH_LAUNCH: r"^(cu|cuda|hip)GraphLaunch",
        Sign.GPU_API: _API,
        # A copy that is not asynchronous waits for all that was queued before it.
        Sign.BLOCK: r"^(cu|cuda|hip)\w*Synchronize$|^(cuda|hip)Memcpy(WithStream)?$",
        Sign.ALLOCATOR: r"^(cuda|hip)(Host)?(Free|Malloc|Alloc)(Host)?$|^cuMem(Alloc|Free)(_v2)?$",
        Sign.PLUMBING: _API,
    },
)
