"""Steps: where they begin, what their time goes to, and which ones the statistics count."""
