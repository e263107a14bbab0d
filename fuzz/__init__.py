"""Coverage-guided fuzzing of the parsers. Start it with `fuzz/run.sh`."""
