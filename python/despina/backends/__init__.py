"""Descriptions of the machines that kernels are compiled for."""
