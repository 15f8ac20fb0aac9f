"""Loops that leave early are pipelined up to their exit, and read nothing beyond it.

Each operand ends where the loop stops reading, so the simulator would refuse a copy past the exit.
"""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("reference", "native", "sim:sm_80", "sim:sm_90", "cuda")

SIDE, STEP = 64, 32
GO, SKIP, BREAK, RETURN, BREAK_AFTER = range(5)


@despina.jit
def product(a, b, k):
    side, step = tl.arange(0, 64), k * 32 + tl.arange(0, 32)
    left = tl.load(a + step[None, :] * 64 + side[:, None])
    return tl.dot(left, tl.load(b + step[:, None] * 64 + side[None, :]))


@despina.jit
def store(out, total):
    side = tl.arange(0, 64)
    tl.store(out + side[:, None] * 64 + side[None, :], total)


@despina.jit
def until_flag(a, b, flags, out, n, SKIPS: tl.constexpr):
    total = tl.zeros((64, 64), tl.float32)
    for k in range(n):
        flag = tl.load(flags + k)
        if SKIPS and flag == 1:
            continue
        if flag == 2:
            break
        if flag == 3:
            return
        total += product(a, b, k)
        if flag == 4:
            break
    store(out, total)


def operands(steps, device):
    a, b = (torch.randint(-3, 4, (steps, STEP, SIDE)).float() for _ in range(2))
    return a.half().to(device), b.half().to(device), a.transpose(1, 2) @ b


def remarks(compiled, path):
    return " ".join(each.message for each in compiled.remarks if each.fast_path == path)


@pytest.mark.parametrize(
    "text", ["0000000", "000002", "00004", "02", "4", "0003", "0101002", "114"]
)
def test_exits_on_loaded_flags(device, backend, text):
    flags = [int(each) for each in text]
    last = flags[-1]
    a, b, products = operands(len(flags) - (last in (BREAK, RETURN)), device)
    out = torch.full((SIDE, SIDE), -1.0, device=device)
    trips = len(flags) if last == GO else 2**31 - 1
    on_device = torch.tensor(flags, dtype=torch.int32, device=device)
    compiled = until_flag[(1,)](a, b, on_device, out, trips, SKIP in flags, num_stages=4)

    summed = [k for k, flag in enumerate(flags) if flag in (GO, BREAK_AFTER)]
    want = torch.full_like(out.cpu(), -1) if last == RETURN else products[summed].sum(0)
    assert torch.equal(out.cpu(), want)
    if "ptx" in compiled.asm and SKIP not in flags:
        assert "through 4 stages" in remarks(compiled, "pipeline")


@despina.jit
def downward_until(a, b, out, n, stop):
    total = tl.zeros((64, 64), tl.float32)
    seen = 0
    for k in tl.range(n - 1, -100, -1, num_stages=3):
        if k < stop + 2:  # noqa: SIM102
            if seen >= n - stop:
                break
        total += product(a, b, k)
        seen += 1
    store(out, total + seen)


@pytest.mark.parametrize("stop", [0, 5, 6])
def test_an_exit_on_carried_values(device, stop):
    a, b, products = operands(6, device)
    out = torch.zeros((SIDE, SIDE), device=device)
    compiled = downward_until[(1,)](a, b, out, 6, stop)
    assert torch.equal(out.cpu(), products[stop:].sum(0) + (6 - stop))
    assert "ptx" not in compiled.asm or "through 3 stages" in remarks(compiled, "pipeline")


@despina.jit
def until_own_result(a, b, flags, out, limit, THROUGH_MEMORY: tl.constexpr):
    total = tl.zeros((64, 64), tl.float32)
    for k in range(1000):
        total += tl.abs(product(a, b, k))
        reached = tl.sum(total) >= limit
        if THROUGH_MEMORY:
            tl.store(flags, reached)
            reached = tl.load(flags) != 0
        if reached:
            break
    store(out, total)


@pytest.mark.parametrize("through_memory", [False, True])
def test_an_exit_that_cannot_be_foreseen(device, through_memory):
    a, b, products = operands(3, device)
    out, want = torch.zeros((SIDE, SIDE), device=device), products.abs().sum(0)
    flags = torch.zeros(1, dtype=torch.int32, device=device)
    compiled = until_own_result[(1,)](a, b, flags, out, want.sum().item(), through_memory)
    assert torch.equal(out.cpu(), want)
    assert "ptx" not in compiled.asm or "not pipelined" in remarks(compiled, "scout-exits")


@despina.jit
def greater(a, b, weight):
    _unused = a * weight
    return tl.maximum(a, b)


@despina.jit
def until_greatest(a, b, flags, out):
    total = tl.zeros((64, 64), tl.float32)
    for k in range(1000):
        weight = 3 * k + 1
        row = tl.load(flags + k * 32 + tl.arange(0, 32))
        if tl.reduce(row, 0, lambda x, y: greater(x, y, weight)) > 0:  # noqa: B023
            break
        total += product(a, b, k)
    store(out, total)


def test_an_exit_on_a_combiner_with_dead_code(device):
    a, b, products = operands(3, device)
    out = torch.zeros((SIDE, SIDE), device=device)
    flags = (torch.arange(128, device=device) == 100).int()
    until_greatest[(1,)](a, b, flags, out)
    assert torch.equal(out.cpu(), products.sum(0))


@despina.jit(debug=True)
def asserted(a, b, out, n, valid):
    total = tl.zeros((64, 64), tl.float32)
    for k in range(n):
        tl.device_assert(k < valid, "past the end")
        total += product(a, b, k)
    store(out, total)


def test_a_failing_assertion_is_an_exit(device):
    a, b, products = operands(3, device)
    out = torch.zeros((SIDE, SIDE), device=device)
    asserted[(1,)](a, b, out, 3, 3)
    assert torch.equal(out.cpu(), products.sum(0))
    if device == "cpu":  # on a card it would end the context
        with pytest.raises(Exception, match="past the end"):
            asserted[(1,)](a, b, out, 8, 3)


@despina.jit
def digits(out, start, end, step, FACTOR: tl.constexpr):
    code = tl.arange(0, 4).to(tl.int64)
    for i in tl.range(start, end, step, loop_unroll_factor=FACTOR):
        code = (code * 31 + i) % 1000003
    for i in tl.range(start, end, 2**28, loop_unroll_factor=FACTOR):
        code = (code * 31 + i) % 1000003
    tl.store(out + tl.arange(0, 4), code)


@pytest.mark.parametrize("factor", [2, 3, 16])
def test_unrolling_keeps_every_trip(device, factor):
    out = torch.zeros(4, dtype=torch.int64, device=device)
    for start, end, step in [(3, 3, 2), (9, 3, 2), (3, 35, 2), (5, 2**31 - 1, 2**27), (39, 2, -3)]:
        compiled = digits[(1,)](out, start, end, step, factor)
        want = torch.arange(4)
        for i in [*range(start, end, step), *range(start, end, 2**28)]:
            want = (want * 31 + i) % 1000003
        assert torch.equal(out.cpu(), want)
    assert "ptx" not in compiled.asm or f"unrolled {factor} times" in remarks(compiled, "unroll")
