"""A program does not fit its device, or a device's memory is nearly full."""

from typing import TYPE_CHECKING

from tb_tpu_profile.findings.finding import Evidence, Finding, NotChecked, Outcome, Passed
from tb_tpu_profile.findings.memory import fullest_allocator, planned_fit
from tb_tpu_profile.meaning import allocators
from tb_tpu_profile.model.hlo.shapes import memory_space_name
from tb_tpu_profile.model.profile import Profile
from tb_tpu_profile.model.units import format_bytes, format_share
from tb_tpu_profile.tables import thresholds
from tb_tpu_profile.tables.hlo.modules import compiled_for, readable_module
from tb_tpu_profile.tables.memory.summaries import AllocatorPeak

if TYPE_CHECKING:
    from tb_tpu_profile.tables.memory.fit import Fit

RULE = "memory-pressure"
_NEARLY_FULL = "A slightly larger batch will fail."
_IN_XLA = (
    "The compiler may be recomputing values to fit. See what is live at the peak; donate the step's"
    " state (`donate_argnums`), shard the optimizer's state, or keep activations in bf16."
)
_IN_PYTORCH = (
    "See what is live at the peak; recompute activations (`torch.utils.checkpoint`), shard the"
    " optimizer's state (FSDP), or use `torch.autocast`."
)
_SMALLER = "Use a smaller batch, or shard over more devices."
_SMALLER_BLOCKS = "Give the kernel smaller blocks, or raise its `vmem_limit_bytes`."


def check(profile: Profile) -> Outcome:
    fit = planned_fit(profile)
    if fit and fit.fits is not None:
        return _planned(profile, fit)
    if peak := fullest_allocator(profile):
        return _measured(profile, peak)
    if fit is None:
        return NotChecked("No device allocator recorded its use and capacity.")
    if fit.is_least:
        return NotChecked(
            f"`{fit.module}` has no buffer assignment. Compile with `XLA_FLAGS=--xla_dump_to=DIR`"
            " and open DIR."
        )
    return NotChecked("A dump does not say which chip it is for. Name one, as with `--chip v6e`.")


def _planned(profile: Profile, fit: "Fit") -> Outcome:
    from tb_tpu_profile.tables.memory.levers import levers_of

    module, capacity = readable_module(profile, fit.module), fit.capacity
    assert module is not None
    memory = f" of {memory_space_name(fit.space)}" if fit.space else ""
    need = f"needs {'at least ' * fit.is_least}{format_bytes(fit.needed_bytes)}{memory}"
    if capacity is None:
        summary = f"`{fit.module}` ran out of memory: it {need}, beside whatever else is alive."
    else:
        limit = f"the {format_bytes(capacity.bytes)} of {capacity.of}"
        excess = format_bytes(fit.needed_bytes - capacity.bytes)
        summary = f"`{fit.module}` does not fit: it {need}, {excess} more than {limit}."
        if fit.fits:
            summary = f"`{fit.module}` {need}, {format_share(fit.share)} of {limit}."
        if profile.given.chip and len(module) and (hardware := compiled_for(module)) != "TPU":
            summary += f" It was compiled for a {hardware}; a TPU's plan will differ."
    if fit.fits and (fit.share or 0) < thresholds.FULL_MEMORY_SHARE:
        return Passed(summary)
    levers = [] if fit.space else levers_of(module)
    ranked = " ".join(f"{each.action}: up to {format_bytes(each.bytes)}." for each in levers)
    remedy = ranked or (_SMALLER_BLOCKS if fit.space else _SMALLER)
    return [
        Finding(
            RULE,
            "warning" if fit.fits else "critical",
            fit.module,
            summary,
            f"{_NEARLY_FULL} {remedy}" if fit.fits else remedy,
            evidence=[
                Evidence("Needed", fit.needed_bytes, "bytes"),
                Evidence("Capacity", capacity.bytes if capacity else None, "bytes"),
                *(
                    Evidence(f"{each.name.capitalize()} frees up to", each.bytes, "bytes")
                    for each in levers
                ),
            ],
            link={"view": "memory-viewer", "module": fit.module},
            recoverable_bytes=levers[0].bytes if levers else None,
        )
    ]


def _measured(profile: Profile, peak: AllocatorPeak) -> Outcome:
    host = f" on `{peak.host}`" if len(profile.hosts) > 1 else ""
    title, capacity = allocators.title(peak.allocator), peak.capacity_bytes or 0
    summary = (
        f"Memory use of {title}{host} peaks at {format_bytes(peak.peak_bytes)},"
        f" {format_share(peak.share)} of its {format_bytes(capacity)}"
        + (f", in `{peak.op}`." if peak.op else ".")
    )
    if (peak.share or 0) < thresholds.FULL_MEMORY_SHARE:
        return Passed(summary)
    evidence = [
        Evidence("Peak", peak.peak_bytes, "bytes"),
        Evidence("Free at the peak", max(capacity - peak.peak_bytes, 0), "bytes"),
        Evidence("Fragmentation", peak.fragmentation, "share"),
    ]
    link = {"view": "memory-profile", **({"hosts": peak.host} if host else {})}
    remedy = f"{_NEARLY_FULL} {_IN_PYTORCH if peak.by_pytorch else _IN_XLA}"
    first = ("wide-dtype",)  # a job that is about to run out matters more than one that is slow
    return [Finding(RULE, "warning", title, summary, remedy, None, evidence, link, precedes=first)]
