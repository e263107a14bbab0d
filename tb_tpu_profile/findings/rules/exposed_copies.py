"""The device waits for copies that no compute hides, most often to or from host memory."""

from tb_tpu_profile.findings.finding import Evidence, Finding, NotChecked, Outcome, Passed
from tb_tpu_profile.findings.op_costs import OpCosts, op_costs
from tb_tpu_profile.findings.waiting import NO_STEPS
from tb_tpu_profile.meaning.op_classes import only_move_data
from tb_tpu_profile.meaning.signs import Advice
from tb_tpu_profile.meaning.work import COPIES, are_among, is_host_transfer, touches_host_memory
from tb_tpu_profile.model.columns import Floats
from tb_tpu_profile.model.profile import Profile
from tb_tpu_profile.model.schemas.ledger import Cause
from tb_tpu_profile.model.units import format_bytes
from tb_tpu_profile.tables import thresholds
from tb_tpu_profile.tables.framework import advice
from tb_tpu_profile.tables.hardware import hardware_of
from tb_tpu_profile.tables.ops.tables import activities_of_ops
from tb_tpu_profile.tables.steps.usual import usual_step

_OFFLOAD = (
    "Keep those arrays in device memory if they fit, or shard them so that they do. Otherwise"
    " offload less or at a lower precision, or layer by layer so that compute hides each copy."
)
_TO_HOST = (
    "Send less to the host, or less often: take debug prints and callbacks out of the step, and"
    " drain outfeed on a thread of its own."
)
_CALL_BACK_LESS = (
    "The program stands still until Python returns. Take debug prints and callbacks out of the"
    " step, call them less often, or have them hand their work to a thread."
)


def check(profile: Profile) -> Outcome:
    steps, hardware = usual_step(profile), hardware_of(profile)
    if hardware == "CPU" and not (steps and steps.ps(Cause.COPY)):
        return NotChecked("The job ran on no accelerator.")
    if steps is None:
        return NO_STEPS
    if steps.parts_ps["copies"] is None:
        return NotChecked("This summary does not give the time of copies.")
    share, amount = steps.share(Cause.COPY), steps.amount(Cause.COPY)
    on_cpu = hardware == "CPU"  # where nothing else counts as a copy
    waited = "callbacks into Python" if on_cpu else "copies"
    summary = f"The {'device' if on_cpu else hardware} waits for {waited} for {amount}"
    if share < thresholds.COPIES_SHARE:
        return Passed(f"{summary}.")
    evidence = [
        Evidence(f"Waiting for {waited}", steps.ps(Cause.COPY)),
        Evidence("Compute", steps.share(Cause.OPS), "share"),
    ]
    culprit, remedy = None, _CALL_BACK_LESS if on_cpu else advice(profile, Advice.HIDE_COPIES)
    if costs := op_costs(profile):
        lost = costs.share * are_among(activities_of_ops(profile), COPIES)
        offloaded = lost * touches_host_memory(costs.ops["text"], lost > 0)
        within = float(lost @ only_move_data(costs.ops["category"]) - offloaded.sum())
        if hardware == "GPU" and share - within < thresholds.COPIES_SHARE <= within:
            return Passed(f"Copies take {amount}, but they are the program's own data formatting.")
        if 2 * offloaded.sum() > lost.sum():
            lost, remedy, largest = offloaded, _OFFLOAD, _largest_array(costs, offloaded)
            verb = "limits" if share >= thresholds.CRITICAL_SHARE else "slows"
            arrays = f"arrays of up to {format_bytes(largest)}" if largest else "arrays"
            summary = (
                f"Host offload {verb} this job: the {hardware} waits for {amount} while {arrays}"
                " are copied from or to host memory"
            )
            evidence.append(Evidence("Largest array", largest, "bytes"))
        if culprit := costs.culprit(lost):
            summary += f", longest at {culprit.described}"
            remedy = _TO_HOST if is_host_transfer(culprit.op["category"]) else remedy
    return [
        Finding(
            "exposed-copies",
            thresholds.severity_of(share),
            culprit.subject if culprit else "copies",
            f"{summary}.",
            remedy,
            steps.ps(Cause.COPY),
            evidence,
            culprit.link() if culprit else {"view": "steps"},
            spends=(Cause.COPY,),
        )
    ]


def _largest_array(costs: OpCosts, lost: Floats) -> int | None:
    from tb_tpu_profile.model.hlo.shapes import result_shape

    texts = costs.ops["text"].take(lost.nonzero()[0][:20]).to_pylist()
    shapes = filter(None, map(result_shape, texts))
    return max((leaf.unpadded_bytes for shape in shapes for leaf in shape.leaves), default=None)
