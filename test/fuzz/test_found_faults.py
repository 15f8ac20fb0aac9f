"""Faults that the fuzzer found, each reduced to a kernel whose right answer is known."""

import pytest
import torch

import despina
import despina.language as tl


@despina.jit
def correctly_rounded(x, y, out, N: tl.constexpr):
    i = tl.arange(0, N)
    a, b = tl.load(x + i), tl.load(y + i)
    tl.store(out + i, tl.div_rn(a, b))
    tl.store(out + N + i, tl.sqrt_rn(a))
    tl.store(out + 2 * N + i, a % b)


def test_correctly_rounded_functions_keep_denormals(device):
    x, y = torch.tensor([1e-40, 3e-38, 5e-39, 7.0]), torch.tensor([2e-41, 100.0, 1.0, 3e-38])
    out = torch.empty((3, 4), device=device)
    correctly_rounded[(1,)](x.to(device), y.to(device), out, 4)
    x, y = x.double(), y.double()
    assert torch.equal(out.cpu(), torch.stack([x / y, x.sqrt(), x.fmod(y)]).float())


def test_one_list_disables_fast_paths_of_every_back_end(device, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "fusion,tma")
    x, out = torch.tensor([9.0], device=device), torch.empty(3, device=device)
    correctly_rounded[(1,)](x, x, out, 1)
    assert out.tolist() == [1, 3, 0]


@despina.jit
def product_then_masked_load(x, loaded, products, n):
    # Once padded, these zeros fold away late, into the register that the masked load starts from.
    left, right = tl.zeros((64, 40), tl.int8), tl.full((40, 32), 1, tl.int8)
    product = tl.dot(left, right, tl.full((64, 32), 5, tl.int32), out_dtype=tl.int32)
    i = tl.arange(0, 128)
    tl.store(loaded + i, tl.load(x + 2 * i, mask=i < n))
    tl.store(products + tl.arange(0, 64)[:, None] * 32 + tl.arange(0, 32)[None, :], product)


def test_a_load_leaves_the_operands_of_a_product_in_flight_alone(device):
    x = torch.arange(1, 257, dtype=torch.int32)
    loaded, products = (torch.empty(n, dtype=torch.int32, device=device) for n in (128, 2048))
    product_then_masked_load[(1,)](x.to(device), loaded, products, 101)
    assert torch.equal(loaded.cpu(), x[::2] * (torch.arange(128) < 101))
    assert (products == 5).all()


# Only a card shows the next two, which are faults of ptxas.


@despina.jit
def negations(x, out):
    i = tl.arange(0, 4)
    value = tl.load(x + i)
    tl.store(out + i, -value)
    tl.store(out + 4 + i, tl.abs(value))
    tl.store(out + 8 + i, value * -1)
    tl.store(out + 12 + i, ~value + 1)


def test_the_least_int16_stays_negative_when_it_is_negated_and_widened(device):
    x = torch.tensor([-32768, 32767, -5, 0], dtype=torch.int16)
    out = torch.empty((4, 4), dtype=torch.int32, device=device)
    negations[(1,)](x.to(device), out)
    assert torch.equal(out.cpu(), torch.stack([-x, x.abs(), -x, -x]).int())


@despina.jit
def product_of_zeros(x, out):
    square = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    right = tl.load(x + square)
    tl.store(out + square, tl.dot(tl.zeros((32, 32), tl.float8e5), right) + tl.dot(right, right))


@pytest.mark.backends("sim:sm_90", "cuda")
def test_ptxas_is_not_left_to_widen_8_bit_floats(device):
    x = torch.randint(-2, 3, (32, 32)).float()
    out = torch.empty((32, 32), device=device)
    compiled = product_of_zeros[(1,)](x.to(torch.float8_e5m2).to(device), out)
    assert torch.equal(out.cpu(), x @ x)
    if compiled.metadata.target.arch == 90:
        assert ".e5m2.e5m2" not in compiled.asm["ptx"]


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_a_select_between_zeros_keeps_its_sign(device, dtype, zero):
    @despina.jit
    def kernel(x_ptr, out, ZERO: tl.constexpr):
        at = tl.arange(0, 2)
        x = tl.load(x_ptr + at)
        zeros = tl.full([2], ZERO, x.dtype)
        conditions = x < zeros, x > zeros, x <= zeros, x >= zeros
        for number in tl.static_range(4):
            tl.store(out + 4 * number + at, tl.where(conditions[number], x, zeros))
            tl.store(out + 4 * number + 2 + at, tl.where(conditions[number], zeros, x))

    x, out = torch.tensor([0.0, -0.0], dtype=dtype), torch.ones(16, dtype=dtype, device=device)
    kernel[(1,)](x.to(device), out, zero)
    zeros = torch.full_like(x, zero)
    expected = torch.cat([zeros, x] * 2 + [x, zeros] * 2)
    assert out.signbit().tolist() == expected.signbit().tolist()
