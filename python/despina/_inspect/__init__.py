"""What the compiler did with a kernel, for a person to read."""
