"""The first page of a run."""

from typing import Any

from tb_tpu_profile.analyses.overview import view as overview
from tb_tpu_profile.model.profile import Profile

TABLE = overview.TABLE
unavailable = overview.unavailable


def view(profile: Profile) -> dict[str, Any]:
    return overview.view(profile)
