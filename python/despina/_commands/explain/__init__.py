"""`despina explain`: runs a program, and explains the kernels that it launches."""
