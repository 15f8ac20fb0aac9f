"""`tl.range(flatten=True)` is answered with what happens to the loads of the loop inside it."""

import pytest
import torch

import despina
import despina.language as tl


@despina.jit
def products(a, b, out, count, depth):
    rows, columns = tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
    steps = tl.arange(0, 64)[:, None]
    for each in tl.range(count, flatten=True):
        total = tl.zeros((128, 64), tl.float32)
        for k in range(0, depth, 64):
            left = tl.load(a + (each * 128 + rows) * depth + k + columns)
            total = tl.dot(left, tl.load(b + (k + steps) * 64 + columns), total)
        tl.store(out + (each * 128 + rows) * 64 + columns, total)


@pytest.mark.backends("sim:sm_80", "sim:sm_90")
def test_flatten_says_whether_loads_run_ahead(device, backend):
    a, b = torch.randint(-3, 4, (256, 128)).half(), torch.randint(-3, 4, (128, 64)).half()
    out = torch.zeros(256, 64)
    kernel = products[(1,)](a, b, out, 2, 128, num_warps=8)
    assert torch.equal(out, a.float() @ b.float())
    (answer,) = (each.message for each in kernel.remarks if "flatten" in each.message)
    assert ("run ahead" if backend == "sim:sm_90" else "no effect") in answer
