"""The split precisions run on tensor cores, and are about as accurate as they promise."""

import pytest
import torch

import despina
import despina.language as tl

# The largest error, as a share of the sum of the terms' sizes.
ERRORS = {"tf32x3": 2**-21, "bf16x3": 2**-16, "bf16x6": 2**-21}


@despina.jit
def matmul(
    a, b, c, depth, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PRECISION: tl.constexpr
):
    m, n, k = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, K)
    total = tl.load(c + m * N + n)
    for start in range(0, depth, K):
        left = tl.load(a + m * depth + (start + k)[None, :])
        right = tl.load(b + (start + k)[:, None] * N + n)
        total += tl.dot(left, right, input_precision=PRECISION)
    tl.store(c + m * N + n, total)


def multiply(device, a, b, precision, step, warps=4):
    c = torch.ones(a.shape[0], b.shape[1], device=device)
    kernel = matmul[(1,)](
        a.to(device), b.to(device), c, a.shape[1], *c.shape, step, precision, num_warps=warps
    )
    return c.cpu(), kernel


def error(c, a, b):
    a, b = a.double(), b.double()
    return ((c - 1 - a @ b).abs() / (1 + a.abs() @ b.abs())).max()


@pytest.mark.backends("reference", "native", "sim:sm_80", "sim:sm_90", "cuda")
@pytest.mark.parametrize("precision", ERRORS)
@pytest.mark.parametrize(("m", "n", "step"), [(64, 32, 32), (16, 16, 16), (24, 40, 20)])
def test_accuracy(device, precision, m, n, step):
    a, b = torch.randn(m, 2 * step), torch.randn(2 * step, n)
    c, kernel = multiply(device, a, b, precision, step)
    is_gpu = "ptx" in kernel.asm
    assert error(c, a, b) < (ERRORS[precision] if is_gpu else 2**-21)
    assert not is_gpu or ("mma" in kernel.asm["ptx"] and "fma.rn" not in kernel.asm["ptx"])


@pytest.mark.parametrize("precision", ERRORS)
def test_extreme_values_behave_as_in_float32(device, precision):
    a, b = torch.rand(16, 16) / 64, torch.rand(16, 16) - 0.5
    a[0, 0], a[1, 1], a[2, 2] = float("inf"), float("-inf"), float("nan")
    a[3, 3], b[0, 4] = torch.finfo(torch.float32).max, 0
    a[4, 5] = torch.tensor(0x7F800001, dtype=torch.int32).view(torch.float32)
    a[5, 6], b[6] = 1e30, 1.2345e30
    c, _ = multiply(device, a, b, precision, 16)
    expected = (a.double() @ b.double() + 1).float()
    torch.testing.assert_close(c, expected, rtol=1e-4, atol=0, equal_nan=True)


@pytest.mark.backends("sim:sm_90", "cuda")
@pytest.mark.parametrize(
    ("shape", "disabled", "reason"),
    [
        ((16, 16, 4), "", "K is shorter"),
        ((16, 16, 16), "split-dots", "disabled"),
        ((64, 256, 128), "", "do not fit"),
    ],
)
def test_plain_float32_takes_over(device, monkeypatch, shape, disabled, reason):
    monkeypatch.setenv("DESPINA_DISABLE", disabled)
    m, n, step = shape
    a, b = torch.randn(m, step), torch.randn(step, n)
    c, kernel = multiply(device, a, b, "tf32x3", step, warps=8)
    assert error(c, a, b) < 2**-21
    assert any(reason in each.message for each in kernel.remarks if each.fast_path == "split-dots")
