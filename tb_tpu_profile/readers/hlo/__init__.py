"""Readers of files that hold one HLO module."""
