"""The device is idle in every step, for a reason other than input, launches or reads."""

from collections.abc import Iterator

from tb_tpu_profile.findings.finding import Finding, NotChecked, Outcome, Passed
from tb_tpu_profile.findings.waiting import ALREADY_ASIDE, Waits, evidence_of, waits_for
from tb_tpu_profile.meaning import host_names
from tb_tpu_profile.meaning.signs import Advice
from tb_tpu_profile.model.profile import Profile
from tb_tpu_profile.model.schemas.ledger import Cause
from tb_tpu_profile.tables import thresholds
from tb_tpu_profile.tables.framework import advice

RULE = "idle-device"
_HOST = (Cause.HOST_CODE, Cause.UNEXPLAINED)
_ALL = (*_HOST, Cause.ALLOCATOR, Cause.BARRIER, Cause.BETWEEN_OPS)
_NAMED = (
    "Do that work less often, move it to a background thread, or launch the next step before it so"
    " that the two overlap."
)
_EITHER = (
    "The trace does not show what that code is for. If it prepares batches, run it ahead of the"
    " step, in a background thread or in worker processes. If it works on the step's results, move"
    " it into the compiled step, or do it less often."
)
_LAZY = (
    "PyTorch/XLA traces every step in Python. Raise the batch size, or skip the tracing with"
    ' `torch.compile(backend="openxla")`. To rule out the loader, wrap it in `xp.Trace`.'
)
_UNTRACED = "Capture again with the host tracer on (`host_tracer_level=2`), to see why."
_BARRIER = (
    "Another chip starts the program late, most often because its host is still loading or"
    " launching. Capture every host of the job: the late one is the one that does not wait here."
)
_BETWEEN_OPS = (
    "The trace does not say why. Look at the gaps in the timeline. Many short ones mean that the"
    " ops are too small, so fuse them or raise the batch. A few long ones are waits for another"
    " device or for the host, or work that the profiler did not record."
)


def check(profile: Profile) -> Outcome:
    waits = waits_for(profile, *_ALL)
    if isinstance(waits, NotChecked):
        return waits
    found = [*_on_the_host(waits), *_in_the_allocator(waits), *_with_work_queued(waits)]
    return found or Passed(
        f"Other causes leave the {waits.device} idle for {waits.step.amount(*_ALL)}."
    )


def _finding(
    waits: Waits, causes: tuple[Cause, ...], subject: str, said: str, remedy: str
) -> Finding:
    step, main = waits.step, max(causes, key=waits.step.ps)
    # On a CPU, tracing a small model always takes longer than running it.
    minor = remedy is _LAZY and waits.on_cpu
    return Finding(
        RULE,
        "info" if minor else thresholds.severity_of(step.share(*causes)),
        subject,
        f"The {waits.device} is idle for {step.amount(*causes)}, {said}{waits.where}.",
        remedy,
        step.ps(*causes),
        evidence_of(step, "Idle", *causes),
        waits.link(main),
        spends=causes,
    )


def _on_the_host(waits: Waits) -> Iterator[Finding]:
    step, has_threads = waits.step, waits.habits["has_threads"]
    cause = max(_HOST, key=step.ps)
    named = cause is Cause.HOST_CODE
    doubtful = (
        waits.on_cpu and not named and step.share(*_HOST) < thresholds.UNNAMED_WAIT_SHARE_ON_CPU
    )
    if doubtful or not waits.matters(*_HOST):
        return
    doing = (
        f"is{within}"
        if (within := waits.within(cause))
        else "runs code that the trace does not name"
    )
    unnamed = (
        "The usual causes are loading data and logging. To see which,"
        f" {advice(waits.profile, Advice.ANNOTATE)}."
    )
    if named and any(map(host_names.waits_for_a_thread, waits.chain(cause))):
        remedy = ALREADY_ASIDE
    elif named:
        remedy = _EITHER if host_names.is_loading(waits.chain(cause)) is None else _NAMED
    else:
        remedy = _LAZY if waits.habits["lazy"] else unnamed if has_threads else _UNTRACED
    said = f"while the host {doing}" if has_threads else "and the host was not traced"
    yield _finding(waits, _HOST, waits.subject(cause, "untraced host code"), said, remedy)


def _in_the_allocator(waits: Waits) -> Iterator[Finding]:
    if waits.matters(Cause.ALLOCATOR):
        call = next(iter(waits.step.subjects(Cause.ALLOCATOR))) or "the allocator"
        said = f"while the host waits for the memory allocator's `{call}`"
        said += waits.within(Cause.ALLOCATOR)
        yield _finding(
            waits, (Cause.ALLOCATOR,), call, said, advice(waits.profile, Advice.SPARE_ALLOCATOR)
        )


def _with_work_queued(waits: Waits) -> Iterator[Finding]:
    if waits.step.share(Cause.BARRIER) >= thresholds.WAIT_SHARE:
        said = "waiting for other chips at a barrier (`barrier-cores`)"
        yield _finding(waits, (Cause.BARRIER,), "barrier-cores", said, _BARRIER)
    if waits.step.share(Cause.BETWEEN_OPS) >= thresholds.BETWEEN_OPS_SHARE:
        gaps = (
            "between the ops of a running program"
            if waits.habits["programs"]
            else "with its next kernel already launched"
        )
        said = f"{gaps}, which is unexplained"
        yield _finding(waits, (Cause.BETWEEN_OPS,), "gaps between ops", said, _BETWEEN_OPS)
