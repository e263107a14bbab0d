"""Finding runs, reading their files and keeping the index cache."""
