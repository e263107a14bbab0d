"""The overview: step time, use of the hardware, top ops and the health of the capture."""
