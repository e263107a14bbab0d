"""Model to tables and trees, one module per view. No I/O."""
