"""What a GPU kernel's name and launch details say."""

import pyarrow as pa
import pyarrow.compute as pc

from tb_tpu_profile.meaning.text_columns import (
    Texts,
    blank_as_null,
    captured,
    contains,
    first_known,
    matches,
    only,
    replaced,
)
from tb_tpu_profile.model.columns import Mask, to_numpy

# No profile records whether a kernel used the matrix units. These parts of a name say that it did.
_MATRIX_UNITS = (
    "16816|16832|c1688|conv1x1|conv2d_c1_k1|dgrad_1x1_stride_2x2|direct_group"
    r"|first_layer_wgrad_kernel|[hs]1688|[hs]884|i8816|[hi]mma|gmma|tensor\d+x\d+x\d+"
    "|xmma_(gemm|implicit_gemm|sparse_conv|sparse_gemm|warp_specialized_implicit_gemm)"
    "|gemm_fusion|nvjet|tensorop|_sdpa_|flash_(fwd|bwd)_kernel|fmha_cutlass"
    # AMD's matrix cores
    r"|Cijk_.*_MI\d|mfma|wmma|_xdl|FmhaFwdKernel|FmhaBwdDQDKDVKernel"
)
_MATRIX_OPS = (
    "(Conv2D|Conv2DBackprop(Filter|Input)|Conv3D|DepthwiseConv2dNative(Backprop(Filter|Input))?"
    "|/MatMul|FusedMatMul|/CudnnRNN|XlaDot(V2)?)$"
    "|BatchMatMul|CudnnRNN(V|Forward|Backprop)|dot_general|conv_general_dilated"
    r"|^aten::(mm|bmm|addmm|baddbmm|matmul|linear|\w*convolution\w*)$"
)
_FLOAT32_MATMULS = (
    r"(_|\b)(sgemm|scudnn)|s1688gemm_\d|tf32|[dw]grad_\w*engine\w*<float|gemm\w*?_f32f32_"
)
# A thread has 255 registers on Nvidia's GPUs, and 512 on AMD's.
_MOST_REGISTERS = 512
_MOST_SHARED_BYTES = 1 << 20


def use_matrix_units(kernels: Texts) -> Mask:
    return matches(kernels, _MATRIX_UNITS) & ~matches(kernels, "_ffma")


def multiply(kernels: Texts) -> Mask:
    """The main kernel of a matmul, a convolution or attention, unlike those that help it."""
    return matches(kernels, f"{_MATRIX_UNITS}|{_FLOAT32_MATMULS}|gemm|gemv")


def as_kernel_names(instructions: Texts) -> pa.Array:
    """XLA emits `loop_add_fusion.3` as `loop_add_fusion_3`."""
    return pc.replace_substring_regex(instructions, r"[^A-Za-z0-9_]", "_")


def without_numbers(instructions: Texts) -> pa.Array:
    return replaced(instructions, r"([.]\d+)+$")


def could_use_matrix_units(framework_ops: Texts) -> Mask:
    return matches(framework_ops, _MATRIX_OPS)


def are_two_input_einsums(equations: Texts) -> Mask:
    return matches(equations, "^[^,]*,[^,]*->")


def multiply_float32(kernels: Texts) -> Mask:
    return matches(kernels, _FLOAT32_MATMULS)


def multiply_without_matrix_units(kernels: Texts) -> Mask:
    return matches(kernels, r"_ffma|_simt_|(ampere|volta)_sgemm")


def are_command_buffers(hlo_ops: Texts) -> Mask:
    return matches(hlo_ops, r"^command_buffer([._]\d+)*$")


def innermost_ops(hlo_ops: Texts) -> pa.Array:
    """A kernel inside a loop is labelled `while.1::fusion.2`."""
    return blank_as_null(replaced(hlo_ops, "^.*::") if contains(hlo_ops, "::").any() else hlo_ops)


def framework_ops_of(kinds: pa.Table) -> pa.Array:
    """`name:type`, or null where an event carries only the placeholder of compiled code."""
    old = only(kinds["level 0"], contains(kinds["level 0"], ":"))
    texts = blank_as_null(first_known(kinds["tf_op"], old))
    return only(texts, to_numpy(pc.not_equal(texts, "XlaModule:"), unknown=False))


def launch_details(details: Texts) -> dict[str, pa.Array]:
    """Columns of KERNELS. AMD's tracer may leave uninitialised memory in the first three."""

    def detail(key: str, value: str = r"\d{1,18}") -> pa.Array:
        return captured(details, rf"(?:^|\s)(?:{key}):(?P<value>{value})(?:\s|$)")[0]

    def up_to(values: pa.Array, most: float) -> pa.Array:
        return pc.if_else(pc.less_equal(values, most), values, None)

    registers = detail("regs").cast(pa.int64())
    garbled = pc.greater(registers, _MOST_REGISTERS).fill_null(False)
    sizes = {
        f"{kind}_shared_bytes": pc.if_else(
            garbled, None, up_to(detail(key).cast(pa.int64()), _MOST_SHARED_BYTES)
        )
        for kind, key in (("static", "static_shared|shm|group_mem"), ("dynamic", "dynamic_shared"))
    }
    occupancy = pc.divide(detail("occ_pct", r"\d{1,3}(?:\.\d+)?").cast(pa.float64()), 100)
    figures = {"registers": up_to(registers, _MOST_REGISTERS), "occupancy": up_to(occupancy, 1)}
    return {
        **{name: detail(name, r"\d+(?:,\d+)*") for name in ("grid", "block")},
        **sizes,
        # A tracer that cannot tell writes 0.
        **{name: pc.if_else(pc.greater(each, 0), each, None) for name, each in figures.items()},
    }
