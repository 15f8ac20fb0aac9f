"""Rows are cut, at run time, into stretches of full vectors. Each cut must fall in its place."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("native", "native:baseline")
INT_MAX = 2**31 - 1


@despina.jit(do_not_specialize=["low", "high"])
def window_kernel(x_ptr, out_ptr, sum_ptr, low, high, BLOCK: tl.constexpr, STEP: tl.constexpr):
    index = tl.arange(0, BLOCK)
    inside = (index >= low) & (index < high)
    x = tl.load(x_ptr + (index - low) * STEP, mask=inside, other=3)
    tl.store(out_ptr + (index - low) * STEP, x + 1, mask=inside)
    tl.store(sum_ptr, tl.sum(x.to(tl.int64)))


@pytest.mark.parametrize(
    ("dtype", "block", "step"),
    [(torch.int8, 100, 1), (torch.float32, 515, 1), (torch.int16, 64, 2), (torch.int64, 37, 3)],
)
def test_lanes_that_are_off_touch_no_memory(device, fenced, dtype, block, step):
    for low, high in [(0, block), (0, 1), (0, 17), (5, 33), (16, 32), (31, block - 1)]:
        for at_end in (False, True):
            values = torch.randint(0, 100, ((high - low - 1) * step + 1,)).to(dtype)
            x, out = fenced(values, at_end), fenced(torch.zeros_like(values), at_end)
            total = torch.zeros(1, dtype=torch.int64)
            window_kernel[(1,)](x, out, total, low, high, block, step)
            want = torch.zeros_like(values)
            want[::step] = values[::step] + 1
            assert torch.equal(out, want)
            assert total.item() == values[::step].sum().item() + 3 * (block - (high - low))


def wrap32(values):
    return (values + 2**31) % 2**32 - 2**31


def fmod(a, b):
    return torch.fmod(a, b) if b else a


INDICES = {
    "remainder": lambda i, n: fmod(i, n),
    "quotient": lambda i, n: torch.div(i, n, rounding_mode="trunc") if n else 0 * i,
    "low bits": lambda i, n: i & 31,
    "shift": lambda i, n: i >> 5,
    "clamp": lambda i, n: i.clamp(max=n).clamp(min=-7),
    "where": lambda i, n: torch.where(i < n, i, 2),
    "narrow": lambda i, n: i.to(torch.int8).long(),
    "unsigned": lambda i, n: i.to(torch.uint8).long(),
    "falling": lambda i, n: wrap32(n - i),
}


@despina.jit(do_not_specialize=["start", "n"])
def lookup_kernel(table_ptr, out_ptr, start, n, KIND: tl.constexpr):
    lane = tl.arange(0, 200)
    i = start + lane
    if KIND == "remainder":
        index = i % n
    elif KIND == "quotient":
        index = i // n
    elif KIND == "low bits":
        index = i & 31
    elif KIND == "shift":
        index = i >> 5
    elif KIND == "clamp":
        index = tl.maximum(tl.minimum(i, n), -7)
    elif KIND == "where":
        index = tl.where(i < n, i, 2)
    elif KIND == "narrow":
        index = i.to(tl.int8).to(tl.int32)
    elif KIND == "unsigned":
        index = i.to(tl.uint8).to(tl.int32)
    else:
        index = n - i
    inside = (index > -1000) & (index < 1000)
    tl.store(out_ptr + lane, tl.load(table_ptr + 1000 + index, mask=inside, other=-5000))


@pytest.mark.parametrize("kind", INDICES)
def test_an_index_is_followed_only_while_it_is_affine(device, kind):
    table, out = torch.arange(-1000, 1000, dtype=torch.int32), torch.zeros(200, dtype=torch.int32)
    for start in (0, 13, -90, 900, -1100, INT_MAX - 70):
        for n in (64, 50, 3, 0, -40, 1050, INT_MAX):
            lookup_kernel[(1,)](table, out, start, n, kind)
            index = INDICES[kind](wrap32(start + torch.arange(200)), n)
            assert out.tolist() == torch.where(index.abs() < 1000, index, -5000).tolist(), (
                start,
                n,
            )


@despina.jit
def divide_kernel(a_ptr, b_ptr, quotient_ptr, remainder_ptr, n):
    index = tl.arange(0, 21)
    a, b = tl.load(a_ptr + index, mask=index < n), tl.load(b_ptr + index, mask=index < n)
    tl.store(quotient_ptr + index, a // b, mask=index < n)
    tl.store(remainder_ptr + index, a % b, mask=index < n)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64])
def test_division_never_traps(device, dtype):
    least, most = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    a = torch.tensor([least, 7, most, least, most - 1, -7], dtype=dtype)
    b = torch.tensor([-1, 0, 1, most, most, 2], dtype=dtype)
    quotient, remainder = torch.empty_like(a), torch.empty_like(a)
    divide_kernel[(1,)](a, b, quotient, remainder, len(a))
    assert quotient.tolist() == [least, 0, most, -1, 0, -3]
    assert remainder.tolist() == [0, 7, 0, -1, most - 1, -1]


@despina.jit
def blur_kernel(x_ptr, out_ptr, n, TAPS: tl.constexpr):
    index = tl.arange(0, 70)
    total = tl.zeros((70,), tl.int32)
    for tap in tl.static_range(TAPS):
        source = 2 * index - tap if tap % 8 == 0 else index + tap - TAPS // 2
        x = tl.load(x_ptr + source, (source >= 0) & (source < n), other=1)
        total += (tap + 1) * x.to(tl.int32)
    tl.store(out_ptr + index, total, mask=index < n)


def test_many_accesses_share_their_careful_code(device, fenced):
    n, taps = 61, 40
    x = fenced(torch.randint(-9, 10, (n,), dtype=torch.int8))
    out, index = fenced(torch.empty(n, dtype=torch.int16)), torch.arange(n)
    blur_kernel[(1,)](x, out, n, taps)
    want = torch.zeros(n, dtype=torch.int64)
    for tap in range(taps):
        source = 2 * index - tap if tap % 8 == 0 else index + tap - taps // 2
        want += (tap + 1) * torch.where((source >= 0) & (source < n), x[source % n].long(), 1)
    assert out.tolist() == want.tolist()
