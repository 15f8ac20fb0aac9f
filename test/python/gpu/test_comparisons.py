"""Comparisons that are settled once for a whole tile still give each element its own answer."""

import operator

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_90", "cuda")


@despina.jit
def compare_all(out, START: tl.constexpr, END: tl.constexpr, BOUND: tl.constexpr):
    for first in range(START, END, 64):
        i = first + tl.arange(0, 64)
        below = i.to(tl.uint32) < BOUND
        outcomes = (i < BOUND, i <= BOUND, i > BOUND, i >= BOUND, i == BOUND, i != BOUND, below)
        for row in tl.static_range(7):
            tl.store(out + row * 256 + (i - START), outcomes[row])


@pytest.mark.parametrize(
    ("start", "end", "bound", "decided"),
    [
        (0, 256, 256, True),
        (0, 256, 255, True),
        (0, 200, 200, False),
        (-128, 128, 127, None),
        (3, 259, 3, True),
    ],
)
@pytest.mark.parametrize("disabled", ["", "comparisons"])
def test_comparisons_with_a_constant(device, monkeypatch, start, end, bound, decided, disabled):
    monkeypatch.setenv("DESPINA_DISABLE", disabled)
    out = torch.zeros(7, 256, dtype=torch.bool, device=device)
    kernel = compare_all[(1,)](out, start, end, bound)
    i = torch.arange(start, start + 256)
    expected = [getattr(operator, name)(i, bound) for name in ("lt", "le", "gt", "ge", "eq", "ne")]
    assert torch.equal(out.cpu(), torch.stack([*expected, i % 2**32 < bound]))
    remarks = [each for each in kernel.remarks if each.fast_path == "comparisons"]
    assert decided is None or bool(remarks) == bool(decided and not disabled)


@despina.jit
def one_hot(labels, out, first):
    rows, columns = tl.arange(0, 4)[:, None], tl.arange(0, 256)[None, :]
    label = tl.load(labels + rows)
    hot, cold = label == first + columns, first + columns != label
    tl.store(out + rows * 256 + columns, 2 * hot.to(tl.int32) + cold)


def test_wide_label_equals_an_index_only_in_all_its_bits(device):
    labels = torch.tensor([5, 2**32 + 5, -3, 2**32 - 3])
    out = torch.zeros(4, 256, dtype=torch.int64, device=device)
    one_hot[(1,)](labels.to(device), out, -8)
    assert torch.equal(out.cpu(), 1 + (labels[:, None] == torch.arange(-8, 248)))


@despina.jit
def first_rows(x, out):
    rows, columns = tl.arange(0, 16)[:, None], tl.arange(0, 512)[None, :]
    tile = tl.load(x + rows * 512 + columns, mask=rows < 3, other=1)
    tl.store(out + rows * 512 + columns, tile, mask=rows < 5)


def test_rows_that_a_constant_masks_are_not_accessed(device):
    x, out = torch.randn(3, 512), torch.zeros(16, 512, device=device)
    ptx = first_rows[(1,)](x.to(device), out).asm["ptx"]
    assert torch.equal(out.cpu(), torch.cat([x, torch.ones(2, 512), torch.zeros(11, 512)]))
    assert (ptx.count("ld.global"), ptx.count("st.global")) == (3, 5)
