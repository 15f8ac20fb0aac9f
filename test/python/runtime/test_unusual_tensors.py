"""Tensors whose memory does not hold their values are refused before anything runs."""

import pytest
import torch
from torch.distributed._functional_collectives import AsyncCollectiveTensor

import despina
import despina.language as tl
from despina.tools.tensor_descriptor import TensorDescriptor


@despina.jit
def copy(x, out, n):
    i = tl.arange(0, 4)
    tl.store(out + i, tl.load(x + i, mask=i < n), mask=i < n)


@despina.jit
def ignore(anything):
    pass


class Wrapper(torch.Tensor):
    """As DTensor and AsyncCollectiveTensor are made."""

    @staticmethod
    def __new__(cls, inner):
        return cls._make_wrapper_subclass(cls, inner.shape, inner.stride(), inner.storage_offset())

    @classmethod
    def __torch_dispatch__(cls, *_, **__):
        raise NotImplementedError


def freed(start):
    view = torch.zeros(1 << 16)[start:]
    view.untyped_storage().resize_(0)
    return view


EMPTY_SHELLS = {
    "wrapper": (lambda: Wrapper(torch.zeros(4)), "plain tensor that this Wrapper wraps"),
    "wrapped view": (lambda: Wrapper(torch.zeros(8)[4:]), "plain tensor that this Wrapper wraps"),
    "collective": (lambda: AsyncCollectiveTensor(torch.zeros(4)), "AsyncCollectiveTensor wraps"),
    "functional": (lambda: torch._to_functional_tensor(torch.zeros(4)), ""),
    "freed": (lambda: freed(0), "freed"),
    "freed view": (lambda: freed(1 << 15), "freed"),
    "reinterpreted": (lambda: despina.reinterpret(freed(4), tl.int32), "freed"),
    "zero": (lambda: torch._efficientzerotensor(4), "stands for a value"),
    "sparse": (lambda: torch.ones(4).to_sparse(), "nested or sparse"),
    "nested": (lambda: torch.nested.nested_tensor([torch.ones(4)]), "nested or sparse"),
    "jagged": (
        lambda: torch.nested.nested_tensor([torch.ones(4), torch.ones(2)], layout=torch.jagged),
        "nested or sparse",
    ),
}


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("kind", EMPTY_SHELLS)
def test_a_tensor_with_no_memory_is_refused(kind):
    make, advice = EMPTY_SHELLS[kind]
    copy[(1,)](torch.zeros(4), torch.zeros(4), 4)
    for name, pair in ("x", (make(), torch.zeros(4))), ("out", (torch.zeros(4), make())):
        message = rf"test_unusual_tensors.py:\d+: argument '{name}' .* has no memory.*{advice}"
        with pytest.raises(ValueError, match=message):
            copy[(1,)](*pair, 4)
        with pytest.raises(ValueError, match=message):
            despina.autotune([despina.Config({"n": n}) for n in (2, 4)], [])(copy)[(1,)](*pair)


def test_a_batched_tensor_is_refused():
    with pytest.raises(ValueError, match="has no memory: a transform"):
        torch.vmap(lambda x: copy[(1,)](x, torch.zeros(4), 4))(torch.ones(2, 4))


def test_an_empty_tensor_still_launches(device):
    out = torch.ones(4, device=device)
    for empty in (torch.zeros(0, device=device), out[4:], out.new_zeros(3, 0)):
        copy[(1,)](empty, out, 0)
    assert out.tolist() == [1] * 4


def test_a_lazy_sign_is_refused(device):
    z = torch.full((4,), 1 + 2j, device=device)
    negated, out = torch._neg_view(torch.ones(4, device=device)), torch.zeros(4, device=device)
    copy[(1,)](z.imag, out, 2)
    for value in (z.conj().imag, (out, negated), TensorDescriptor.from_tensor(negated, [4])):
        with pytest.raises(ValueError, match=r"lazily negated.*resolve_neg"):
            ignore[(1,)](value)
    with pytest.raises(ValueError, match=r"lazily conjugated.*resolve_conj"):
        copy[(1,)](despina.reinterpret(z.conj(), tl.float32), out, 4)
    copy[(1,)](negated.resolve_neg(), out, 4)
    assert out.tolist() == [-1] * 4
