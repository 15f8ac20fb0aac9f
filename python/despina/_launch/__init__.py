"""The Python half of a launch: `@jit` functions, heuristics and the autotuner."""
