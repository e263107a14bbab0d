"""A TPU rounds arrays up to whole tiles, and spends time and memory on the padding."""

from tb_tpu_profile.findings.finding import Evidence, Finding, NotChecked, Outcome, Passed
from tb_tpu_profile.findings.memory import is_tight, planned_fit
from tb_tpu_profile.findings.op_costs import NO_OPS, op_costs
from tb_tpu_profile.meaning.op_texts import Arrays
from tb_tpu_profile.model.columns import Floats
from tb_tpu_profile.model.hlo.shapes import parse_shape
from tb_tpu_profile.model.profile import Profile
from tb_tpu_profile.model.units import format_bytes, format_share
from tb_tpu_profile.tables import thresholds
from tb_tpu_profile.tables.hardware import hardware_of
from tb_tpu_profile.tables.hlo.modules import readable_module
from tb_tpu_profile.tables.ops.padding import padded_fractions
from tb_tpu_profile.tables.ops.peaks import peaks

RULE = "padding"
_REMEDY = (
    "Make the last dimension a multiple of 128 and the one before it a multiple of 8, or reorder"
    " the dimensions so that large ones come last."
)


def padded_shares(profile: Profile) -> Floats | None:
    """For each op of `op_costs`, the share of a step that goes to its padding: an estimate."""
    costs, padded = op_costs(profile), padded_fractions(profile)
    return None if costs is None or padded is None else costs.share * padded


def check(profile: Profile) -> Outcome:
    if profile.hosts and hardware_of(profile) != "TPU":
        return NotChecked("Only a TPU pads arrays to tiles.")
    costs, lost = op_costs(profile), padded_shares(profile)
    if costs is None or lost is None:
        return _in_memory(profile) or NO_OPS
    share = float(lost.sum())
    summary = f"Padding to whole tiles takes about {costs.amount(share)}"
    if share < thresholds.PADDING_SHARE or (culprit := costs.culprit(lost)) is None:
        return _in_memory(profile) or Passed(f"{summary}.")
    arrays = filter(None, Arrays.of(costs.ops["text"].slice(culprit.row, 1)).shapes())
    worst = max(arrays, key=lambda shape: shape.padded_bytes - shape.unpadded_bytes)
    side = peaks(profile).matrix_unit or 0
    wider = f" This chip's matmuls need multiples of {side} to fill its matrix unit." * (side > 128)
    stored = ",".join(map(str, worst.padded_dims))
    return [
        Finding(
            RULE,
            thresholds.severity_of(share),
            culprit.subject,
            f"{summary}: `{worst.plain_text}` is stored as `[{stored}]` at {culprit.described}.",
            _REMEDY + wider,
            costs.per_step(share),
            [
                *costs.evidence("Spent on padding", lost, culprit),
                Evidence("That array's data", worst.unpadded_bytes, "bytes"),
                Evidence("With padding", worst.padded_bytes, "bytes"),
            ],
            culprit.link(),
        )
    ]


def _may_fill_memory(profile: Profile) -> bool:
    """Shapes often rule it out, which spares reading the plan."""
    from tb_tpu_profile.tables.memory.leaves import least_bytes, most_padding_bytes
    from tb_tpu_profile.tables.ops.choosing import main_modules

    return any(
        module.heaps or most_padding_bytes(module) > thresholds.PEAK_SHARE * least_bytes(module)
        for module in main_modules(profile)
    )


def _in_memory(profile: Profile) -> list[Finding]:
    if not profile.module_names or not _may_fill_memory(profile):
        return []
    from tb_tpu_profile.tables.memory.plan import peak_padding_bytes
    from tb_tpu_profile.tables.memory.programs import tightest_fit

    fit = tightest_fit(profile)
    module = fit and readable_module(profile, fit.module)
    if not fit or not module or fit.is_least:
        return []
    size, peak = peak_padding_bytes(module, fit.space)
    if not size or size < thresholds.PEAK_SHARE * peak:
        return []
    from tb_tpu_profile.tables.memory.levers import counted_buffers

    buffers = counted_buffers(module, fit.space).sort_by([("padding_bytes", "descending")])
    [worst] = buffers.slice(0, 1).to_pylist()
    name, shape = worst["argument"] or worst["name"], parse_shape(worst["shape"] or "")
    return [
        Finding(
            RULE,
            "warning" if is_tight(profile) else "info",
            worst["argument"] or worst["scope"] or name,
            f"Padding is {format_share(size / peak)} of the {format_bytes(peak)} that"
            f" `{module.name}` needs at its peak, most of all in `{name}`"
            + (f" (`{shape.plain_text}`)." if shape else "."),
            _REMEDY,
            evidence=[
                Evidence("Padding at the peak", size, "bytes"),
                Evidence("In that buffer", worst["padding_bytes"], "bytes"),
            ],
            link={"view": "memory-viewer", "module": module.name, "op": worst["name"]},
            # Where a plan does not fit, that finding ranks padding among the other remedies.
            explains=() if planned_fit(profile) else ("memory-pressure",),
            recoverable_bytes=size,
        )
    ]
