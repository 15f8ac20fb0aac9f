"""A cubin that PyTorch launches itself must be right for any arguments, with none hidden."""

import re
from types import SimpleNamespace

import pytest
import triton
import triton.language as tl
from triton.compiler import ASTSource


@triton.jit
def matmul(a, b, out, unused, K, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(0, K, BLOCK):
        left = tl.load(a + at[:, None] * K + (k + at)[None, :])
        total += tl.dot(left, tl.load(b + (k + at)[:, None] * BLOCK + at[None, :]))
    tl.store(out + at[:, None] * BLOCK + at[None, :], total)


@triton.jit
def described(x):
    x.store([0], x.load([16]))


def compile_as_inductor_does(function, signature, constants, store_cubin, monkeypatch):
    tuner = SimpleNamespace(inductor_meta={"store_cubin": store_cubin})
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(signature))}
    with monkeypatch.context() as patch:
        patch.setitem(globals(), function.__name__, tuner)
        return triton.compile(ASTSource(function, signature, constants, aligned), target="sm_90")


def test_only_a_kept_cubin_gives_up_guards_and_tensor_maps(monkeypatch):
    signature = {"a": "*fp16", "b": "*fp16", "out": "*fp32", "unused": "i64", "K": "i32"}
    usual, kept = (
        compile_as_inductor_does(matmul, signature, {"BLOCK": 64}, store_cubin, monkeypatch)
        for store_cubin in (False, True)
    )
    assert usual.recipe["tensor_maps"]
    entry, parameters = re.search(r"\.entry (\w+)\(([^)]*)\)", kept.asm["ptx"]).groups()
    assert entry == kept.metadata.name
    assert re.findall(r"\.param \.[bu](\d+)", parameters) == ["64", "64", "64", "64", "32"]
    assert 32 * kept.metadata.num_warps == kept.recipe["threads"]
    assert not kept.recipe["non_negative"] and not kept.recipe["disjoint"]


def test_a_descriptor_cannot_be_passed_to_a_kept_cubin(monkeypatch):
    with pytest.raises(NotImplementedError, match="takes a tensor descriptor"):
        compile_as_inductor_does(described, {"x": "tensordesc<fp32[16]>"}, {}, True, monkeypatch)
