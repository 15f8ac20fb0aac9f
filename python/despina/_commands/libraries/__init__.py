"""`despina doctor PACKAGE`: which of Triton's names a library uses, and whether each is there."""
