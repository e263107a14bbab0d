"""Bounds-checked loops that NumPy cannot express. They release the GIL."""
