"""The Pod view."""

from typing import Any

from tb_tpu_profile.analyses.steps.summaries import steps
from tb_tpu_profile.model.profile import Profile

TABLE = "hosts"


def unavailable(profile: Profile) -> str | None:
    if len(profile.hosts) > 1:
        return None
    return "This run has one host. Capture every host of the job into one run."


def view(profile: Profile) -> dict[str, Any]:
    return {"hosts": [{"host": h.name, "steps": len(table)} for h, table in profile.tables(steps)]}
