"""FLOPs of the ops whose cost follows from their shapes alone."""

import math
from collections.abc import Iterable

from tb_tpu_profile.meaning.instructions import Kernel, kernel_of
from tb_tpu_profile.model.hlo.attributes import WindowDimension, number, numbers, parse_window
from tb_tpu_profile.model.hlo.module import Instruction
from tb_tpu_profile.model.hlo.shapes import Shape

_FMA = 2
_LARGEST_WINDOW = 1 << 20


def _dot_flops(left: Shape, contracting: Iterable[int], result: Shape) -> int:
    return _FMA * result.elements * math.prod(left.dims[dim] for dim in contracting)


def matmul_flops(op: Instruction) -> float:
    """Of a dot of any kind, or a convolution."""
    left = op.operand_shapes[0]
    if op.opcode == "convolution":
        return _convolution_flops(op, left, op.shape)
    flops = _dot_flops(left, numbers(op.attributes.get("lhs_contracting_dims", "")), op.shape)
    # Where the contraction is what is ragged, each group sums only its own part.
    ragged = numbers(op.attributes.get("lhs_ragged_dims", ""))
    in_groups = set(ragged) & set(numbers(op.attributes.get("lhs_contracting_dims", "")))
    return flops / op.shape.dims[0] if in_groups else flops


def _convolution_flops(op: Instruction, image: Shape, result: Shape) -> int:
    """A TPU writes a batched matmul as one, with the batch as a window that is mostly padding."""
    inputs, _, rest = op.attributes["dim_labels"].partition("_")
    outputs = rest.partition("->")[2]
    taps = math.prod(
        _taps(window, image.dims[inputs.index(str(n))], result.dims[outputs.index(str(n))])
        for n, window in enumerate(parse_window(op.attributes.get("window", "")))
    )
    features, batches = (
        max(number(op.attributes.get(f"{kind}_group_count"), 1), 1) for kind in ("feature", "batch")
    )
    return (
        _FMA
        * (image.dims[inputs.index("f")] // features)
        * (image.dims[inputs.index("b")] // batches)
        * result.dims[outputs.index("f")]
        * taps
    )


def _taps(window: WindowDimension, input_size: int, output_size: int) -> int:
    """The pairs of output and kernel position that land on data, not on padding or a hole."""
    stride, holes = max(window.stride, 1), max(window.base_dilation, 1)
    if window.size > _LARGEST_WINDOW:
        raise ValueError("the window is implausibly large")
    # Output o reads position o * stride + shift, which must be a multiple of `holes`.
    common = math.gcd(stride, holes)
    period = holes // common
    inverse = pow(stride // common, -1, period)
    count = 0
    for k in range(window.size):
        shift = k * max(window.window_dilation, 1) - window.padding_low
        if shift % common == 0:
            low = max(0, -(shift // stride))
            high = min(output_size - 1, ((input_size - 1) * holes - shift) // stride)
            first = low + (-shift // common * inverse - low) % period
            count += max(0, (high - first) // period + 1)
    return count


def kernel_costs(call: Instruction) -> tuple[float, float]:
    """A custom call's FLOPs and bytes; NaN is unknown."""
    kind, operands = kernel_of(call.target), call.operand_shapes
    if kind is None:
        return math.nan, math.nan
    if kind is Kernel.NO_WORK:
        return 0, 0
    import json

    if kind is Kernel.PALLAS:
        claim = json.loads(call.backend_config)["custom_call_config"]["cost_estimate"]
        # XLA writes 0 for a figure that the author left out.
        flops, moved = (float(claim.get(key, 0)) for key in ("flops", "bytes_accessed"))
        return flops if flops > 0 else math.nan, moved if moved > 0 else math.nan
    result = call.shape.leaves[0]  # the rest is workspace
    moved = sum(shape.buffer_bytes for shape in operands) + result.unpadded_bytes
    match kind:
        case Kernel.MATMUL:
            config = json.loads(call.backend_config)
            dims = config.get("gemm_backend_config", config)["dot_dimension_numbers"]
            contracting = map(int, dims["lhs_contracting_dimensions"])
            return _dot_flops(operands[0], contracting, result), moved
        # A gradient's attributes are those of the forward convolution.
        case Kernel.IMAGE_GRADIENT:
            return _convolution_flops(call, result, operands[0]), moved
        case Kernel.FILTER_GRADIENT:
            return _convolution_flops(call, operands[0], operands[1]), moved
    return _convolution_flops(call, operands[0], result), moved
