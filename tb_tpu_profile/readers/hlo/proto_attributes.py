"""The `key=value` attributes of a proto's instruction, as XLA's text spells and orders them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from tb_tpu_profile.model.hlo import opcodes
from tb_tpu_profile.model.hlo.shapes import joined
from tb_tpu_profile.readers.hlo.proto_values import (
    braced,
    constant_text,
    enum_name,
    replica_groups_text,
    shape_of,
    sharding_text,
)

_CUSTOM_CALL_APIS = {
    2: "API_VERSION_STATUS_RETURNING",
    3: "API_VERSION_STATUS_RETURNING_UNIFIED",
    4: "API_VERSION_TYPED_FFI",
}


def spelled(opcode: str, proto: Any) -> dict[str, str]:
    proto.opcode = opcode
    items = list(_BY_OPCODE[opcode](proto)) if opcode in _BY_OPCODE else []
    if proto.HasField("sharding"):
        items.append(f"sharding={sharding_text(proto.sharding)}")
    if pairs := sorted(proto.frontend_attributes.map.items()):
        texts = (f"{key}={value if value[:1] == '{' else _quoted(value)}" for key, value in pairs)
        items.append(f"frontend_attributes={braced(texts)}")
    return dict(item.split("=", 1) for item in items)


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()


def _flags(proto: Any, *names: str) -> Iterator[str]:
    return (f"{name}=true" for name in names if getattr(proto, name))


def _window(proto: Any) -> Iterator[str]:
    dims = proto.window.dimensions
    parts = [
        ("size", [dim.size for dim in dims], None),
        ("stride", [dim.stride for dim in dims], 1),
        ("pad", [f"{dim.padding_low}_{dim.padding_high}" for dim in dims], "0_0"),
        ("lhs_dilate", [dim.base_dilation for dim in dims], 1),
        ("rhs_dilate", [dim.window_dilation for dim in dims], 1),
        ("rhs_reversal", [int(dim.window_reversal) for dim in dims], 0),
    ]
    shown = [f"{key}={joined(each, 'x')}" for key, each, usual in parts if set(each) - {usual}]
    if shown:
        yield f"window={{{' '.join(shown)}}}"


def _labels(letters: dict[int, str], spatial: Iterable[int]) -> str:
    labels = letters | {dim: str(number) for number, dim in enumerate(spatial)}
    return "".join(label for _, label in sorted(labels.items()))


def _convolution(proto: Any) -> Iterator[str]:
    yield from _window(proto)
    if proto.HasField("convolution_dimension_numbers"):
        n = proto.convolution_dimension_numbers
        inputs = {n.input_batch_dimension: "b", n.input_feature_dimension: "f"}
        kernel = {n.kernel_input_feature_dimension: "i", n.kernel_output_feature_dimension: "o"}
        outputs = {n.output_batch_dimension: "b", n.output_feature_dimension: "f"}
        yield (
            f"dim_labels={_labels(inputs, n.input_spatial_dimensions)}"
            f"_{_labels(kernel, n.kernel_spatial_dimensions)}"
            f"->{_labels(outputs, n.output_spatial_dimensions)}"
        )
    for name in ("feature_group_count", "batch_group_count"):
        if getattr(proto, name) > 1:
            yield f"{name}={getattr(proto, name)}"
    yield from _precision(proto.precision_config)


def _precision(config: Any) -> Iterator[str]:
    if any(config.operand_precision):
        levels = (enum_name(config, "operand_precision", p) for p in config.operand_precision)
        yield f"operand_precision={braced(levels).lower()}"


def _dot(proto: Any) -> Iterator[str]:
    ragged = proto.ragged_dot_dimension_numbers
    numbers = (ragged if proto.opcode == "ragged-dot" else proto).dot_dimension_numbers
    for side in ("lhs", "rhs"):
        if batch := getattr(numbers, f"{side}_batch_dimensions"):
            yield f"{side}_batch_dims={braced(batch)}"
        contracting = getattr(numbers, f"{side}_contracting_dimensions")
        yield f"{side}_contracting_dims={braced(contracting)}"
    if ragged.lhs_ragged_dimensions:
        yield f"lhs_ragged_dims={braced(ragged.lhs_ragged_dimensions)}"
    if ragged.rhs_group_dimensions:
        yield f"rhs_group_dims={braced(ragged.rhs_group_dimensions)}"
    yield from _precision(proto.precision_config)


def _custom_call(proto: Any) -> Iterator[str]:
    yield from _convolution(proto)
    yield f"custom_call_target={_quoted(proto.custom_call_target)}"
    if proto.constrain_layout:
        shapes = map(shape_of, proto.operand_shapes_with_layout)
        yield f"operand_layout_constraints={{{joined(shapes, ', ')}}}"
    yield from _flags(proto, "custom_call_has_side_effect")
    yield from _aliasing(proto)
    if proto.custom_call_api_version in _CUSTOM_CALL_APIS:
        yield f"api_version={_CUSTOM_CALL_APIS[proto.custom_call_api_version]}"


def _aliasing(proto: Any) -> Iterator[str]:
    if pairs := [
        f"{braced(each.output_shape_index)}: "
        f"({each.operand_index}, {braced(each.operand_shape_index)})"
        for each in proto.output_operand_aliasing
    ]:
        yield f"output_to_operand_aliasing={{{', '.join(pairs)}}}"


def _index_numbers(numbers: Any) -> Iterator[str]:
    """A gather's or a scatter's; both have three lists, the index dimension, and batch lists."""
    fields = [field.name for field in numbers.DESCRIPTOR.fields]
    for position, name in enumerate(fields):
        if name != "index_vector_dim" and (position < 3 or getattr(numbers, name)):
            yield f"{name}={braced(getattr(numbers, name))}"
    yield f"index_vector_dim={numbers.index_vector_dim}"


def _gather(proto: Any) -> Iterator[str]:
    yield from _index_numbers(proto.gather_dimension_numbers)
    yield f"slice_sizes={braced(proto.gather_slice_sizes)}"
    yield from _flags(proto, "indices_are_sorted")


def _scatter(proto: Any) -> Iterator[str]:
    yield from _index_numbers(proto.scatter_dimension_numbers)
    yield from _flags(proto, "indices_are_sorted", "unique_indices")


def _collective(proto: Any) -> Iterator[str]:
    yield f"replica_groups={replica_groups_text(proto)}"
    yield from _flags(proto, "constrain_layout")
    gathers = proto.opcode.startswith("all-gather")
    if gathers:
        yield f"dimensions={braced(proto.dimensions)}"
    yield from _flags(proto, "use_global_device_ids")
    if proto.dimensions and not gathers:
        yield f"dimensions={braced(proto.dimensions)}"


def _slice(proto: Any) -> Iterator[str]:
    strided = any(dim.stride != 1 for dim in proto.slice_dimensions)
    ranges = (
        f"[{dim.start}:{dim.limit}:{dim.stride}]" if strided else f"[{dim.start}:{dim.limit}]"
        for dim in proto.slice_dimensions
    )
    yield f"slice={{{', '.join(ranges)}}}"


def _pad(proto: Any) -> Iterator[str]:
    dims = proto.padding_config.dimensions
    shown = 3 if any(dim.interior_padding for dim in dims) else 2
    sides = ((d.edge_padding_low, d.edge_padding_high, d.interior_padding)[:shown] for d in dims)
    yield f"padding={'x'.join(joined(each, '_') for each in sides)}"


def _permute(proto: Any) -> Iterator[str]:
    pairs = (braced((pair.source, pair.target)) for pair in proto.source_target_pairs)
    yield f"source_target_pairs={braced(pairs)}"


def _thread(proto: Any) -> Iterator[str]:
    if proto.async_execution_thread not in ("", "main"):
        yield f"async_execution_thread={_quoted(proto.async_execution_thread)}"


def _prefetch(proto: Any) -> Iterator[str]:
    if proto.HasField("cross_program_prefetch_index"):
        yield f"cross_program_prefetch_index={proto.cross_program_prefetch_index}"


_BY_OPCODE: dict[str, Callable[[Any], Iterable[str]]] = {
    **dict.fromkeys(
        ("broadcast", "concatenate", "map", "reduce", "reverse", "sort", "transpose"),
        lambda p: [f"dimensions={braced(p.dimensions)}", *_flags(p, "is_stable")],
    ),
    **dict.fromkeys(
        ("send", "send-done", "recv", "recv-done"), lambda p: _flags(p, "is_host_transfer")
    ),
    **dict.fromkeys(opcodes.COLLECTIVES, _collective),
    "async-start": _thread,
    "constant": lambda p: [f"literal={constant_text(p.literal)}"],
    "collective-permute": _permute,
    "collective-permute-start": _permute,
    "compare": lambda p: [f"direction={p.comparison_direction}"],
    "convolution": _convolution,
    "copy-start": _prefetch,
    "custom-call": _custom_call,
    "dot": _dot,
    "dynamic-slice": lambda p: [f"dynamic_slice_sizes={braced(p.dynamic_slice_sizes)}"],
    "fft": lambda p: [
        f"fft_type={enum_name(p, 'fft_type', p.fft_type)}",
        f"fft_length={braced(p.fft_length)}",
    ],
    "fusion": lambda p: [f"kind={p.fusion_kind}", *_aliasing(p)],
    "gather": _gather,
    "iota": lambda p: [f"iota_dimension={joined(p.dimensions)}"],
    "pad": _pad,
    "ragged-dot": _dot,
    "reduce-precision": lambda p: [
        f"exponent_bits={p.exponent_bits}",
        f"mantissa_bits={p.mantissa_bits}",
    ],
    "reduce-window": _window,
    "scatter": _scatter,
    "select-and-scatter": _window,
    "slice": _slice,
    "topk": lambda p: [f"k={p.k}", f"largest={str(p.largest).lower()}"],
}
