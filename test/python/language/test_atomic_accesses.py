"""`tl.atomic_load`, `tl.atomic_store` and `tl.atomic_poll`, by which programs signal each other."""

import pytest
import torch

import despina
import despina.language as tl
from kernels import kernel_of, lower, whole


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.int8, torch.float16, torch.float32, torch.int64]
)
def test_each_width_is_copied_under_a_mask(device, dtype):
    body = """
        i = tl.arange(0, 64)
        tl.atomic_store(out + i, tl.atomic_load(x + i, i < 40), i % 3 != 0)
        (out + 63).atomic_store((x + 1).atomic_load(sem="relaxed", scope="sys"), sem="relaxed")
    """
    x, out = whole(64, dtype=dtype), torch.ones(64, dtype=dtype, device=device)
    kernel_of("x: tl.const, out", body)[(1,)](x.to(device), out)
    i = torch.arange(64)
    want = torch.where(i % 3 != 0, x * (i < 40), 1).to(dtype)
    want[63] = x[1]
    assert torch.equal(out.cpu(), want)


@despina.jit
def relay(data, flags, TOGETHER: tl.constexpr):
    """Each program adds to what the one before it wrote."""
    me, i = tl.program_id(0), tl.arange(0, 256)
    before = tl.zeros((256,), tl.int32)
    if me > 0:
        tl.atomic_poll(flags + (tl.minimum(tl.arange(0, 4), me - 1) if TOGETHER else me - 1), 7)
        before = tl.load(data + (me - 1) * 256 + 255 - i)
    tl.store(data + me * 256 + i, before + i)
    tl.atomic_store(flags + me, 7)


@pytest.mark.parametrize("together", [False, True])
def test_a_poll_sees_what_was_written_before_the_flag(device, together):
    data = torch.zeros((4, 256), dtype=torch.int32, device=device)
    relay[(4,)](data, torch.zeros(4, dtype=torch.int16, device=device), together)
    want = [torch.arange(256)]
    for _ in range(3):
        want.append(want[-1].flip(0) + want[0])
    assert torch.equal(data.cpu(), torch.stack(want).int())


@pytest.mark.parametrize("timeout", [0, 2000])
def test_a_poll_gives_up(device, timeout):
    body = "i = tl.arange(0, 4)\ntl.store(out + i, tl.atomic_poll(flags + i, 1, timeout_ns=t))"
    flags, out = torch.tensor([1, 0, 1, 2], device=device), torch.zeros(4, device=device)
    kernel_of("flags, out, t", body)[(1,)](flags, out, timeout)
    assert out.tolist() == [1, 0, 1, 0]


def test_ptx_has_ordered_loads_and_stores():
    kernel = kernel_of("x", "tl.atomic_store(x + 1, tl.atomic_load(x, scope='sys'))")
    ptx = despina.compile(despina.compiler.ASTSource(kernel, {"x": "*i32"}), "sm_80").asm["ptx"]
    assert "ld.acquire.sys" in ptx and "st.release.gpu" in ptx and "atom." not in ptx


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("tl.atomic_load(p, sem='release')", "must be 'acquire' or 'relaxed'"),
        ("tl.atomic_store(p, 1, sem='acq_rel')", "must be 'release' or 'relaxed'"),
        ("tl.atomic_poll(f, 1)", "integers of 16 to 64 bits"),
        ("tl.atomic_poll(p, 1, timeout_ns=-1)", "at least 0"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(despina.CompilationError, match=message):
        lower(call, p="*i32", f="*fp32")
