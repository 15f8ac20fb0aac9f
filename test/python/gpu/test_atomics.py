"""Atomics run once per element, and every thread that holds a copy sees the old value."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("reference", "native", "sim:sm_80", "sim:sm_90", "cuda")

UPDATES = {
    "add": (tl.atomic_add, torch.add),
    "max": (tl.atomic_max, torch.maximum),
    "min": (tl.atomic_min, torch.minimum),
    "and": (tl.atomic_and, torch.bitwise_and),
    "or": (tl.atomic_or, torch.bitwise_or),
    "xor": (tl.atomic_xor, torch.bitwise_xor),
    "xchg": (tl.atomic_xchg, lambda old, new: new),
}
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@despina.jit
def update_kernel(cell_ptr, x_ptr, old_ptr, n, UPDATE: tl.constexpr, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    old = UPDATE(cell_ptr + index, tl.load(x_ptr + index), mask=index < n)
    # Eight rows, so that the threads with copies store too.
    tl.store(old_ptr + tl.arange(0, 8)[:, None] * BLOCK + index[None, :], old[None, :])


def check_update(kind, dtype, block, n, warps, device):
    cells, x = torch.randint(-50, 50, (2, block)).to(dtype)
    update, reference = UPDATES[kind]
    inside = torch.arange(block) < n
    actual = cells.clone().to(device)
    old = torch.empty(8, block, dtype=dtype, device=device)
    update_kernel[(1,)](actual, x.to(device), old, n, update, block, num_warps=warps)
    assert torch.equal(actual.cpu(), torch.where(inside, reference(cells, x), cells))
    assert torch.equal(old.cpu(), torch.where(inside, cells, 0).expand(8, block))


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [(kind, torch.int32) for kind in UPDATES]
    + [(kind, torch.int64) for kind in ("add", "min", "xchg")]
    + [("add", dtype) for dtype in FLOATS]
    + [("max", torch.float32), ("min", torch.float32), ("max", torch.float64)],
)
def test_every_update(device, kind, dtype):
    check_update(kind, dtype, block=256, n=208, warps=1, device=device)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", ["max", "min"])
def test_floats_are_in_their_total_order(device, kind, dtype):
    words = {2: torch.int16, 4: torch.int32, 8: torch.int64}[dtype.itemsize]
    upper = torch.tensor([0, 1, torch.inf, torch.nan]).to(dtype).view(words)
    upper &= torch.iinfo(words).max
    rising = torch.cat([upper.flip(0) | torch.iinfo(words).min, upper])
    first, second = torch.cartesian_prod(torch.arange(8), torch.arange(8)).T
    cells, x = (rising[each].view(dtype).to(device) for each in (first, second))
    update, reference = UPDATES[kind]
    update_kernel[(1,)](cells, x, x.new_empty(8, 64), 64, update, 64)
    assert torch.equal(cells.cpu().view(words), rising[reference(first, second)])


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize(("block", "warps"), [(4, 1), (4, 4), (64, 8)])
def test_copies_update_once(device, dtype, block, warps):
    check_update("add", dtype, block, block - 1, warps, device)


@despina.jit
def scatter_kernel(table_ptr, bins_ptr, BLOCK: tl.constexpr):
    bins = tl.load(bins_ptr + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
    tl.atomic_add(table_ptr + bins, 1.0, sem="relaxed")


@pytest.mark.parametrize("dtype", FLOATS)
def test_collisions_all_count(device, dtype):
    bins = torch.randint(0, 7, (3 * 128,))
    table = torch.zeros(7, dtype=dtype, device=device)
    scatter_kernel[(3,)](table, bins.to(device), 128)
    assert torch.equal(table.cpu(), bins.bincount().to(dtype))


@despina.jit
def ticket_kernel(counter_ptr, out_ptr, BLOCK: tl.constexpr):
    ticket = tl.atomic_add(counter_ptr, 1)
    tl.store(out_ptr + ticket * BLOCK + tl.arange(0, BLOCK), ticket)


@pytest.mark.parametrize("warps", [1, 4])
def test_a_scalar_reaches_every_thread(device, warps):
    counter = torch.zeros(1, dtype=torch.int32, device=device)
    out = torch.full((5, 128), -1, dtype=torch.int32, device=device)
    ticket_kernel[(5,)](counter, out, 128, num_warps=warps)
    assert counter.item() == 5
    assert torch.equal(out.cpu(), torch.arange(5, dtype=torch.int32)[:, None].expand(5, 128))


@despina.jit
def locked_kernel(lock_ptr, total_ptr, BLOCK: tl.constexpr):
    pointers = total_ptr + tl.arange(0, BLOCK)
    while tl.load(lock_ptr, volatile=True) == 1:
        pass
    while tl.atomic_cas(lock_ptr, 0, 1) == 1:
        pass
    tl.store(pointers, tl.load(pointers) + 1)
    tl.atomic_xchg(lock_ptr, 0)


def test_a_lock_protects_a_tile(device):
    lock = torch.zeros(1, dtype=torch.int32, device=device)
    total = torch.zeros(256, device=device)
    locked_kernel[(12,)](lock, total, 256)
    assert lock.item() == 0
    assert (total == 12).all()


@despina.jit
def swap_kernel(cell_ptr, expected_ptr, old_ptr, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    expected = tl.load(expected_ptr + index)
    tl.store(old_ptr + index, tl.atomic_cas(cell_ptr + index, expected, expected + 10))


@pytest.mark.parametrize("dtype", [torch.int16, torch.float32, torch.int64])
def test_compare_and_swap(device, dtype):
    cells, expected = torch.randint(0, 3, (2, 64)).to(dtype)
    actual, old = cells.clone().to(device), torch.empty(64, dtype=dtype, device=device)
    swap_kernel[(1,)](actual, expected.to(device), old, 64)
    assert torch.equal(old.cpu(), cells)
    assert torch.equal(actual.cpu(), torch.where(cells == expected, expected + 10, cells))
