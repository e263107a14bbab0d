"""Every number that decides whether a rule speaks. Shares are of step time unless they say.

The Metrics view shares its bounds with the rules; they are in `tables/metrics/patterns.py`.
"""

from typing import Literal

from tb_tpu_profile.model.units import PS_PER_MS, PS_PER_US

Severity = Literal["info", "warning", "critical"]

WARNING_SHARE = 0.10
CRITICAL_SHARE = 0.50

# A device that waits for its host. On a CPU the job shares its cores with everything else on the
# machine, and a few steps cannot tell a habit from an accident, so both need more.
WAIT_SHARE = 0.10
WAIT_SHARE_IN_FEW_STEPS = 0.30
FEW_STEPS = 2
WAIT_SHARE_ON_CPU = 0.30
WAIT_LEAST_ON_CPU_PS = PS_PER_MS
UNNAMED_WAIT_SHARE_ON_CPU = 0.45

MANY_LAUNCHES = 10  # per step
MANY_READS = 4  # per step
MANY_READS_IN_A_ROW = 20  # on a CPU, with no launch between them
TOO_MANY_TO_GET_AHEAD = 100  # launches a step: one read is then not what holds the host back
LAUNCHES_PER_READ = 10  # with more, launching is the cost rather than reading
# Without step markers, each tiny program may be taken for a step.
MANY_IN_ALL = 500
TINY_PROGRAM_PS = 200 * PS_PER_US

RECOMPILE_WARNING_SHARE = 0.02  # for one recompilation; a second is always a warning
COMPILES_WITHOUT_STEPS = 3

OUTLIER_LEAST_STEPS = 4
OUTLIER_OVER_MEDIAN = 1.5
OUTLIER_LEAST_ON_CPU_PS = 20 * PS_PER_MS
OUTLIER_WARNING_OVER_MEDIAN = 2
# On a CPU, a slow step in which nothing unusual ran is most often another process's doing.
UNEXPLAINED_OUTLIER_ON_CPU_OVER_MEDIAN = 3
UNEXPLAINED_OUTLIER_ON_CPU_PS = 250 * PS_PER_MS

BETWEEN_OPS_SHARE = 0.15
USEFUL_SHARE = 0.90  # that an all-clear needs
COPIES_SHARE = 0.10
COLLECTIVES_SHARE = 0.15
FORMATTING_SHARE = 0.10
REMATERIALISATION_SHARE = 0.10
REMATERIALISATION_WARNING_SHARE = 0.20
PADDING_SHARE = 0.10
PADDED_OP_SHARE = 0.25  # of an op's bytes
PEAK_SHARE = 0.10  # of the memory that a program needs, whatever its size
LOW_ROOFLINE_SHARE = 0.30  # an op's roofline time over its measured time
SLOW_ROOFLINE_SHARE = 0.60  # the same, for the one op that a finding names
WIDE_DTYPE_SHARE = 0.20
WIDE_BY_NAME_SHARE = 0.70  # for a warning, where only kernels' names tell their type
STARVED_SHARE = 0.20  # of a kernel's own time, in waits that it could avoid
NAMED_SHARE = 0.02  # a smaller loss is not worth a sentence
LOW_UTILISATION_SHARE = 0.15
LOW_UTILISATION_WARNING_SHARE = 0.30
FULL_MEMORY_SHARE = 0.90  # of capacity
RESHARDING_SHARE = 0.10  # of the bytes that a device sends
RESHARDING_OF_MEMORY_TRAFFIC = 0.001  # links are about ten times slower than memory
REPLICATED_SHARE = 0.05  # of a device's weights and optimizer state
MANY_REPLICATED_SHARE = 0.25  # the same, where none is large on its own
REPLICATED_OVER_SIBLING = 1.5  # times a typical sharded one's size on a device
LEAST_REPLICATED_BYTES = 64 << 10
OUTSIDE_COMPILATION_SHARE = 0.05  # of device op time


def severity_of(share: float) -> Severity:
    """By the share of each step that a fix could recover."""
    if share >= CRITICAL_SHARE:
        return "critical"
    return "warning" if share >= WARNING_SHARE else "info"
