"""What can be said of a run's programs without a clock."""

from typing import NamedTuple

from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.tables.hlo.work import MatmulFlops, matmul_flops
from tb_tpu_profile.tables.memory.fit import Fit, fit_of
from tb_tpu_profile.tables.ops.choosing import MAIN, main_modules


class Program(NamedTuple):
    name: str
    instructions: int
    devices: int
    flops: MatmulFlops | None  # None for a report, which has no instructions
    fit: Fit | None


@remembered
def main_programs(profile: Profile, count: int = MAIN) -> list[Program]:
    return [
        Program(m.name, len(m), m.devices, matmul_flops(m) if len(m) else None, fit_of(profile, m))
        for m in main_modules(profile, count)
    ]


@remembered
def tightest_fit(profile: Profile) -> Fit | None:
    """Of the main program that needs most."""
    fits = filter(None, (fit_of(profile, module) for module in main_modules(profile)))
    return max(fits, key=lambda fit: (fit.ran_out, fit.needed_bytes), default=None)
