"""The overview's slow parts, which do not wait for each other."""

import functools
from collections.abc import Callable

import numpy as np

from tb_tpu_profile.model.grouping import floats
from tb_tpu_profile.model.meanwhile import usable_cores
from tb_tpu_profile.model.profile import Profile
from tb_tpu_profile.model.tracks import Role
from tb_tpu_profile.tables.budget.devices import device_peak
from tb_tpu_profile.tables.budget.flops import traced_flops
from tb_tpu_profile.tables.budget.usual_ops import ops_per_step
from tb_tpu_profile.tables.hardware import hardware_of
from tb_tpu_profile.tables.hlo.modules import readable_module
from tb_tpu_profile.tables.ops.efficiency import utilization
from tb_tpu_profile.tables.ops.op_activities import op_activities
from tb_tpu_profile.tables.ops.tables import activities_of_ops, folding_of_ops, timed_ops
from tb_tpu_profile.tables.ops.totals import module_times, op_windows
from tb_tpu_profile.views.overview.top import COUNT, TELLING_SHARE, top, top_groups

_LEAST_EVENTS = 100_000  # a smaller run's time goes to Python, which threads cannot share


def slow_parts(profile: Profile) -> list[Callable[[], object]]:
    """One for each other core, the most useful first. None for a pod, whose hosts fill them."""
    if len(profile.hosts) != 1 or profile.hosts[0].facts.event_count < _LEAST_EVENTS:
        return []
    parts = (_ops, _per_step, _main_module)[: usable_cores() - 1]
    return [functools.partial(part, profile) for part in parts]


def _main_module(profile: Profile) -> None:
    if not profile.module_names:
        return
    from tb_tpu_profile.tables.memory.donation import undonated
    from tb_tpu_profile.tables.ops.choosing import main_modules

    if longest := readable_module(profile, _longest_running(profile)):
        undonated(longest)  # while the ops are still being summed
    for module in main_modules(profile):
        undonated(module)


def _longest_running(profile: Profile) -> str | None:
    """A TPU's track of programs tells this long before its ops are summed."""
    if len(profile.module_names) == 1:
        return profile.module_names[0]
    recording = profile.hosts[0].recording
    if recording is None or not len(rows := recording.rows_on(recording.tracks_with(Role.MODULES))):
        return next(iter(module_times(profile)), None)
    time = np.bincount(recording.kind[rows], recording.duration_ps[rows])
    return recording.kinds["name"][time.argmax()].as_py()


def _ops(profile: Profile) -> None:
    """In the order in which the rules ask."""
    if hardware_of(profile) == "TPU" and len(timed_ops(profile)):
        time = np.nan_to_num(floats(timed_ops(profile), "self_ps"))
        if time[:COUNT].sum() < TELLING_SHARE * time.sum():
            folding_of_ops(profile)
        utilization(profile)
    top_groups(profile, top(profile))


def _per_step(profile: Profile) -> None:
    if hardware_of(profile) == "TPU":
        profile.table(op_windows)
        profile.table(op_activities)
        activities_of_ops(profile)
        ops_per_step(profile)
        if device_peak(profile):  # without one there is no MFU, so no program is read for it
            traced_flops(profile)
