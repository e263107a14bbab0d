"""One host or chip is late, and the others wait. The bounds are in `tables/pod`."""

from typing import TYPE_CHECKING

from tb_tpu_profile.findings.finding import Evidence, Finding, NotChecked, Outcome, Passed
from tb_tpu_profile.model.profile import Profile
from tb_tpu_profile.model.units import counted, format_time
from tb_tpu_profile.tables import thresholds
from tb_tpu_profile.tables.budget.devices import doubt_about_the_rest

if TYPE_CHECKING:
    from tb_tpu_profile.tables.pod.late_cores import LateCore

_MOST_FINDINGS = 3
_SLOW_CHIP = (
    "Check that its share of the work is no larger than the others': an uneven shard, expert or"
    " pipeline stage. If its ops are all slower alike, suspect the chip, and run on another host."
)


def check(profile: Profile) -> Outcome:
    if len(profile.hosts) < 2 and not any((h.facts.device_count or 0) > 1 for h in profile.hosts):
        return NotChecked("There is only one host, with one device.")
    from tb_tpu_profile.tables.pod.late_cores import late_cores

    if (cores := late_cores(profile)) is not None:
        found = [_late_core(core) for core in cores[:_MOST_FINDINGS]]
        return found or _none_late(profile, "No chip holds the others up.")
    return (
        _among_hosts(profile)
        if profile.hosts[1:]
        else NotChecked("No two devices have a whole step in common.")
    )


def _among_hosts(profile: Profile) -> Outcome:
    from tb_tpu_profile.findings.late_hosts import finding_for
    from tb_tpu_profile.tables.pod.standing import standing

    found = standing(profile)
    if found is None or len(found.grid.hosts) < 2 or not found.step_count:
        return NotChecked("No two hosts have a whole step in common.")
    if not found.stragglers:
        return _none_late(
            profile, f"None of the {counted(len(found.grid.hosts), 'host')} holds the others up."
        )
    return [finding_for(profile, found, each) for each in found.stragglers[:_MOST_FINDINGS]]


def _none_late(profile: Profile, said: str) -> Outcome:
    if doubt := doubt_about_the_rest(profile):
        return NotChecked(f"{said} {doubt}")
    return Passed(said)


def _late_core(core: "LateCore") -> Finding:
    # What the late chip itself spends in collectives is transfer, and a finding of its own.
    only_waits = core.collectives_ps < thresholds.COLLECTIVES_SHARE * core.step_ps
    return Finding(
        "straggler",
        thresholds.severity_of(core.late.lost_ps / core.step_ps),
        core.device,
        f"{core.sentence}; its ops take {format_time(core.work_ps)} against"
        f" {format_time(core.typical_work_ps)}.",
        _SLOW_CHIP,
        round(core.late.lost_ps),
        [
            Evidence("Behind a typical chip", round(core.late.late_ps)),
            Evidence("Its ops", round(core.work_ps)),
            Evidence("A typical chip's", round(core.typical_work_ps)),
            Evidence("Usual step", round(core.step_ps)),
        ],
        {"view": "pod", "by": "core"},
        explains=("idle-device", "exposed-collectives") if only_waits else ("idle-device",),
        precedes=("exposed-collectives", "idle-device"),
    )
