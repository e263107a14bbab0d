"""The hosts that a comparison lacks, or has only part of."""

from tb_tpu_profile.meaning.host_numbers import skipped_names
from tb_tpu_profile.model.contents import CHANGED
from tb_tpu_profile.model.profile import Profile
from tb_tpu_profile.tables.pod.grid import Grid
from tb_tpu_profile.views.replies import Reply

_DAMAGE = ("unreadable-file", "truncated", "damaged", CHANGED)


class AbsentHost(Reply):
    host: str
    state: str  # damaged, no steps, no common steps or missing
    reason: str


def absent_hosts(profile: Profile, grid: Grid | None, is_ready_made: bool) -> list[AbsentHost]:
    rows = {name: row for row, name in enumerate(grid.hosts)} if grid and not is_ready_made else {}
    found = []
    for host in profile.hosts:
        if damage := [notice.message for notice in host.notices if notice.code in _DAMAGE]:
            found.append((host.name, "damaged", damage[0]))
        elif not rows or grid is None:
            continue
        elif host.name not in rows:
            found.append((host.name, "no steps", "It recorded no steps on a device."))
        elif len(rows) > 1 and not grid.compared[rows[host.name]].any():
            found.append((host.name, "no common steps", "It has no whole step that others have."))
    why = "The other hosts' names are numbered, and no file has this number."
    found += [(name, "missing", why) for name in skipped_names(profile.hosts)]
    return [AbsentHost(*each) for each in found]
