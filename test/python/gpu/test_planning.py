"""Warps, stages, blocks and the places of loads that the compiler chooses for itself."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_80", "sim:sm_90", "cuda")


def whole(*shape):
    return torch.randint(-3, 4, shape).half()


def remarks(kernel, path):
    return "\n".join(each.message for each in kernel.remarks if each.fast_path == path)


@despina.jit
def less_the_greatest(x, out, N: tl.constexpr, SEES_THREADS: tl.constexpr):
    i = tl.program_id(0) * N + tl.arange(0, N)
    row = tl.load(x + i)
    if SEES_THREADS:
        row += tl.inline_asm_elementwise("mov.u32 $0, %ntid.x;", "=r", [], tl.int32, True, 1)
    tl.store(out + i, row - tl.max(row) + tl.min(row))


@pytest.mark.parametrize(
    ("n", "asked", "sees_threads", "warps"),
    [(64, 4, False, 1), (64, 4, True, 4), (4096, 4, False, 4), (16384, 1, False, 4)],
)
def test_warps_suit_the_tiles(device, n, asked, sees_threads, warps):
    x = torch.randint(-99, 99, (2, n), dtype=torch.int32)
    out = torch.zeros_like(x, device=device)
    kernel = less_the_greatest[(2,)](x.to(device), out, n, sees_threads, num_warps=asked)
    want = x - x.amax(1, True) + x.amin(1, True) + sees_threads * 32 * asked
    assert torch.equal(out.cpu(), want)
    assert kernel.metadata.num_warps == warps


@despina.jit
def search_rows(x, out, bound, N: tl.constexpr, CACHE: tl.constexpr):
    first, second = tl.load(x + tl.arange(0, N)), tl.load(x + N + tl.arange(0, N))
    step = 0
    while tl.sum((first + second > step).to(tl.int32)) > tl.load(bound, cache_modifier=CACHE):
        first, second, step = first - 1, second - 1, step + 1
    tl.store(out, step)


@pytest.mark.backends("sim:sm_90", "cuda")
@pytest.mark.parametrize(("n", "cache", "warps"), [(8192, "", 8), (2048, "", 4), (8192, ".cv", 4)])
def test_a_loop_over_large_tiles_gets_more_warps_unless_it_may_wait(device, n, cache, warps):
    x, out = torch.randint(0, 5, (2, n), dtype=torch.int32), torch.zeros(1, device=device).int()
    kernel = search_rows[(1,)](x.to(device), out, out + n // 4, n, cache)
    assert out.item() == next(step for step in range(9) if (x.sum(0) > 3 * step).sum() <= n // 4)
    assert kernel.metadata.num_warps == warps


@despina.jit
def thin_product(a, b, c, K, N: tl.constexpr):
    i, j = tl.arange(0, 32), tl.arange(0, N)
    acc = tl.zeros((32, N), tl.float32)
    for k in range(0, K, 32):
        left = tl.load(a + i[:, None] * K + (k + i)[None, :])
        acc = tl.dot(left, tl.load(b + (k + i)[:, None] + j[None, :] * K), acc)
    tl.store(c + i[:, None] * N + j[None, :], acc)


@pytest.mark.parametrize(("n", "disabled", "warps"), [(16, "", 2), (16, "warps", 4), (32, "", 4)])
@pytest.mark.parametrize("misaligned", [False, True])
def test_warps_that_would_share_a_fragment_are_halved(
    device, monkeypatch, n, disabled, warps, misaligned
):
    monkeypatch.setenv("DESPINA_DISABLE", disabled)
    a, b = whole(32, 160), whole(n * 160 + 1).to(device)[misaligned:][: n * 160].view(n, 160)
    c = torch.zeros(32, n, device=device)
    kernel = thin_product[(1,)](a.to(device), b, c, 160, n, num_warps=4)
    assert torch.equal(c.cpu(), a.float() @ b.cpu().float().T)
    assert kernel.metadata.num_warps == warps
    assert bool(remarks(kernel, "prefetch")) == misaligned


@despina.jit
def scaled_product(a, b, c, K, N: tl.constexpr):
    i, j = tl.arange(0, 32), tl.arange(0, N)
    acc = tl.zeros((32, N), tl.float32)
    for k in range(0, K, 32):
        left = tl.load(a + i[:, None] * K + (k + i)[None, :])
        acc = tl.dot(left * 2, tl.load(b + (k + i)[:, None] * N + j[None, :]), acc)
    tl.store(c + i[:, None] * N + j[None, :], acc)


@pytest.mark.parametrize(("n", "warps"), [(32, 2), (64, 4)])
def test_warps_that_would_compute_the_same_operand_are_halved(device, n, warps):
    a, b, c = whole(32, 96), whole(96, n), torch.zeros(32, n, device=device)
    kernel = scaled_product[(1,)](a.to(device), b.to(device), c, 96, n, num_warps=4)
    assert torch.equal(c.cpu(), 2 * a.float() @ b.float())
    assert kernel.metadata.num_warps == warps


@despina.jit
def coordinates(out):
    x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    number = (z * tl.num_programs(1) + y) * tl.num_programs(0) + x
    tl.atomic_add(out + number, x + 100_000 * y + 10_000_000 * z + 1, sem="relaxed")


@pytest.mark.parametrize("grid", [(1, 1, 1), (20_011, 1, 1), (67, 19, 15), (1, 1, 9)])
def test_small_programs_that_share_a_block_each_run_once(device, grid):
    out = torch.zeros(grid[::-1], dtype=torch.int32, device=device)
    kernel = coordinates[grid](out)
    z, y, x = torch.meshgrid(*map(torch.arange, grid[::-1]), indexing="ij")
    assert torch.equal(out.cpu(), (x + 100_000 * y + 10_000_000 * z + 1).int())
    assert kernel.recipe["resident_programs"]
    assert not kernel.general.recipe["resident_programs"]


@despina.jit
def chosen_blocks(a, b, picks, c, count, K, BOTH_ARMS: tl.constexpr):
    i = tl.arange(0, 32)
    acc = tl.zeros((32, 32), tl.float32)
    left = tl.load(a + i[:, None] * 32 + i[None, :])
    for step in range(count):
        start = tl.load(picks + step)
        pointers = b + (start + i)[:, None] * 32 + i[None, :]
        if BOTH_ARMS:
            if start + 32 > K:
                right = tl.load(pointers, (start + i < K)[:, None], other=1.0)
            else:
                right = tl.load(pointers)
            acc = tl.dot(left, right, acc)
        elif start >= 0:
            acc = tl.dot(left, tl.load(pointers), acc)
    tl.store(c + i[:, None] * 32 + i[None, :], acc)


@pytest.mark.parametrize("stages", [1, 3])
@pytest.mark.parametrize("both_arms", [False, True])
def test_conditional_loads_run_ahead_and_read_nothing_more(device, both_arms, stages):
    """The simulator reports any read outside `b`."""
    picks = [0, 90, 32, 99, 7] if both_arms else [64, -(2**20), 3, -1, 0, 68]
    a, b = whole(32, 32), whole(100, 32)
    c = torch.zeros(32, 32, device=device)
    inputs = a, b, torch.tensor(picks, dtype=torch.int32)
    kernel = chosen_blocks[(1,)](
        *(each.to(device) for each in inputs), c, len(picks), 100, both_arms, num_stages=stages
    )
    padded = torch.cat([b, torch.ones(32, 32)])
    assert torch.equal(c.cpu(), sum(a.float() @ padded[at : at + 32] for at in picks if at >= 0))
    assert remarks(kernel, "predicate-loads")
    assert "copied by cp.async" in remarks(kernel, "pipeline")


@despina.jit
def product_and_bias(a, b, bias, c, K, STAGES: tl.constexpr, CLEARS: tl.constexpr):
    i = tl.arange(0, 32)
    acc = tl.zeros((32, 32), tl.float32)
    for k in tl.range(0, K, 32, num_stages=STAGES):
        left = tl.load(a + i[:, None] * K + (k + i)[None, :])
        acc = tl.dot(left, tl.load(b + (k + i)[:, None] * 32 + i[None, :]), acc)
        if CLEARS:
            tl.store(bias + k // 32, 0.0)
    tl.store(c + i[:, None] * 32 + i[None, :], acc + tl.load(bias + i)[None, :])


def launch_with_bias(device, k, stages=None, clears=False):
    a, b, bias = whole(32, k), whole(k, 32), whole(32).float()
    c = torch.zeros(32, 32, device=device)
    inputs = (each.to(device, copy=True) for each in (a, b, bias))
    kernel = product_and_bias[(1,)](*inputs, c, k, stages, clears)
    bias[: clears * k // 32] = 0
    assert torch.equal(c.cpu(), a.float() @ b.float() + bias)
    return kernel


@pytest.mark.backends("sim:sm_90")
@pytest.mark.parametrize("k", [32, 96, 512])
@pytest.mark.parametrize("stages", [None, 2])
def test_small_stages_are_multiplied_unless_the_loop_has_its_own_number(device, k, stages):
    kernel = launch_with_bias(device, k, stages)
    assert ("more than num_stages" in remarks(kernel, "stages")) == (stages is None)


@pytest.mark.parametrize("clears", [False, True])
def test_a_load_passes_a_loop_unless_that_writes_it(device, clears):
    kernel = launch_with_bias(device, 128, clears=clears)
    assert bool(remarks(kernel, "early-loads")) != clears


@pytest.mark.parametrize(("stages", "is_limited"), [(2, False), (20, True)])
def test_registers_are_free_once_shared_memory_limits_occupancy(device, stages, is_limited):
    kernel = launch_with_bias(device, 128, stages)
    assert (".maxnreg 255" in kernel.asm["ptx"]) == is_limited
    assert ("every register" in remarks(kernel, "warps")) == is_limited


@despina.jit
def repeated(x, out, start, size, TIMES: tl.constexpr):
    i = start + tl.arange(0, 512)
    tl.store(out + tl.arange(0, 512), tl.load(x + 64 + i // TIMES, i < size, other=-1))


@pytest.mark.parametrize("times", [2, 16, 48])
@pytest.mark.parametrize(("start", "size"), [(0, 512), (32, 400), (-32, 400), (3, 397)])
def test_repeated_addresses(device, start, size, times):
    """Division rounds toward zero, so the runs of negative indices start elsewhere."""
    x = torch.randperm(400, dtype=torch.int32)
    out = torch.zeros(512, dtype=torch.int32, device=device)
    repeated[(1,)](x.to(device), out, start, size, times)
    i = start + torch.arange(512)
    want = torch.where(i < size, x[64 + i.div(times, rounding_mode="trunc")], -1)
    assert torch.equal(out.cpu(), want)


@despina.jit
def upsampled(x, out, size, padding):
    i = (tl.program_id(0) * 256 + tl.arange(0, 256) - padding) // 2
    row = tl.load(x + i, (i >= 0) & (i < size), other=0)
    tl.store(out + tl.program_id(0) * 256 + tl.arange(0, 256), row)


def test_an_index_that_the_kernel_lets_be_negative_fails_no_guard(device):
    x, out = torch.arange(1, 201, dtype=torch.int32), torch.ones(512, dtype=torch.int32)
    out = out.to(device)
    kernel = upsampled[(2,)](x.to(device), out, 200, 32)
    i = (torch.arange(512) - 32).div(2, rounding_mode="trunc")
    assert torch.equal(out.cpu(), torch.where((i >= 0) & (i < 200), x[i.clamp(0, 199)], 0))
    assert not kernel.general_launches


@despina.jit
def centre_rows(x, rows, size, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    x += tl.program_id(1) * rows * size
    for _ in range(rows):
        row = tl.load(x + i, i < size)
        tl.store(x + i, row - tl.sum(row), i < size)
        x += size


@pytest.mark.parametrize("rows", [0, 2, 3])
@pytest.mark.parametrize("block", [1024, 1536])
def test_rows_that_are_updated_in_place_are_prefetched(device, rows, block):
    x = whole(3, 1008).float()
    got = x.to(device, copy=True)
    kernel = centre_rows[(1,)](got, rows, 1008, block)
    x[:rows] -= x[:rows].sum(1, True)
    assert torch.equal(got.cpu(), x)
    assert "prefetch.global.L2" in kernel.asm["ptx"] and not kernel.general_launches


def test_rows_on_a_grid_too_large_to_prefetch(device):
    x = whole(200, 2, 64).float()
    got = x.to(device, copy=True)
    centre_rows[(1, 200)](got, 2, 64, 8192)
    assert torch.equal(got.cpu(), x - x.sum(2, True))


@despina.jit
def queued_products(ready, choices, a, b, c, jobs, steps):
    """The second program publishes the second job's choice only once the first job is done."""
    i = tl.arange(0, 64)
    if tl.program_id(0) == 1:
        while tl.atomic_add(ready + 2, 0, sem="acquire") == 0:
            pass
        tl.store(choices + 1, 1)
        tl.atomic_xchg(ready + 1, 1, sem="release")
        return
    for job in range(jobs):
        while tl.atomic_add(ready + job, 0, sem="acquire") == 0:
            pass
        chosen = b + tl.load(choices + job) * 128 * 64
        acc = tl.zeros((64, 64), tl.float32)
        for step in range(steps):
            k = step * 64 + i
            left = tl.load(a + i[:, None] * 128 + k[None, :])
            acc += tl.dot(left, tl.load(chosen + k[:, None] * 64 + i[None, :]))
        tl.store(c + (job * 64 + i[:, None]) * 64 + i[None, :], acc)
        tl.atomic_xchg(ready + 2, 1, sem="release")


def test_no_load_passes_an_acquire_in_an_outer_loop(device):
    a, b = whole(64, 128), whole(2, 128, 64)
    ready, choices = torch.tensor([1, 0, 0]).int(), torch.zeros(2).int()
    c = torch.zeros(2, 64, 64, device=device)
    queued_products[(2,)](*(each.to(device) for each in (ready, choices, a, b)), c, 2, 2)
    assert torch.equal(c.cpu(), a.float() @ b.float())
