"""Hosts and cores side by side: who waits for whom."""
