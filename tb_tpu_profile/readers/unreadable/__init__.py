"""Formats that are recognised and explained, but not read."""
