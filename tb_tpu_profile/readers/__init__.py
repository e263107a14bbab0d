"""Bytes to model, one module per format. Only here is a format known."""
