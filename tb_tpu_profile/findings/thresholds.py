"""Every number that decides whether a rule speaks. Shares are of step time unless they say."""

from tb_tpu_profile.findings.finding import Severity

WARNING_SHARE = 0.10
CRITICAL_SHARE = 0.50


def severity_of(share: float) -> Severity:
    """By the share of each step that a fix could recover."""
    return "critical" if share >= CRITICAL_SHARE else "warning" if share >= WARNING_SHARE else "info"
