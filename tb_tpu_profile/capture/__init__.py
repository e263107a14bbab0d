"""Capturing a profile from a running job over gRPC."""
