"""kernel_stats.pb: time per GPU kernel. Without a GPU the file is empty."""

from typing import Any

from google.protobuf.message import DecodeError

from tb_tpu_profile.model.columns import table_of_rows
from tb_tpu_profile.model.contents import Contents
from tb_tpu_profile.model.schemas.ops import KERNELS
from tb_tpu_profile.model.source import Source
from tb_tpu_profile.model.units import PS_PER_NS
from tb_tpu_profile.native import _wire
from tb_tpu_profile.protos import message_class
from tb_tpu_profile.readers.summaries.decoding import read_message
from tb_tpu_profile.readers.summaries.figures import Summary


def looks_like(head: bytes) -> bool:
    """The first record is a kernel with a three-dimensional launch."""
    if not head.startswith(b"\x0a"):
        return False
    (_, starts, sizes), _ = _wire.walk(head)
    if not len(starts):
        return False
    try:
        first = message_class("summaries", "Kernel").FromString(head[starts[0] :][: sizes[0]])
    except DecodeError:
        return False
    return (
        bool(first.name and first.occurrences) and len(first.grid_dim) == len(first.block_dim) == 3
    )


def read(source: Source) -> Contents:
    summary = Summary()
    rows = [
        _row(summary, kernel)
        for kernel in read_message(source, "KernelStats", summary.notices).reports
    ]
    if rows:
        summary.tables["kernels"] = table_of_rows(KERNELS, rows)
        summary.name_device("GPU")
    return summary.finish()


def _row(summary: Summary, kernel: Any) -> dict[str, Any]:
    return {
        "name": kernel.name,
        "op": kernel.op_name or None,
        "grid": ",".join(map(str, kernel.grid_dim)) or None,
        "block": ",".join(map(str, kernel.block_dim)) or None,
        "registers": kernel.registers_per_thread or None,
        "static_shared_bytes": kernel.static_shmem_bytes,
        "dynamic_shared_bytes": kernel.dynamic_shmem_bytes,
        "occupancy": summary.share(kernel.occupancy_pct, 100) or None,
        "uses_tensor_cores": kernel.is_kernel_using_tensor_core,
        "tensor_core_eligible": kernel.is_op_tensor_core_eligible,
        "occurrences": kernel.occurrences or None,
        "total_ps": summary.time(kernel.total_duration_ns, PS_PER_NS),
        "min_ps": summary.time(kernel.min_duration_ns, PS_PER_NS),
        "max_ps": summary.time(kernel.max_duration_ns, PS_PER_NS),
    }
