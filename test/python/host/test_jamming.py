"""A loop whose trips are taken in groups does the same operations, in the same order."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("native", "native:baseline")
BLOCK = 1024


@despina.jit(do_not_specialize=["start", "end"])
def recurrence(x, out, start, end, STEP: tl.constexpr, BLOCK: tl.constexpr):
    """It carries two tiles that change places, and a scalar."""
    index = tl.arange(0, BLOCK)
    last, before, trips = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32), 0
    for at in range(start, end, STEP):
        value = tl.load(x + trips * BLOCK + index, mask=index < end.to(tl.int64) - at, other=1)
        last, before = value - last * 0.5 + before, last
        trips += 1
    tl.store(out + index, last)
    tl.store(out + BLOCK + index, before + trips)


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [
        *((7, 7 + span, BLOCK) for span in (-5000, 0, 1, 4095, 4096, 4097, 7168, 9000)),
        (-3000, 6000, BLOCK),
        (2**31 - 9000, 2**31 - 1, BLOCK),
        (-(2**31), 2**31 - 1, 2**26),
        (2**31 - 1, -(2**31), 2**26),
        (2**40, 2**40 + 5000, BLOCK),
    ],
)
def test_every_trip_runs_once_and_in_order(device, start, end, step):
    x, out = torch.randn(64, BLOCK), torch.zeros(2, BLOCK)
    compiled = recurrence[(1,)](x, out, start, end, step, BLOCK)
    assert "jammed" in [each.id for each in compiled.remarks]
    last = before = torch.zeros(BLOCK)
    for row, at in zip(x, range(start, end, step), strict=False):
        value = torch.where(torch.arange(BLOCK) < end - at, row, 1)
        last, before = value - last * 0.5 + before, last
    assert torch.equal(out, torch.stack([last, before + len(range(start, end, step))]))
