"""The timeline: any window of any tracks, at a cost set by its pixels and not by its events."""
