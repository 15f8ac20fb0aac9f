"""xformers prunes its configs with a model of the card, from `triton.testing`."""

import torch

from checks import expect_close, normal


def test_tiled_matmul():
    from xformers.ops import tiled_matmul

    ms, ns, ks = (64, 96), (128, 48), (64, 32, 80)
    a = [[normal(m, k, dtype=torch.float16) for k in ks] for m in ms]
    b = [[normal(k, n, dtype=torch.float16) for n in ns] for k in ks]

    def whole(tiles):
        return torch.cat([torch.cat(row, 1) for row in tiles]).float()

    for _ in range(2):
        expect_close(whole(tiled_matmul(a, b)), whole(a) @ whole(b), 2e-3)


def test_rms_norm():
    from xformers.ops.rmsnorm import rms_norm

    x, weight = normal(9, 300), normal(300)
    expect_close(rms_norm(x, weight, 1e-6), torch.rms_norm(x, [300], weight, 1e-6))
