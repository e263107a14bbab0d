"""What the rules about a device that waits for its host have in common."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from tb_tpu_profile.findings.finding import Evidence, NotChecked
from tb_tpu_profile.meaning import host_names
from tb_tpu_profile.model.profile import Host, Profile
from tb_tpu_profile.model.schemas.ledger import BUSY, Cause
from tb_tpu_profile.tables import thresholds
from tb_tpu_profile.tables.hardware import hardware_of
from tb_tpu_profile.tables.steps.habits import habits
from tb_tpu_profile.tables.steps.usual import UsualStep, usual_step

NO_STEPS = NotChecked("The capture has no whole step.")
NO_TRACE = NotChecked("The run has no trace of the host and the device together.")
ALREADY_ASIDE = (
    "That work is on another thread already, and the step waits for it. Start it earlier, give it"
    " more workers, or do it less often."
)


def device_noun(hardware: str) -> str:
    return "device" if hardware == "CPU" else hardware


def on_host(profile: Profile, host: Host) -> str:
    return f" on `{host.name}`" if len(profile.hosts) > 1 else ""


def timeline_link(
    profile: Profile, host: Host, start_ps: int, end_ps: int, chain: Sequence[str] = ()
) -> dict[str, Any]:
    """The timeline selects the span that `chain` is about there or, without one, that time."""
    offset = profile.offset_ps(host)
    link = {"view": "timeline", "start_ps": start_ps + offset, "end_ps": end_ps + offset}
    return link | {"host": host.name} | ({"name": host_names.chief(chain)} if chain else {})


def times(count: float) -> str:
    return {1: "once", 2: "twice"}.get(round(count), f"{count:,.0f} times")


def evidence_of(step: UsualStep, label: str, *causes: Cause) -> list[Evidence]:
    return [
        Evidence(label, step.ps(*causes)),
        Evidence("Busy", step.ps(*BUSY)),
        Evidence("Usual step" if step.is_median else "Mean step", step.step_ps),
        Evidence("Steps", step.count, "count"),
    ]


def matters(step: UsualStep, on_cpu: bool, *causes: Cause) -> bool:
    if on_cpu:
        long = step.ps(*causes) >= thresholds.WAIT_LEAST_ON_CPU_PS
        return long and step.share(*causes) >= thresholds.WAIT_SHARE_ON_CPU
    few = step.count <= thresholds.FEW_STEPS
    return step.share(*causes) >= (
        thresholds.WAIT_SHARE_IN_FEW_STEPS if few else thresholds.WAIT_SHARE
    )


class Waits(Struct, frozen=True):
    """The run's usual step, with the habits of the host that loses most to some causes."""

    profile: Profile
    step: UsualStep
    host: Host
    habits: dict[str, Any]

    @property
    def on_cpu(self) -> bool:
        return hardware_of(self.profile) == "CPU"

    @property
    def device(self) -> str:
        return device_noun(hardware_of(self.profile))

    @property
    def where(self) -> str:
        return f", most of all on `{self.host.name}`" if len(self.step.by_host) > 1 else ""

    def matters(self, *causes: Cause) -> bool:
        return matters(self.step, self.on_cpu, *causes)

    def is_many(self, column: str, per_step: float) -> bool:
        """Whether there are many launches or reads, however the steps were found."""
        count = self.habits[column]
        tiny = self.step.ps(*BUSY) < thresholds.TINY_PROGRAM_PS * self.habits["runs"]
        in_all = self.habits["inferred"] and count * self.step.count >= thresholds.MANY_IN_ALL
        return bool(count >= per_step or (tiny and in_all))

    def _spot(self, cause: Cause) -> dict[str, Any]:
        return next(spot for spot in self.habits["spots"] if spot["cause"] == cause)

    def chain(self, cause: Cause) -> list[str]:
        return self._spot(cause)["chain"]

    def subject(self, cause: Cause, otherwise: str) -> str:
        return host_names.subject_of(chain) if (chain := self.chain(cause)) else otherwise

    def within(self, cause: Cause) -> str:
        return f" in {host_names.path_of(chain)}" if (chain := self.chain(cause)) else ""

    def link(self, cause: Cause) -> dict[str, Any]:
        spot = self._spot(cause)
        chain = spot["chain"] or list(filter(None, self.step.subjects(cause)))[:1]
        return timeline_link(self.profile, self.host, spot["start_ps"], spot["end_ps"], chain)


def waits_for(profile: Profile, *causes: Cause) -> Waits | NotChecked:
    if (step := usual_step(profile)) is None:
        return NO_STEPS
    host = step.worst_host(*causes)
    rows = host.table(habits).to_pylist()
    # With its accelerator or its ops unrecorded, a host would seem to wait always.
    recorded = hardware_of(profile) == "CPU" or step.devices
    return Waits(profile, step, host, rows[0]) if rows and recorded and step.ps(*BUSY) else NO_TRACE
