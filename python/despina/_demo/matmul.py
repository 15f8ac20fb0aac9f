"""An autotuned matrix product."""

from typing import Any

import torch

import despina
import despina.language as tl


@despina.autotune(
    [
        despina.Config({"ROWS": 128, "COLUMNS": 128, "STEP": 64}, num_warps=4, num_stages=3),
        despina.Config({"ROWS": 128, "COLUMNS": 256, "STEP": 64}, num_warps=8, num_stages=4),
    ],
    key=["m", "n", "k"],
)
@despina.jit
def matmul_kernel(
    a: tl.tensor, b: tl.tensor, out: tl.tensor, m: tl.tensor, n: tl.tensor, k: tl.tensor,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, STEP: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in tl.range(0, k, STEP):
        inner = start + tl.arange(0, STEP)
        across, down = inner[None, :], inner[:, None]
        left = tl.load(a + row * k + across, mask=(row < m) & (across < k), other=0.0)
        right = tl.load(b + down * n + column, mask=(down < k) & (column < n), other=0.0)
        total = tl.dot(left, right, total)
    tl.store(out + row * n + column, total, mask=(row < m) & (column < n))


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Return a @ b for contiguous matrices."""
    (m, k), n = a.shape, b.shape[1]
    out = a.new_empty(m, n)

    def grid(config: dict[str, Any]) -> tuple[int, int]:
        return despina.cdiv(m, config["ROWS"]), despina.cdiv(n, config["COLUMNS"])

    matmul_kernel[grid](a, b, out, m, n, k)
    return out
