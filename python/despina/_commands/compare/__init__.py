"""`compare`: a Triton program's launches, repeated on copies under both compilers."""
