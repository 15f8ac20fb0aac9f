"""`despina profile`: runs a program, and shows where its kernels spend their time."""
