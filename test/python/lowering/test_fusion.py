"""Fusing loops and sharing buffers must not change the order in which things seem to happen."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("native", "native:baseline")


def whole(*shape, dtype=torch.float32):
    return torch.randint(-4, 5, shape).to(dtype)


@despina.jit
def double_kernel(x_ptr, out_ptr):
    index = tl.arange(0, 256)
    tl.store(out_ptr + index, 2 * tl.load(x_ptr + index))


@pytest.mark.parametrize("shift", [0, 4, 40, 256])
def test_a_whole_load_precedes_a_store_through_another_argument(device, shift):
    memory = torch.arange(512.0)
    want = memory.clone()
    want[shift : shift + 256] = 2 * memory[:256]
    double_kernel[(1,)](memory[:256], memory[shift : shift + 256])
    assert torch.equal(memory, want)


@despina.jit
def shift_kernel(from_ptr, to_ptr):
    index = tl.arange(0, 256)
    x = tl.load(from_ptr + index)
    tl.debug_barrier()
    tl.store(to_ptr + index, x)


def test_a_barrier_orders_accesses_beyond_the_views_that_were_passed(device):
    memory = torch.arange(257.0)
    shift_kernel[(1,)](memory[0], memory[1])
    assert torch.equal(memory[1:], torch.arange(256.0))


@despina.jit
def publish_kernel(data_ptr, ready_ptr, seen_ptr, copy_ptr, later_ptr):
    index = tl.arange(0, 64)
    if tl.program_id(0) == 1:
        tl.store(data_ptr + index, 1)
        tl.debug_barrier()
        tl.atomic_xchg(ready_ptr, 1, sem="relaxed")
        while tl.atomic_add(seen_ptr, 0, sem="relaxed") == 0:
            pass
        tl.store(later_ptr + index, 2)
    else:
        while tl.load(ready_ptr, volatile=True) == 0:
            pass
        tl.store(copy_ptr + index, tl.load(data_ptr + index))
        tl.atomic_xchg(seen_ptr, 1)


def test_another_program_sees_what_was_stored_before_a_barrier(device):
    data, ready, seen, copy, later = torch.zeros(5, 64, dtype=torch.int32)
    publish_kernel[(2,)](data, ready, seen, copy, later)
    assert copy.tolist() == [1] * 64


@despina.jit(debug=True)
def checked_kernel(before_ptr, after_ptr, n, IN_LOOP: tl.constexpr):
    index = tl.arange(0, 64)
    tl.store(before_ptr + index, 1)
    if IN_LOOP:
        for trip in range(n):
            tl.device_assert(trip < 2, "too many")
    else:
        tl.device_assert(n < 3, "too many")
    tl.store(after_ptr + index, 2)


@pytest.mark.parametrize("in_loop", [False, True])
def test_a_failed_assertion_keeps_the_stores_before_it_and_no_others(device, in_loop):
    before, after = torch.zeros(2, 64, dtype=torch.int32)
    with pytest.raises(despina.runtime.errors.ExecutionError, match="too many"):
        checked_kernel[(1,)](before, after, 3, in_loop)
    assert (before.tolist(), after.tolist()) == ([1] * 64, [0] * 64)


@despina.jit
def rotate_kernel(x_ptr, sum_ptr):
    index = tl.arange(0, 128)
    x = tl.load(x_ptr + index)
    tl.store(x_ptr + (index + 37) % 128, x)
    tl.store(x_ptr + 127 - index, -x, mask=index < 20)
    tl.store(sum_ptr, tl.sum(x * tl.load(x_ptr + index)))


def test_accesses_through_one_argument_keep_their_order(device):
    x, total = whole(128), torch.zeros(1)
    want = x.roll(37)
    want[108:] = -x[:20].flip(0)
    want_total = (x * want).sum().item()
    rotate_kernel[(1,)](x, total)
    assert torch.equal(x, want)
    assert total.item() == want_total


@despina.jit(do_not_specialize=["trips"])
def carry_kernel(x_ptr, trips, N: tl.constexpr):
    index = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    a, b, c = tl.load(x_ptr + index), tl.load(x_ptr + N * N + index), index
    first = a
    for trip in range(trips):
        a, b = b, a
        if trip % 2 == 0:
            c = c.T + a
        else:
            b += first
        a = a[::-1] - tl.max(a, axis=0)[None, :]
    left = trips
    while left > 0:
        a, b, c = b + c, a, b
        left -= 2
    tl.store(x_ptr + index, a)
    tl.store(x_ptr + N * N + index, b + 3 * c + first)


@pytest.mark.parametrize("n", [3, 20])
def test_a_carried_tile_is_overwritten_only_once_it_is_dead(device, n):
    for trips in range(5):
        x = whole(2, n, n, dtype=torch.int32)
        a, b, c, first = x[0].clone(), x[1].clone(), torch.arange(n * n).view(n, n), x[0].clone()
        for trip in range(trips):
            a, b = b, a
            if trip % 2 == 0:
                c = c.T + a
            else:
                b = b + first
            a = a.flip(0) - a.amax(0)
        for _ in range(0, trips, 2):
            a, b, c = b + c, a, b
        carry_kernel[(1,)](x, trips, n)
        assert x.tolist() == [a.tolist(), (b + 3 * c + first).tolist()]


@despina.jit
def columns_kernel(x_ptr, y_ptr, out_ptr, ROWS: tl.constexpr, COLS: tl.constexpr):
    row, col = tl.arange(0, ROWS)[:, None], tl.arange(0, COLS)[None, :]
    x = tl.load(x_ptr + row + col * ROWS)
    y = tl.load(y_ptr + row * COLS + col)
    mixed = tl.cumsum(x, 1, reverse=True) + tl.cumsum(y, 1) + tl.cumsum(x, 0)
    mixed += tl.sum(x, 1)[:, None] + tl.argmax(x, 0)[None, :]
    tl.store(out_ptr + tl.arange(0, ROWS * COLS), tl.reshape(mixed, ROWS * COLS))


@pytest.mark.parametrize(("rows", "cols"), [(2, 5), (19, 35), (300, 8)])
def test_tiles_of_opposite_layouts_meet(device, rows, cols):
    x, y = whole(cols, rows).T, whole(rows, cols)
    out = torch.empty_like(y)
    columns_kernel[(1,)](x, y, out, rows, cols)
    want = x.flip(1).cumsum(1).flip(1) + y.cumsum(1) + x.cumsum(0)
    assert torch.equal(out, want + x.sum(1, keepdim=True) + x.argmax(0))


@despina.jit
def column_sum_kernel(x_ptr, out_ptr):
    index = tl.arange(0, 4096)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out_ptr + tl.arange(0, 16), tl.sum(tl.load(x_ptr + index), axis=0))


def test_a_long_sum_of_halves_does_not_stall(device):
    out = torch.empty(16, dtype=torch.float16)
    column_sum_kernel[(1,)](torch.ones(4096, 16, dtype=torch.float16), out)
    assert out.tolist() == [4096] * 16


@despina.jit(do_not_specialize=["k", "m"])
def steps_kernel(a_ptr, b_ptr, starts_ptr, out_ptr, steps, k, m):
    row, col, depth = tl.arange(0, 24), tl.arange(0, 40), tl.arange(0, 8)
    acc = tl.zeros((24, 40), tl.float32)
    for step in range(steps):
        along = tl.load(starts_ptr + step) + depth
        a = tl.load(a_ptr + (row % m)[:, None] * k + along[None, :], mask=along[None, :] < k)
        b = tl.load(b_ptr + col[:, None] * k + along[None, :], mask=along[None, :] < k)
        acc += tl.dot(a, b.T)
    tl.store(out_ptr + row[:, None] * 40 + col[None, :], acc)


@pytest.mark.parametrize("m", [24, 13])
def test_only_steps_that_continue_each_other_are_merged(device, fenced, m):
    k = 301
    a, b, out = fenced(whole(m, k)), fenced(whole(40, k)), torch.empty(24, 40)
    for starts in ([], [8], range(0, k, 8), [0, 8, 8, 16, 296, 24, 32, 0], [288, 296, 304, 0, 8]):
        table = torch.tensor([*starts, 0], dtype=torch.int32)
        steps_kernel[(1,)](a, b, table, out, len(starts), k, m)
        parts = (a[:, start : start + 8] @ b[:, start : start + 8].T for start in starts)
        assert torch.equal(out, sum(parts, torch.zeros(m, 40))[torch.arange(24) % m])
