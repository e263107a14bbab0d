"""Rules that say what to fix, one module each."""
