"""What PyTorch's compiler needs beyond the public API. docs/pytorch.md describes the result."""
