"""Tensor Tracer: pairing reports with values, and finding where a NaN or Inf began."""
