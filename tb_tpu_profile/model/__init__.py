"""The types that readers fill and analyses read."""
