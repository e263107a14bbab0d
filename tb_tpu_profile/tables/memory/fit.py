"""Whether a program fits its device."""

import contextlib

from msgspec import Struct

from tb_tpu_profile.meaning.chips import CHIPS, chip_named
from tb_tpu_profile.model.errors import UnavailableError
from tb_tpu_profile.model.hlo.module import HloModule
from tb_tpu_profile.model.profile import Profile
from tb_tpu_profile.tables.memory.leaves import least_bytes
from tb_tpu_profile.tables.memory.plan import needed_bytes
from tb_tpu_profile.tables.memory.summaries import device_capacity_bytes


class Capacity(Struct, frozen=True):
    bytes: int
    of: str  # reads after "the 16 GiB of"


class Fit(Struct, frozen=True):
    """Of one device's main memory, or of the memory that ran out."""

    module: str
    space: int
    needed_bytes: int
    is_least: bool  # there is no plan, so this counts only arguments and results
    ran_out: bool
    capacity: Capacity | None

    @property
    def share(self) -> float | None:
        return self.needed_bytes / self.capacity.bytes if self.capacity else None

    @property
    def fits(self) -> bool | None:
        if self.share is not None and self.share > 1:
            return False
        if self.ran_out and not self.capacity:
            return False
        return None if self.share is None or self.is_least else True


def capacity_of(profile: Profile, module: HloModule, space: int = 0) -> Capacity | None:
    """Of the chip that the user names, or else as the run reports it, or of the run's chip."""
    stated = module.heaps[space].limit_bytes if space in module.heaps else None
    chip = CHIPS[profile.given.chip] if profile.given.chip and not space else None
    if not chip and (size := stated or (not space and device_capacity_bytes(profile))):
        return Capacity(size, "the device")
    types = (host.facts.device_type for host in profile.hosts)
    if space or not (chip := chip or chip_named(next(filter(None, types), None))):
        return None
    device = f"a {chip.name}" if chip.devices == 1 else f"one core of a {chip.name}"
    return Capacity(round(chip.hbm_gigabytes * 1e9 / chip.devices), device)


def fit_of(profile: Profile, module: HloModule) -> Fit | None:
    """None for a module that is not compiled yet, whose shapes are not a device's."""
    for space, heap in module.heaps.items():
        if heap.ran_out:
            return Fit(
                module.name,
                space,
                heap.peak_bytes,
                False,
                True,
                capacity_of(profile, module, space),
            )
    capacity = capacity_of(profile, module)
    with contextlib.suppress(UnavailableError):
        return Fit(module.name, 0, needed_bytes(module), False, False, capacity)
    if not module.columns.header.is_scheduled:
        return None
    return Fit(module.name, 0, least_bytes(module), True, False, capacity)
