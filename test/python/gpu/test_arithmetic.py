"""Arithmetic that GPU code does in its own way: packed, shared, or folded into addresses."""

import pytest
import torch

import despina
import despina.language as tl

every_target = pytest.mark.backends("reference", "native", "sim:sm_80", "sim:sm_90", "cuda")


@despina.jit
def bytes_kernel(x_ptr, y_ptr, out_ptr, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    x, y = tl.load(x_ptr + index), tl.load(y_ptr + index)
    results = (x << 4, x >> 3, x >> 7, x & 15, (x | 9) + 100, (x & 15) - 8, x ^ y, x + y, x * 3)
    for row in tl.static_range(9):
        tl.store(out_ptr + row * BLOCK + index, results[row])


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8])
def test_bytes_of_one_word_stay_apart(device, dtype):
    x, y = torch.randperm(512).to(dtype), torch.randperm(512).to(dtype)
    out = torch.empty(9, 512, dtype=dtype, device=device)
    bytes_kernel[(1,)](x.to(device), y.to(device), out, 512, num_warps=1)
    expected = (x << 4, x >> 3, x >> 7, x & 15, (x | 9) + 100, (x & 15) - 8, x ^ y, x + y, x * 3)
    assert torch.equal(out.cpu(), torch.stack(expected))


@despina.jit
def halves_kernel(x_ptr, y_ptr, out_ptr, steps, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    x, y = tl.load(x_ptr + index), tl.load(y_ptr + index)
    for step in range(steps):
        x = tl.where(step % 2 == 0, tl.abs(x * y) - y, x + y)
    tl.store(out_ptr + index, x)


@every_target
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_pairs_of_halves_round_as_single_ones_do(device, dtype):
    x, y = torch.randn(2, 256).to(dtype)
    out = torch.empty(256, dtype=dtype, device=device)
    halves_kernel[(1,)](x.to(device), y.to(device), out, 3, 256, num_warps=1)
    for step in range(3):
        x = (x * y).abs() - y if step % 2 == 0 else x + y
    assert torch.equal(out.cpu(), x)


@despina.jit
def divide_kernel(x_ptr, divisor_ptr, out_ptr, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    quotient = tl.load(x_ptr + index) / tl.load(divisor_ptr + tl.program_id(0))
    tl.store(out_ptr + tl.program_id(0) * BLOCK + index, quotient)


def test_a_shared_divisor_may_be_extreme(device):
    special = [0.0, -0.0, 1e-45, 1e-39, 3e38, torch.inf, torch.nan]
    x = torch.cat([torch.tensor(special), (torch.rand(249) + 1) * 2.0 ** torch.arange(-124, 125)])
    divisors = torch.tensor([*special, -1e38, 3.0, -7e-20, 1.1754944e-38])
    out = torch.empty(len(divisors), 256, device=device)
    divide_kernel[(len(divisors),)](x.to(device), divisors.to(device), out, 256, num_warps=1)
    expected = x[None, :] / divisors[:, None]
    torch.testing.assert_close(out.cpu(), expected, rtol=2**-22, atol=3e-45, equal_nan=True)


@despina.jit
def multiply_add_kernel(x_ptr):
    x = tl.load(x_ptr)
    tl.store(x_ptr, x * x - 1.0)


def test_fusion_can_be_switched_off(device):
    x = torch.tensor([1 + 2**-12], device=device)
    multiply_add_kernel[(1,)](x, enable_fp_fusion=False)
    assert x.item() == 2**-11  # fused, it would be 2**-11 + 2**-24


@despina.jit
def tiny_kernel(x_ptr):
    tl.store(x_ptr, tl.exp2(tl.load(x_ptr)))
    tl.store(x_ptr + 1, tl.sqrt(tl.load(x_ptr + 1)))


def test_denormals_can_be_kept(device):
    x = torch.tensor([-130, 2.0**-140], device=device)
    tiny_kernel[(1,)](x, enable_reflect_ftz=False)
    torch.testing.assert_close(x.cpu(), torch.tensor([2.0**-130, 2.0**-70]), rtol=1e-5, atol=0)


@despina.jit
def wrap_kernel(out_ptr, start, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    tl.store(out_ptr + index, ((start + index) * 3 + 7).to(tl.int64))


@pytest.mark.parametrize("start", [2**31 - 100, 2**31 // 3 - 100, -(2**31)])
def test_registers_wrap_one_by_one(device, start):
    out = torch.empty(512, dtype=torch.int64, device=device)
    wrap_kernel[(1,)](out, start, 512, num_warps=1)
    assert torch.equal(out.cpu(), ((start + torch.arange(512)) * 3 + 7).int().long())


@despina.jit
def count_kernel(out_ptr, begin, end, step):
    trips = 0
    last = -1
    for index in range(begin, end, step):
        trips += 1
        last = index
    tl.store(out_ptr, trips)
    tl.store(out_ptr + 1, last)


@pytest.mark.parametrize(
    "bounds",
    [
        (2**31 - 10, 2**31 - 1, 7),
        (-(2**31), -(2**31) + 3, 100),
        (-(2**31), 2**31 - 1, 2**30),
        (5, 5, 3),
        (9, 2, 3),
    ],
)
def test_loops_stop_at_the_limits_of_their_type(device, bounds):
    out = torch.empty(2, dtype=torch.int32, device=device)
    count_kernel[(1,)](out, *bounds)
    indices = range(*bounds)
    assert out.tolist() == [len(indices), indices[-1] if indices else -1]


@despina.jit
def guarded_division_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + index)
    divisor = 0
    if n > 100:
        divisor = tl.load(x_ptr + 1)
    tl.store(out_ptr + index, tl.where(divisor != 0, x // divisor, x) + tl.where(x < 31, 1 << x, 0))


def test_unused_quotients_and_shifts_do_no_harm(device):
    x = torch.arange(64, dtype=torch.int32)
    out = torch.empty_like(x, device=device)
    guarded_division_kernel[(1,)](x.to(device), out, 5, 64)
    assert out.tolist() == [value + (1 << value if value < 31 else 0) for value in range(64)]


@despina.jit
def sigmoids(x, out, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    v = tl.load(x + i)
    hidden = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=f,f", [tl.exp(-v)], tl.float32, True, 1)
    tl.store(out + i, tl.sigmoid(v))
    tl.store(out + n + i, v / (1 + tl.exp(-v)))
    tl.store(out + 2 * n + i, 1 / (1 + hidden))
    tl.store(out + 3 * n + i, v / (1 + hidden))


@pytest.mark.backends("sim:sm_90", "cuda")
def test_a_sigmoid_has_the_bits_of_its_division(device, backend):
    """Near 88 the exponential or the quotient is a denormal."""
    n = 1 << (22 if backend == "cuda" else 11)
    x = torch.cat([torch.linspace(-110, 110, n // 2), torch.linspace(-89.5, -86.5, n // 2)])
    x[:3] = torch.tensor([-torch.inf, torch.inf, torch.nan])
    out = torch.zeros(4, n, device=device)
    sigmoids[(n // 1024,)](x.to(device), out, n)
    # The simulator rounds a quotient once, where the hardware rounds a denormal one twice.
    slack = 0 if backend == "cuda" else 2e-45
    torch.testing.assert_close(out[:2], out[2:], rtol=0, atol=slack, equal_nan=True)
    torch.testing.assert_close(out[0].cpu(), x.sigmoid(), rtol=2e-5, atol=4e-39, equal_nan=True)
