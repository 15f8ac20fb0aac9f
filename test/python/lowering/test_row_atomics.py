"""Rows of float atomics take wide swaps, or a lock on their page. Neither may lose an update."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("native", "native:baseline")


@despina.jit
def scatter_add_kernel(table_ptr, old_ptr, start, n):
    index = tl.arange(0, 72)
    old = tl.atomic_add(table_ptr + start + index, index.to(table_ptr.dtype.element_ty), index < n)
    tl.atomic_max(old_ptr + index, old.to(tl.int32))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_adjacent_atomics_lose_no_update(device, dtype):
    programs = 28 if dtype == torch.float16 else 20_000
    for start in (0, 3):
        table, old = torch.zeros(80, dtype=dtype), torch.zeros(72, dtype=torch.int32)
        scatter_add_kernel[(programs,)](table, old, start, 70)
        index = torch.arange(72) * (torch.arange(72) < 70)
        assert torch.equal(table[start : start + 72], (index * programs).to(dtype))
        assert torch.equal(old, (index * (programs - 1)).int())


@despina.jit
def row_add_kernel(table_ptr, old_ptr, n, SCOPE: tl.constexpr):
    index = tl.arange(0, 2048)
    old = tl.atomic_add(table_ptr + index, 1.0, index < n, sem="relaxed", scope=SCOPE)
    tl.store(old_ptr + tl.program_id(0) * n + index, old, index < n)


def test_each_update_under_a_page_lock_sees_the_one_before(device, fenced):
    programs, n = 1000, 1500
    table, old = fenced(torch.zeros(n)), torch.empty(programs, n)
    row_add_kernel[(programs,)](table, old, n, "gpu")
    assert torch.equal(old.sort(0).values, torch.arange(programs)[:, None].expand(-1, n).float())
    assert table.tolist() == [programs] * n


def test_kernels_with_and_without_locks_may_run_at_once(device):
    programs, launches, n = 200, 30, 1500
    table = torch.zeros(n)

    def add(scope):
        old = torch.empty(programs, n)
        for _ in range(launches):
            row_add_kernel[(programs,)](table, old, n, scope)

    scopes = ["gpu", "sys", "cta"]
    for scope in scopes:
        row_add_kernel[(1,)](torch.zeros(n), torch.empty(n), n, scope)
    with ThreadPoolExecutor(len(scopes)) as pool:
        list(pool.map(add, scopes))
    assert table.tolist() == [programs * launches * len(scopes)] * n
