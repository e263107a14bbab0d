"""The per-host summaries that only the rules need."""

SUMMARIES = ()
