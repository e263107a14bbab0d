"""Memory as the compiler planned it, and as the allocators reported it."""
