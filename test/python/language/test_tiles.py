"""Making, rearranging, reducing, sorting and multiplying tiles."""

import pytest
import torch

import despina
from kernels import expect, whole


def check(device, cases, **options):
    expect(device, ", ".join(cases), tuple(cases.values()), **options)


def test_making_tiles(device):
    cases = {
        "tl.arange(-3, 5)": torch.arange(-3, 5),
        "tl.full((2, 4), s, tl.float16)": torch.full((2, 4), 7.0),
        "tl.full([4], 0.1, tl.float64)": torch.full((4,), 0.1, dtype=torch.float64),
        "tl.zeros_like(tl.zeros((2, 1), tl.int8))": torch.zeros(2, 1),
    }
    check(device, cases, s=torch.tensor(7))


def test_rearranging(device):
    x, y = whole(2, 4, 8, top=99), whole(2, 4, 8, top=99)
    cases = {
        "x.reshape(8, 8).T": x.reshape(8, 8).T,
        "x.view((4, 16)).ravel()": x.flatten(),
        "x.permute(2, 0, 1)": x.permute(2, 0, 1),
        "tl.trans(x)": x.mT,
        "x[:, None][..., None]": x[:, None][..., None],
        "tl.expand_dims(x, (0, -1)).squeeze(0)": x[..., None],
        "x.unsqueeze(1).broadcast_to(2, 2, 4, 8)": x[:, None].expand(2, 2, 4, 8),
        "tl.broadcast(x.sum(), y)[0]": x.sum().expand(2, 4, 8),
        "tl.join(x, y)": torch.stack([x, y], -1),
        "x.permute(1, 2, 0).split()[1]": x[1],
        "tl.interleave(x, y)": torch.stack([x, y], -1).flatten(-2),
        "tl.cat(x, y, dim=1)": torch.cat([x, y], 1),
        "tl.flip(x, 1)": x.flip(1),
        "tl.join(x.sum(), y.sum()).split()[1]": y.sum(),
        "x.gather(y.to(tl.int32) & 7, 2)": x.gather(2, y.long() & 7),
    }
    check(device, cases, x=x, y=y)


@pytest.mark.parametrize("axis", [0, -1, None])
@pytest.mark.parametrize("keep", [False, True])
def test_reductions(device, axis, keep):
    x = whole(8, 32, dtype=torch.int8, top=100)
    wide = x.long()
    bits = (wide[..., None] >> torch.arange(7)) & 1
    bit_counts = bits.sum((0, 1) if axis is None else axis % 2, keepdim=keep)
    where = f"{axis}, keep_dims={keep}"
    cases = {
        f"tl.sum(x, {where})": wide.sum(axis, keepdim=keep),
        f"tl.max(x, {where})": wide.amax(() if axis is None else axis, keepdim=keep),
        f"tl.min(x, {where})": wide.amin(() if axis is None else axis, keepdim=keep),
        f"tl.argmax(x, {where})": wide.argmax(axis, keepdim=keep),
        f"tl.min(x, {where}, return_indices=True)[1]": wide.argmin(axis, keepdim=keep),
        f"tl.xor_sum(x & 127, {where})": ((bit_counts % 2) << torch.arange(7)).sum(-1),
        f"tl.reduce_or(x & 127, {where})": (bit_counts.sign() << torch.arange(7)).sum(-1),
    }
    check(device, cases, x=x)


@despina.jit
def widest(low, high, other_low, other_high):
    if other_low < low:
        low = other_low
    return low, max(high, other_high)


@despina.jit
def latest_nonzero(earlier, later):
    return later if later != 0 else earlier


def test_combiners_may_branch(device):
    x = whole(4, 32, top=2)
    filled = x.clone()
    for column in range(30, -1, -1):
        filled[:, column] = torch.where(x[:, column] != 0, x[:, column], filled[:, column + 1])
    expression = "*tl.reduce((x, x), 1, widest), tl.associative_scan(x, 1, latest, reverse=True)"
    names = {"widest": widest, "latest": latest_nonzero}
    expect(device, expression, (x.amin(1), x.amax(1), filled), names=names, x=x)


def test_scans_and_histogram(device):
    x = whole(8, 16, top=2)
    far = torch.tensor([0, 1, 1, 3, 4, -1, 2**32 + 1, -(2**32)])
    cases = {
        "x.cumsum(1)": x.cumsum(1),
        "tl.cumsum(x, reverse=True)": x.flip(0).cumsum(0).flip(0),
        "x.cumprod(0)": x.cumprod(0),
        "tl.histogram(far, 4)": torch.tensor([1, 2, 0, 1]),
        "far.histogram(4, mask=far != 1)": torch.tensor([1, 0, 0, 1]),
    }
    check(device, cases, x=x, far=far)


def test_softmax(device):
    x = torch.randn(8, 16) * 3
    cases = {"tl.softmax(x)": x.softmax(0), "x.softmax(1, ieee_rounding=True)": x.softmax(1)}
    check(device, cases, rtol=1e-5, atol=1e-30, x=x)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.bfloat16, torch.float32])
def test_sorting(device, dtype):
    x = whole(4, 16, top=50).to(dtype) if dtype.is_signed else torch.randint(256, (4, 16)).byte()
    rising = x.sort().values
    cases = {
        "tl.sort(x)": rising,
        "x.sort(0, descending=True)": x.sort(0, descending=True).values,
        "tl.topk(x, 4)": x.topk(4).values,
        "tl.topk(x, 2, descending=False)": rising[:, :2],
        "tl.bitonic_merge(bitonic)": rising,
    }
    check(device, cases, x=x, bitonic=torch.cat([rising[:, ::2], rising[:, 1::2].flip(1)], 1))


def test_sorting_keeps_special_values(device):
    want = torch.tensor([float("-inf"), -1.0, -0.0, 0.0, 1e-45, 2.0, float("inf"), float("nan")])
    expression = "x.sort().to(tl.int32, bitcast=True)"
    expect(device, expression, want.view(torch.int32), x=want[torch.randperm(8)])


@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        (torch.int8, torch.int32),
        (torch.float8_e5m2, torch.float32),
        (torch.float16, torch.float16),
        (torch.bfloat16, torch.float32),
        (torch.float32, torch.float32),
        (torch.float64, torch.float64),
    ],
)
def test_dot(device, dtype, result):
    a, b, c = whole(16, 32, top=4), whole(32, 8, top=4), whole(16, 8)
    cases = {"tl.dot(a, b)": (a @ b).to(result), "tl.dot(a, b, c)": (a @ b + c).to(result)}
    check(device, cases, a=a.to(dtype), b=b.to(dtype), c=c.to(result))


def test_dot_takes_any_batch_and_any_small_extent(device):
    a, b = whole(2, 2, 4, 1), whole(2, 2, 1, 2)
    expect(device, "tl.dot(a, b)", a @ b, a=a, b=b)


@pytest.mark.parametrize(
    "option", ["input_precision='ieee'", "input_precision='tf32x3'", "allow_tf32=False"]
)
def test_dot_can_keep_all_of_float32(device, option):
    a = torch.full((16, 16), 1 + 2.0**-18)
    expect(device, f"tl.dot(a, b, {option})", a, a=a, b=torch.eye(16))


@pytest.mark.parametrize("k_pack", [True, False])
def test_dot_scaled(device, k_pack):
    e2m1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
    codes, b = torch.randint(16, (16, 64)), whole(64, 16, top=4)
    packed = codes[:, ::2] | codes[:, 1::2] << 4 if k_pack else codes[::2] | codes[1::2] << 4
    a_scale, b_scale = torch.randint(125, 130, (2, 16, 2))
    b_scale[3, 1] = 255

    def factors(scale):
        return torch.where(scale == 255, torch.nan, 2.0 ** (scale - 127)).repeat_interleave(32, 1)

    want = (e2m1[codes] * factors(a_scale)) @ (b * factors(b_scale).T)
    expression = f"tl.dot_scaled(a, s, 'e2m1', b, t, 'e4m3', lhs_k_pack={k_pack})"
    b_bits = b.to(torch.float8_e4m3fn).view(torch.uint8)
    expect(device, expression, want, a=packed.byte(), s=a_scale.byte(), b=b_bits, t=b_scale.byte())
