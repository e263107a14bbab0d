"""How long devices wait for input, and which stage of the input pipeline is slow."""
