"""Faults that the fuzzer found, each reduced to a kernel whose right answer is known."""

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
