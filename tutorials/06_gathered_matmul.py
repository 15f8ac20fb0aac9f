"""A gathered matmul: addresses that are loaded from memory.

An expert in a mixture multiplies only the tokens that were routed to it: `tokens[chosen] @ weight`.
PyTorch first copies those rows into a new matrix. A kernel can fetch each row from where it lies,
because a tile of pointers may be computed from anything, loaded values included.
"""

import torch

import despina
import despina.language as tl
from common import DEVICE, FAST_FLOAT, FLOP_PER_SECOND, ON_GPU, benchmark


@despina.autotune(
    configs=[
        despina.Config({"BM": 128, "BN": 128, "BK": 64}, num_warps=4, num_stages=4),
        despina.Config({"BM": 128, "BN": 256, "BK": 64}, num_warps=8, num_stages=3),
    ],
    # The number of tokens changes with every batch, so it is left out: each new key costs a search.
    key=["N", "K"],
)
@despina.jit
def gathered_kernel(
    tokens, chosen, weight, out, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    m = tl.program_id(1) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(0) * BN + tl.arange(0, BN)[None, :]
    # Past the end of the list, row 0 stands in. It is safe to read, and its results are never
    # stored, so the loop needs no mask on rows.
    rows = tokens + tl.load(chosen + m, mask=m < M, other=0) * K

    accumulator = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        # The rows lie anywhere, but each is contiguous. The compiler follows the two axes apart,
        # so it still loads 16 bytes at a time, and ahead of the matmul that needs them.
        left = tl.load(rows + k[None, :], mask=k[None, :] < K, other=0.0)
        right = tl.load(weight + k[:, None] * N + n, mask=(k[:, None] < K) & (n < N), other=0.0)
        accumulator = tl.dot(left, right, accumulator)
    tl.store(out + m * N + n, accumulator, mask=(m < M) & (n < N))


def gathered_matmul(tokens, chosen, weight):
    """Return `tokens[chosen] @ weight`. Nothing checks that `chosen` names rows that exist."""
    M, (K, N) = len(chosen), weight.shape
    out = tokens.new_empty(M, N)

    def grid(config):
        return despina.cdiv(N, config["BN"]), despina.cdiv(M, config["BM"])

    operands = (tokens.contiguous(), chosen.contiguous(), weight.contiguous())
    gathered_kernel[grid](*operands, out, M, N, K)
    return out


WIDTH = 2048 if ON_GPU else 256


def contenders(count):
    tokens = torch.randn(4 * count, WIDTH, device=DEVICE, dtype=FAST_FLOAT)
    weight = torch.randn(WIDTH, WIDTH, device=DEVICE, dtype=FAST_FLOAT)
    chosen = torch.randperm(len(tokens), device=DEVICE)[:count]
    yield "Despina", lambda: gathered_matmul(tokens, chosen, weight)
    yield "index_select, matmul", lambda: tokens.index_select(0, chosen) @ weight


if __name__ == "__main__":
    tokens = torch.randn(500, 208, device=DEVICE).half()
    weight = torch.randn(208, 144, device=DEVICE).half()
    chosen = torch.randint(len(tokens), (150,), device=DEVICE)  # a row may be chosen twice
    ours, expected = (
        gathered_matmul(tokens, chosen, weight),
        tokens[chosen].double() @ weight.double(),
    )
    torch.testing.assert_close(ours.double(), expected, rtol=1e-3, atol=1e-3)
    print(f"The gathered matmul matches PyTorch's on {DEVICE}.")

    benchmark(
        "gathered-matmul",
        contenders,
        axis="chosen rows",
        sizes=[2048, 4096, 8192, 16384] if ON_GPU else [256, 1024, 4096],
        work=lambda count: 2 * count * WIDTH * WIDTH,
        unit=FLOP_PER_SECOND,
    )
