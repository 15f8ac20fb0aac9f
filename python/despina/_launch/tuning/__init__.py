"""How the autotuner finds the fastest config, and remembers it."""
