"""The host reads results back so often that it cannot keep the device's queue filled."""

from tb_tpu_profile.findings import thresholds
from tb_tpu_profile.findings.finding import Evidence, Finding, NotChecked, Outcome, Passed
from tb_tpu_profile.findings.from_metrics import check_metrics, either
from tb_tpu_profile.findings.host import names
from tb_tpu_profile.findings.waiting import Waits, times, worst_host
from tb_tpu_profile.model.profile import Profile

RULE = "host-sync"
_REMEDY = (
    "Keep values on the device. Accumulate them inside the jitted step and fetch them with one"
    " `jax.device_get` every so many steps, or read the last step's values after launching the"
    " next. `float()`, `.item()`, `print`, `np.asarray` and `if` on an array all wait."
)


def check(profile: Profile) -> Outcome:
    return either(_from_trace(profile), check_metrics(profile, RULE, "reads", "host reads"))


def _is_frequent(waits: Waits) -> bool:
    syncs = waits.row["reads"] + waits.row["blocks"]
    often = any(waits.is_many(column, thresholds.MANY_READS) for column in ("reads", "blocks"))
    in_step = syncs * thresholds.LAUNCHES_PER_READ >= waits.row["launches"]
    return often and (in_step or waits.lost("read", "block") > waits.lost("dispatch"))


def _causes(waits: Waits) -> tuple[str, ...]:
    """The idle time that would go if the host did not wait."""
    if _is_frequent(waits):
        return "read", "block", "dispatch"
    if waits.row["reads"] < 0.5:
        return ()
    # One read a step costs what the host could have done while the device worked.
    host_work = ("dispatch", "unnamed", "work")
    hidden = not waits.on_cpu and waits.lost(*host_work) < waits.row["busy_ps"]
    return ("read", *host_work) if hidden else ("read",)


def _from_trace(profile: Profile) -> Outcome:
    waits = worst_host(profile, lambda own: own.share(*_causes(own)))
    if isinstance(waits, NotChecked):
        return waits
    causes, row = _causes(waits), waits.row
    syncs = row["reads"] + row["blocks"]
    brief = waits.on_cpu and _is_frequent(waits) and waits.row["inferred"]
    if not (waits.matters(*causes) or (brief and waits.share(*causes) > thresholds.CRITICAL_SHARE)):
        if syncs < 0.5:
            return Passed("No read or wait on the host was recorded in a usual step.")
        return Passed(f"The host waits for a result {times(syncs)} a step, at little cost.")
    cause = "read" if row["reads"] >= row["blocks"] else "block"
    chain = waits.chain(cause)
    action = "reads a result back" if cause == "read" else "waits for a result"
    after = f", and then works{waits.within('work')}" if "work" in causes and row["work_ps"] else ""
    after = "" if waits.chain("work") == chain else after
    return [
        Finding(
            RULE,
            thresholds.severity_of(waits.share(*causes)),
            names.subject_of(chain) if chain else "host reads",
            f"The {waits.device} is idle for {waits.amount(*causes)}, because the host {action}"
            f" {times(row[cause + 's'])} a step{waits.within(cause)}{after}.",
            _REMEDY,
            waits.lost(*causes),
            [
                Evidence("Reads and waits per step", round(syncs, 1), "count"),
                *waits.evidence("Idle around them", *causes),
            ],
            waits.link(cause),
            explains=("dispatch-bound", *(["idle-device"] if "work" in causes else [])),
        )
    ]
