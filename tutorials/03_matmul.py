"""An autotuned matmul: two-dimensional tiles, loops and `tl.dot`.

Each program owns one tile of the result and loops over the K axis. The kernel says nothing
of shared memory, tensor cores or prefetching: the compiler derives them from the loop.
"""

import torch

import despina
import despina.language as tl
from common import DEVICE, FAST_FLOAT, FLOP_PER_SECOND, ON_GPU, benchmark


# The best tile depends on the machine and on the shapes, so the first launch with each new
# value of `key` times every config. The winner is remembered, on disk too.
@despina.autotune(
    configs=[
        despina.Config({"BM": 64, "BN": 64, "BK": 32}, num_warps=4, num_stages=3),
        despina.Config({"BM": 128, "BN": 128, "BK": 64}, num_warps=4, num_stages=3),
        despina.Config({"BM": 128, "BN": 256, "BK": 64}, num_warps=8, num_stages=3),
    ],
    key=["M", "N", "K"],
)
@despina.jit
def matmul_kernel(a, b, out, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    # A column of row numbers and a row of column numbers broadcast to a tile of addresses.
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    # The sum is kept in float32, whatever the operands are.
    accumulator = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        k = step * BK + tl.arange(0, BK)
        # Zeros beyond the edges do not change the sum.
        a_tile = tl.load(a + m * K + k[None, :], mask=(m < M) & (k[None, :] < K), other=0.0)
        b_tile = tl.load(b + k[:, None] * N + n, mask=(k[:, None] < K) & (n < N), other=0.0)
        accumulator += tl.dot(a_tile, b_tile)
    # A store converts to the type that its pointer names.
    tl.store(out + m * N + n, accumulator, mask=(m < M) & (n < N))


def matmul(a, b):
    (M, K), N = a.shape, b.shape[1]
    out = a.new_empty(M, N)

    # The grid depends on the tile, so it is a function of the chosen config.
    def grid(config):
        return despina.cdiv(M, config["BM"]), despina.cdiv(N, config["BN"])

    matmul_kernel[grid](a.contiguous(), b.contiguous(), out, M, N, K)
    return out


def contenders(side):
    a, b = torch.randn(2, side, side, device=DEVICE, dtype=FAST_FLOAT)
    yield "Despina", lambda: matmul(a, b)
    yield "torch.matmul", lambda: a @ b


if __name__ == "__main__":
    # No size is a multiple of the tile's, so every mask is put to work.
    a = torch.randn(200, 304, device=DEVICE).half()
    b = torch.randn(304, 144, device=DEVICE).half()
    torch.testing.assert_close(matmul(a, b).double(), a.double() @ b.double(), rtol=1e-3, atol=1e-3)
    print(f"The matmul matches PyTorch's on {DEVICE}, with {matmul_kernel.best_config}.")

    # To see each config's time, set DESPINA_PRINT_AUTOTUNING=1.
    benchmark(
        "matmul",
        contenders,
        axis="M = N = K",
        sizes=[512, 1024, 2048, 4096] if ON_GPU else [256, 512, 768],
        work=lambda side: 2 * side**3,
        unit=FLOP_PER_SECOND,
    )
