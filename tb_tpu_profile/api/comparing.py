"""Comparing two runs."""

from tb_tpu_profile.findings.verdict import verdict
from tb_tpu_profile.model.errors import ProfileError
from tb_tpu_profile.store import budgets, headlines
from tb_tpu_profile.store.profile import StoredProfile
from tb_tpu_profile.store.residency import RESIDENTS
from tb_tpu_profile.tables.steps.statistics import step_time
from tb_tpu_profile.views.compare.program_times import described
from tb_tpu_profile.views.compare.step_change import StepChange
from tb_tpu_profile.views.compare.studying import studied
from tb_tpu_profile.views.compare.view import Comparison, compare


def comparison(base: StoredProfile, new: StoredProfile) -> Comparison:
    """Runs that do not fit in memory together are read in turn, and only their figures kept.

    Both have then been read, so the list of runs gets their step times and verdicts.
    """
    runs = {base.whole, new.whole}
    take_turns = len(runs) > 1 and sum(r.likely_bytes for r in runs) > budgets.memory_bytes()
    with RESIDENTS.using(base.whole), RESIDENTS.using(new.whole):
        for profile in sorted((base, new), key=lambda run: -RESIDENTS.held_bytes(run.whole)):
            profile.prepare()
            profile.check_readable()
            is_plain = profile.chosen is None and not profile.given.changes_figures
            if is_plain and (steps := step_time(profile)):
                headlines.remember(profile.files, steps.median_ps, verdict(profile).text)
            if take_turns:
                RESIDENTS.release(profile.whole, studied(profile))
        return compare(base, new)


def regression(result: Comparison, percent: float) -> str | None:
    """Why `--fail-over` fails."""
    if result.by_program is None:
        return _of_steps(result.step_time, percent)
    if result.by_program == "unknown":
        raise ProfileError(f"--fail-over cannot be checked. {result.summary}")
    risen = [
        f"The median of {described(row)} rose by {row.change:.2%}, over the limit of {percent:g}%."
        + " That may be noise: capture more runs." * (not row.beyond_noise)
        for row in result.programs
        if 100 * (row.judged_change_ps or 0) > percent * (row.base_ps or 0)
    ]
    return " ".join(risen) or None


def _of_steps(steps: StepChange, percent: float) -> str | None:
    """The median step rose by more than this, or the mean did."""
    if steps.change is None:
        why = steps.why_unknown or "The baseline's step time is 0."
        raise ProfileError(f"--fail-over cannot be checked. {why}")
    limit = f"over the limit of {percent:g}%."
    if 100 * (steps.change_ps or 0) > percent * (steps.base_ps or 0):
        doubt = " That is within the noise: capture more steps." * (steps.beyond_noise is False)
        return f"Step time rose by {steps.change:.2%}, {limit}{doubt}"
    if round(100 * (steps.sustained_change or 0), 6) > percent:
        return f"Throughput fell: the mean step rose by {steps.sustained_change:.2%}, {limit}"
    return None
