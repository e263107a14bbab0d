"""How many devices a job has, as JAX counts them, and what one of them can do."""

import math

from tb_tpu_profile.meaning import spmd
from tb_tpu_profile.meaning.chips import CHIPS, chip_named
from tb_tpu_profile.meaning.work import COLLECTIVES, are_among
from tb_tpu_profile.model.profile import Profile, remembered
from tb_tpu_profile.tables.budget.usual_ops import ops_per_step
from tb_tpu_profile.tables.hardware import hardware_of
from tb_tpu_profile.tables.hlo.modules import is_dump, readable_module
from tb_tpu_profile.tables.ops.peaks import GIVEN, RECORDED, peaks
from tb_tpu_profile.tables.ops.tables import activities_of_ops, timed_ops
from tb_tpu_profile.tables.ops.totals import module_times
from tb_tpu_profile.tables.stated import stated
from tb_tpu_profile.tables.steps.usual import usual_step

_MODULES_ASKED = 3


def cores_per_device(profile: Profile) -> int:
    """Peaks and times are those of a core, and a v4 or v5p runs two cores as one device."""
    limits = peaks(profile)
    chip = chip_named(limits.device_type)
    if hardware_of(profile) != "TPU" or is_dump(profile):
        is_of_chip = chip is not None and limits.flops_source != GIVEN
        return chip.cores // chip.devices if chip and is_of_chip else 1
    # A profile that records the whole chip's peak also shows the chip as one core.
    recorded = limits.flops_per_second if limits.flops_source == RECORDED else None
    if chip and recorded and recorded > 0.75e12 * chip.teraflops:
        return 1
    return 2 if limits.megacore or (chip and chip.megacore) else 1


def device_peak(profile: Profile) -> float | None:
    """In 16-bit FLOPs a second."""
    peak = peaks(profile).flops_per_second
    return peak and peak * cores_per_device(profile)


def given_devices(profile: Profile) -> int:
    """0 if the facts that were given do not tell."""
    given = profile.given
    if given.mesh:
        return math.prod(size for _, size in given.mesh)
    chip = CHIPS.get(given.chip or "") or chip_named(peaks(profile).device_type)
    return math.prod(given.topology or [0]) * (chip.devices if chip else 1)


@remembered
def traced_devices(profile: Profile) -> int:
    ops, step = ops_per_step(profile), usual_step(profile)
    count = ops.devices if ops else step.devices if step else 0
    cores = cores_per_device(profile) if hardware_of(profile) == "TPU" else 1
    return max(-(-count // cores), 1)


@remembered
def job_devices(profile: Profile) -> int:
    """A capture often holds one host of many. The compiled program knows them all."""
    known = set(profile.module_names)
    names = [name for name in module_times(profile) if name in known][:_MODULES_ASKED]
    counts = [module.devices for name in names if (module := readable_module(profile, name))]
    if not counts and not (counts := [given_devices(profile)])[0]:
        texts = timed_ops(profile)["text"]
        collectives = texts.filter(are_among(activities_of_ops(profile), COLLECTIVES))
        cores = (stated(profile, "core_count") or 0) // cores_per_device(profile)
        counts = [spmd.devices_in_collectives(collectives), cores]
    return max(traced_devices(profile) + _other_ranks(profile), *counts)


def _other_ranks(profile: Profile) -> int:
    """Each is taken to drive one device."""
    return max([0, *((host.facts.ranks or 0) - len(profile.hosts) for host in profile.hosts)])


def doubt_about_the_rest(profile: Profile) -> str | None:
    """What to add to "none holds the others up", unless the capture holds the whole job."""
    if others := _other_ranks(profile):
        part = f"{len(profile.hosts):,} of the job's {len(profile.hosts) + others:,} ranks"
    # A CPU's devices are threads, which a trace does not tell apart.
    elif hardware_of(profile) != "CPU" and job_devices(profile) > traced_devices(profile):
        part = f"{traced_devices(profile):,} of the job's {job_devices(profile):,} devices"
    else:
        return None
    return f"But these are only {part}, and one of the rest may."
