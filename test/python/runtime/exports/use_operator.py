"""Uses the exported matmul's operator on one device, in a process that cannot import Despina."""

import sys

sys.modules["despina"] = None
folder, device, *options = sys.argv[1:]
sys.path.insert(0, folder)

import pytest  # noqa: E402
import torch  # noqa: E402
from matmul_operator import operator  # noqa: E402


def whole(*shape, dtype=torch.bfloat16):
    return torch.randint(-2, 3, shape).to(device, dtype)


def multiply(a, b, bias=None):
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n, dtype=torch.float32)
    torch.ops.exported.matmul(a, b, bias, c, m, n, k, a.stride(0), 0)
    return c


a, b, bias = whole(300, 208), whole(208, 272), whole(272, dtype=torch.float32)
product = a.float() @ b.float()
assert torch.equal(multiply(a, b), product)
assert torch.equal(multiply(a, b, bias), product + bias)
assert torch.equal(multiply(a[:, :48], b[:48]), a[:, :48].float() @ b[:48].float())
assert multiply(a[:0], b).shape == (0, 272)
assert multiply(a.to("meta"), b.to("meta")).is_meta

# Rows that run backwards fail a launch guard on a card.
c = torch.zeros_like(product)
operator(a[-1], b, None, c, 300, 272, 208, -208, 0)
assert torch.equal(c, product.flip(0)) and (c._version, a._version) == (1, 0)

with pytest.raises(ValueError, match="'b' must be a tensor of bfloat16"):
    multiply(a, b.half())
with pytest.raises(ValueError, match="'a' must be aligned to 16 bytes"):
    multiply(a[:, 1:17], b[:16])
with pytest.raises(ValueError, match="'K' must be a multiple of 16"):
    multiply(a[:, :8], b[:8])

assert torch.equal(multiply(torch._neg_view(a), b), -product)
freed = a.clone()
freed.untyped_storage().resize_(0)
with pytest.raises((ValueError, RuntimeError), match=r"no memory|not allocated"):
    multiply(freed, b)

if device == "cuda":
    with pytest.raises(ValueError, match="'b' is on cpu, but another tensor is on cuda:0"):
        multiply(a, b.cpu())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # which records only what goes to the current stream
        replayed = multiply(a, b)
    a.neg_()
    graph.replay()
    assert torch.equal(replayed, -product)

if "compile" in options:
    backend = "inductor" if device == "cuda" else "aot_eager"  # Inductor's C++ takes a minute
    compiled = torch.compile(
        lambda a, b: multiply(a + 1, b).relu(), backend=backend, fullgraph=True, dynamic=True
    )
    for rows in (300, 77):
        assert torch.equal(compiled(a[:rows], b), ((a[:rows] + 1).float() @ b.float()).relu())
print(operator.default._schema)
