"""One module per rule, each with `check(profile) -> Outcome`."""
