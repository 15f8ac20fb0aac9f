"""Calls Inductor's kernel for an embedding's gradient twice. It has several configs to tune."""

import sys

import torch

device = sys.argv[1]


def gradient(table, indices, rows):
    return table.index_add(0, indices, rows.softmax(1))


compiled = torch.compile(
    gradient, options={"cpu_backend": "triton", "max_autotune_pointwise": True}
)
table, rows = torch.randn(7, 24, device=device), torch.randn(50, 24, device=device)
indices = torch.randint(7, (50,), device=device)
for _ in range(2):
    torch.testing.assert_close(compiled(table, indices, rows), gradient(table, indices, rows))
