"""Devices, and the tensors on them."""
