"""A kernel whose programs take one of two arms, as attention's backward pass often does."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_90", "cuda")


@despina.jit
def sum_of_products(kept, streamed, out, steps, DEPTH: tl.constexpr, WIDTH: tl.constexpr):
    i, k, j = tl.arange(0, 128)[:, None], tl.arange(0, DEPTH), tl.arange(0, WIDTH)[None, :]
    left, acc = tl.load(kept + i * DEPTH + k[None, :]), tl.zeros((128, WIDTH), tl.float32)
    for step in range(steps):
        acc = tl.dot(left, tl.load(streamed + (step * DEPTH + k[:, None]) * WIDTH + j), acc)
    tl.store(out + i * 64 + j, acc)


@despina.jit
def either(a, b, streamed, steps, out, DEPTH: tl.constexpr, WIDTH: tl.constexpr):
    program = tl.program_id(0)
    if program % 2:
        sum_of_products(a, streamed, out + program * 8192, tl.load(steps), DEPTH, 64)
    else:
        sum_of_products(b, streamed, out + program * 8192, tl.load(steps + 1), 256, WIDTH)


def run(device, depth, width):
    a, b = (torch.randint(-2, 3, (128, columns)).half() for columns in (depth, 256))
    streamed, steps = torch.randint(-2, 3, (6 * 256 * 64,)).half(), torch.tensor([4, 3]).int()
    out = torch.zeros(3, 128, 64, device=device)
    tensors = (each.to(device) for each in (a, b, streamed, steps))
    kernel = either[(3,)](*tensors, out, depth, width, num_warps=8)
    for program, (kept, count, columns) in enumerate([(b, 3, width), (a, 4, 64), (b, 3, width)]):
        tiles = streamed.float().view(-1, kept.shape[1], columns)[:count]
        assert torch.equal(out[program, :, :columns].cpu(), kept.float() @ tiles.sum(0))
    return kernel


def test_the_arms_share_the_tiles_that_they_keep(device):
    kernel = run(device, 256, 64)
    assert [each.id for each in kernel.remarks].count("tma") == 4
    assert kernel.metadata.shared < 2 * 128 * 256 * 2 + 3 * 256 * 64 * 2


def test_rings_that_do_not_fit_together_cost_the_producer_and_not_the_stages(device):
    taken = [each.id for each in run(device, 384, 32).remarks]
    assert taken.count("consumer-tma") == 2 and "tma" not in taken
