"""The `key=value` attributes that follow an instruction's operands, in XLA's order."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from tb_tpu_profile.model.hlo import groups, opcodes
from tb_tpu_profile.model.hlo.shapes import joined, listed

if TYPE_CHECKING:
    from tb_tpu_profile.model.hlo.module import Instruction

_CUSTOM_CALL_APIS = {
    2: "API_VERSION_STATUS_RETURNING",
    3: "API_VERSION_STATUS_RETURNING_UNIFIED",
    4: "API_VERSION_TYPED_FFI",
}


def attributes(instruction: "Instruction", operation: "Instruction") -> Iterator[str]:
    """`operation` is the instruction itself, or the op that it starts."""
    if operation.proto.channel_id:
        yield f"channel_id={operation.proto.channel_id}"
    if own := _BY_OPCODE.get(operation.opcode):
        yield from own(operation, operation.proto)
    if operation.proto.called_computation_ids and operation.opcode != "async-done":
        yield from _calls(operation)
    proto = instruction.proto
    if proto.HasField("sharding"):
        yield f"sharding={{{_sharding(proto.sharding)}}}"
    if pairs := sorted(proto.frontend_attributes.map.items()):
        texts = (f"{key}={value if value[:1] == '{' else _quoted(value)}" for key, value in pairs)
        yield f"frontend_attributes={_set(texts)}"
    if ids := proto.control_predecessor_ids:
        names = (f"%{instruction.computation.by_id(id).name}" for id in ids)
        yield f"control-predecessors={{{', '.join(names)}}}"


def _set(values: Iterable[object]) -> str:
    return f"{{{joined(values)}}}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _enum_name(message: Any, field: str, value: int) -> str:
    known = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    return known[value].name if value in known else str(value)


def _flags(proto: Any, *names: str) -> Iterator[str]:
    return (f"{name}=true" for name in names if getattr(proto, name))


def _calls(instruction: "Instruction") -> Iterator[str]:
    names = [f"%{computation.name}" for computation in instruction.called]
    opcode, operands = instruction.opcode, instruction.operands
    if opcode == "while" and len(names) == 2:
        yield f"condition={names[1]}, body={names[0]}"
    elif opcode == "select-and-scatter" and len(names) == 2:
        yield f"select={names[0]}, scatter={names[1]}"
    elif opcode == "conditional":
        if len(names) == 2 and operands and operands[0].shape.element_type == "pred":
            yield f"true_computation={names[0]}, false_computation={names[1]}"
        else:
            yield f"branch_computations={{{', '.join(names)}}}"
    elif opcode == "custom-call":
        yield f"called_computations={{{', '.join(names)}}}"
    else:
        key = "calls" if opcode == "fusion" or opcode.startswith("async") else "to_apply"
        yield f"{key}={', '.join(names)}"


def _sharding(sharding: Any) -> str:
    if sharding.HasField("named_sharding"):
        mesh = sharding.named_sharding.mesh
        dims = (groups.axes_text(mesh, dim.axes) for dim in sharding.named_sharding.dim_shardings)
        return f"{groups.mesh_text(mesh)}, [{', '.join(dims)}]"
    kind = _enum_name(sharding, "type", sharding.type).lower()
    if kind == "tuple":
        return listed(f"{{{_sharding(part)}}}" for part in sharding.tuple_shardings)
    if kind == "maximal":
        return f"maximal device={joined(sharding.tile_assignment_devices)}"
    if kind != "other":
        return kind
    sizes = sharding.tile_assignment_dimensions
    if sharding.iota_reshape_dims:
        text = groups.iota_text(sizes, sharding.iota_reshape_dims, sharding.iota_transpose_perm)
    else:
        text = f"[{joined(sizes)}]{joined(sharding.tile_assignment_devices)}"
    if sharding.replicate_on_last_tile_dim:
        text += " last_tile_dim_replicate"
    if last := [_enum_name(sharding, "type", each).lower() for each in sharding.last_tile_dims]:
        text += f" last_tile_dims={{{', '.join(last)}}}"
    return f"devices={text}"


def _window(_: "Instruction", proto: Any) -> Iterator[str]:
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


def _convolution(instruction: "Instruction", proto: Any) -> Iterator[str]:
    yield from _window(instruction, proto)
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
        levels = (_enum_name(config, "operand_precision", p) for p in config.operand_precision)
        yield f"operand_precision={_set(levels).lower()}"


def _dot(instruction: "Instruction", proto: Any) -> Iterator[str]:
    ragged = proto.ragged_dot_dimension_numbers
    numbers = (ragged if instruction.opcode == "ragged-dot" else proto).dot_dimension_numbers
    for side in ("lhs", "rhs"):
        if batch := getattr(numbers, f"{side}_batch_dimensions"):
            yield f"{side}_batch_dims={_set(batch)}"
        yield f"{side}_contracting_dims={_set(getattr(numbers, f'{side}_contracting_dimensions'))}"
    if ragged.lhs_ragged_dimensions:
        yield f"lhs_ragged_dims={_set(ragged.lhs_ragged_dimensions)}"
    if ragged.rhs_group_dimensions:
        yield f"rhs_group_dims={_set(ragged.rhs_group_dimensions)}"
    yield from _precision(proto.precision_config)


def _custom_call(instruction: "Instruction", proto: Any) -> Iterator[str]:
    yield from _convolution(instruction, proto)
    yield f"custom_call_target={_quoted(proto.custom_call_target)}"
    if proto.constrain_layout:
        shapes = map(instruction.module.shape_of, proto.operand_shapes_with_layout)
        yield f"operand_layout_constraints={{{joined(shapes, ', ')}}}"
    yield from _flags(proto, "custom_call_has_side_effect")
    yield from _aliasing(proto)
    if proto.custom_call_api_version in _CUSTOM_CALL_APIS:
        yield f"api_version={_CUSTOM_CALL_APIS[proto.custom_call_api_version]}"


def _aliasing(proto: Any) -> Iterator[str]:
    if pairs := [
        f"{_set(each.output_shape_index)}: ({each.operand_index}, {_set(each.operand_shape_index)})"
        for each in proto.output_operand_aliasing
    ]:
        yield f"output_to_operand_aliasing={{{', '.join(pairs)}}}"


def _index_numbers(numbers: Any) -> Iterator[str]:
    """A gather's or a scatter's; both have three lists, the index dimension, and batch lists."""
    fields = [field.name for field in numbers.DESCRIPTOR.fields]
    for position, name in enumerate(fields):
        if name != "index_vector_dim" and (position < 3 or getattr(numbers, name)):
            yield f"{name}={_set(getattr(numbers, name))}"
    yield f"index_vector_dim={numbers.index_vector_dim}"


def _gather(_: "Instruction", proto: Any) -> Iterator[str]:
    yield from _index_numbers(proto.gather_dimension_numbers)
    yield f"slice_sizes={_set(proto.gather_slice_sizes)}"
    yield from _flags(proto, "indices_are_sorted")


def _scatter(_: "Instruction", proto: Any) -> Iterator[str]:
    yield from _index_numbers(proto.scatter_dimension_numbers)
    yield from _flags(proto, "indices_are_sorted", "unique_indices")


def _collective(_: "Instruction", proto: Any) -> Iterator[str]:
    yield f"replica_groups={groups.replica_groups_text(proto)}"
    yield from _flags(proto, "constrain_layout")
    gathers = proto.opcode.startswith("all-gather")
    if gathers:
        yield f"dimensions={_set(proto.dimensions)}"
    yield from _flags(proto, "use_global_device_ids")
    if proto.dimensions and not gathers:
        yield f"dimensions={_set(proto.dimensions)}"


def _slice(_: "Instruction", proto: Any) -> Iterator[str]:
    strided = any(dim.stride != 1 for dim in proto.slice_dimensions)
    ranges = (
        f"[{dim.start}:{dim.limit}:{dim.stride}]" if strided else f"[{dim.start}:{dim.limit}]"
        for dim in proto.slice_dimensions
    )
    yield f"slice={{{', '.join(ranges)}}}"


def _pad(_: "Instruction", proto: Any) -> Iterator[str]:
    dims = proto.padding_config.dimensions
    shown = 3 if any(dim.interior_padding for dim in dims) else 2
    sides = ((d.edge_padding_low, d.edge_padding_high, d.interior_padding)[:shown] for d in dims)
    yield f"padding={'x'.join(joined(each, '_') for each in sides)}"


def _permute(_: "Instruction", proto: Any) -> Iterator[str]:
    pairs = (_set((pair.source, pair.target)) for pair in proto.source_target_pairs)
    yield f"source_target_pairs={_set(pairs)}"


def _prefetch(_: "Instruction", proto: Any) -> Iterator[str]:
    if proto.HasField("cross_program_prefetch_index"):
        yield f"cross_program_prefetch_index={proto.cross_program_prefetch_index}"


_BY_OPCODE: dict[str, Callable[["Instruction", Any], Iterable[str]]] = {
    **dict.fromkeys(
        ("broadcast", "concatenate", "map", "reduce", "reverse", "sort", "transpose"),
        lambda _, p: [f"dimensions={_set(p.dimensions)}", *_flags(p, "is_stable")],
    ),
    **dict.fromkeys(
        ("send", "send-done", "recv", "recv-done"), lambda _, p: _flags(p, "is_host_transfer")
    ),
    **dict.fromkeys(opcodes.COLLECTIVES, _collective),
    "collective-permute": _permute,
    "collective-permute-start": _permute,
    "compare": lambda _, p: [f"direction={p.comparison_direction}"],
    "convolution": _convolution,
    "copy-start": _prefetch,
    "custom-call": _custom_call,
    "dot": _dot,
    "dynamic-slice": lambda _, p: [f"dynamic_slice_sizes={_set(p.dynamic_slice_sizes)}"],
    "fft": lambda _, p: [
        f"fft_type={_enum_name(p, 'fft_type', p.fft_type)}",
        f"fft_length={_set(p.fft_length)}",
    ],
    "fusion": lambda _, p: [f"kind={p.fusion_kind}", *_aliasing(p)],
    "gather": _gather,
    "get-tuple-element": lambda _, p: [f"index={p.tuple_index}"],
    "iota": lambda _, p: [f"iota_dimension={joined(p.dimensions)}"],
    "pad": _pad,
    "ragged-dot": _dot,
    "reduce-precision": lambda _, p: [
        f"exponent_bits={p.exponent_bits}",
        f"mantissa_bits={p.mantissa_bits}",
    ],
    "reduce-window": _window,
    "scatter": _scatter,
    "select-and-scatter": _window,
    "slice": _slice,
    "topk": lambda _, p: [f"k={p.k}", f"largest={str(p.largest).lower()}"],
}
