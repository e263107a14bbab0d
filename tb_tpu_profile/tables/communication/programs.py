"""Which of a run's programs are worth a look for their sharding."""

from typing import TYPE_CHECKING

import numpy as np

from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.tables.hlo.modules import is_dump

if TYPE_CHECKING:
    from tb_tpu_profile.model.hlo.module import HloModule


@remembered
def sharded_modules(profile: Profile) -> "list[HloModule]":
    """The main programs that run on several devices."""
    if not profile.module_names:
        return []
    from tb_tpu_profile.tables.ops.choosing import main_modules

    return [module for module in main_modules(profile) if len(module) and module.devices > 1]


def is_minor(profile: Profile, module: "HloModule") -> bool:
    """In a dump, one that computes far less than the chief one may run only once, at the start."""
    from tb_tpu_profile.tables.hlo.work import matmul_flops

    chief = sharded_modules(profile)[0]
    if not is_dump(profile) or module is chief:
        return False
    return 10 * matmul_flops(module).known < matmul_flops(chief).known


def memory_traffic_bytes(module: "HloModule") -> float:
    """That one device's ops read and write in one run."""
    from tb_tpu_profile.tables.hlo.work import work_of

    work = work_of(module)
    return float(np.nansum((work.bytes * work.runs)[work.fused_in < 0]))
