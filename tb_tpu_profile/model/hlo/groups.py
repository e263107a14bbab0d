"""Which devices take part in a collective together, in each of XLA's encodings."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tb_tpu_profile.model.columns import Ints
from tb_tpu_profile.model.hlo.shapes import joined

_MAX_DEVICES = 1 << 20


def replica_groups(instruction: Any) -> list[list[int]]:
    """Empty if the instruction names no groups, or groups that make no sense."""
    try:
        if instruction.HasField("mesh_axes_replica_group_list"):
            return _mesh_groups(instruction.mesh_axes_replica_group_list).tolist()
        if iota := _iota_groups(instruction):
            devices = _iota(iota.iota_reshape_dims, iota.iota_transpose_perm)
            return devices.reshape(iota.num_replica_groups, iota.num_devices_per_group).tolist()
    except (ValueError, IndexError, ZeroDivisionError):
        return []
    listed = instruction.collective_device_list.replica_groups or instruction.replica_groups
    return [list(group.replica_ids) for group in listed]


def replica_groups_text(instruction: Any) -> str:
    if instruction.HasField("mesh_axes_replica_group_list"):
        groups = instruction.mesh_axes_replica_group_list
        return f"{mesh_text(groups.mesh)} {axes_text(groups.mesh, groups.axes)}"
    if iota := _iota_groups(instruction):
        sizes = (iota.num_replica_groups, iota.num_devices_per_group)
        return iota_text(sizes, iota.iota_reshape_dims, iota.iota_transpose_perm)
    return "{" + joined(f"{{{joined(group)}}}" for group in replica_groups(instruction)) + "}"


def iota_text(sizes: Sequence[int], dims: Sequence[int], order: Sequence[int]) -> str:
    transposed = f"T({joined(order)})" if len(dims) > 1 else ""
    return f"[{joined(sizes)}]<=[{joined(dims)}]{transposed}"


def mesh_text(mesh: Any) -> str:
    return "mesh[" + joined(f"'{axis.name}'={axis.size}" for axis in mesh.axes) + "]"


def axes_text(mesh: Any, axes: Any) -> str:
    names = dict(enumerate(axis.name for axis in mesh.axes))

    def one(axis: Any) -> str:
        part = axis.sub_axis_info
        suffix = f":({part.pre_size}){part.size}" if part.size else ""
        return f"'{names.get(axis.mesh_axis_index, '?')}'{suffix}"

    return "{" + joined(map(one, axes)) + "}"


def _iota_groups(instruction: Any) -> Any:
    newer = instruction.iota_collective_device_list
    older = instruction.collective_device_list.iota_replica_group_list
    return next((iota for iota in (newer, older) if iota.num_replica_groups), None)


def _iota(dims: Sequence[int], order: Sequence[int]) -> Ints:
    if not 0 < math.prod(dims) <= _MAX_DEVICES:
        raise ValueError("not a count of devices")
    devices = np.arange(math.prod(dims), dtype=np.int64).reshape(tuple(dims))
    return devices.transpose(tuple(order) or range(len(dims))).ravel()


def _mesh_groups(groups: Any) -> Ints:
    mesh, sizes = groups.mesh, [axis.size for axis in groups.mesh.axes]
    if mesh.device_ids:
        devices = np.array(mesh.device_ids, np.int64)
    else:
        iota = mesh.iota_transform
        devices = _iota(iota.reshape_dims or sizes, iota.transpose_perm)

    # A part of an axis is a run of its factors, so cut each axis wherever a part starts or ends.
    wanted = []
    for axis in groups.axes:
        part, index = axis.sub_axis_info, axis.mesh_axis_index
        bounds = (part.pre_size, part.pre_size * part.size) if part.size else (1, sizes[index])
        wanted.append((index, *bounds))
    pieces = []
    for index, size in enumerate(sizes):
        cuts = sorted({1, size}.union(*(ends for i, *ends in wanted if i == index)))
        pieces += [(index, low, high) for low, high in pairwise(cuts)]
    inner = [
        position
        for index, first, last in wanted
        for position, (axis, low, high) in enumerate(pieces)
        if axis == index and first <= low and high <= last
    ]
    outer = [position for position in range(len(pieces)) if position not in inner]
    factors = [high // low for _, low, high in pieces]
    group_size = math.prod(factors[position] for position in inner)
    return devices.reshape(factors).transpose(outer + inner).reshape(-1, group_size)
