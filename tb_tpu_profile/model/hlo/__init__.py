"""Compiled XLA programs: instructions, shapes, their text and their buffers."""
