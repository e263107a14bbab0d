"""What to fix: the rules, their ranking, and the verdict."""
