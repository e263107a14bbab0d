"""What can be worked out from HLO: costs and graphs."""
