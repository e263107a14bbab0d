"""What each host contributes to the Pod view."""

from tb_tpu_profile.analyses.pod.host_tables import collective_ops, collective_runs, core_steps
from tb_tpu_profile.analyses.pod.old_files import old_all_reduces, old_channels, old_steps
from tb_tpu_profile.analyses.pod.slices import slice_transfers

SUMMARIES = (
    core_steps,
    collective_ops,
    collective_runs,
    slice_transfers,
    old_steps,
    old_all_reduces,
    old_channels,
)
