"""Tools that look into a program's kernels, and into the machine: explain, compare and doctor."""
