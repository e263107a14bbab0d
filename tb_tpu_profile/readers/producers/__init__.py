"""What each profiler means by its names and arguments, put in the terms of an xplane."""
