"""Triton's experimental packages."""
