"""Blackwell's products, on exact data: each way in which they are issued, awaited and kept."""

import random

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_100", "sim:sm_120", "cuda")
with_tensor_memory = pytest.mark.backends("sim:sm_100")


def whole(*shape, dtype=torch.float16, transposed=False):
    values = torch.randint(-2, 3, shape).to(dtype)
    return values.mT.contiguous().mT if transposed else values


def remarks(kernel):
    return {remark.id for remark in kernel.remarks}


@despina.jit
def block(start, strides, rows, columns):
    return tl.load(start + rows[:, None] * strides[0] + columns[None, :] * strides[1])


@despina.jit
def matmul(a, a_strides, b, b_strides, c, depth, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows, columns = tl.program_id(0) * M + tl.arange(0, M), tl.arange(0, N)
    total = tl.zeros((M, N), c.dtype.element_ty)
    for start in range(0, depth, K):
        inner = start + tl.arange(0, K)
        left, right = block(a, a_strides, rows, inner), block(b, b_strides, inner, columns)
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    tl.store(c + rows[:, None] * N + columns[None, :], total)


def multiply(device, shape, dtype=torch.float16, transposed=(0, 0), steps=3, programs=1, **options):
    m, n, k = shape
    a = whole(programs * m, max(steps, 1) * k, dtype=dtype, transposed=transposed[0])
    b = whole(max(steps, 1) * k, n, dtype=dtype, transposed=transposed[1])
    c = torch.ones(programs * m, n, dtype=torch.int32 if dtype == torch.int8 else torch.float32)
    x, y, z = (each.to(device) for each in (a, b, c))
    kernel = matmul[(programs,)](x, x.stride(), y, y.stride(), z, steps * k, m, n, k, **options)
    assert torch.equal(z.cpu().float(), a.float() @ b.float() * (steps > 0))
    return kernel


@pytest.mark.parametrize(
    ("dtype", "kind", "transposed"),
    [
        (torch.float16, "f16", (0, 0)),
        (torch.bfloat16, "f16", (1, 1)),
        (torch.float32, "tf32", (0, 1)),
        (torch.float32, "tf32", (1, 0)),
        (torch.float8_e4m3fn, "f8f6f4", (0, 0)),
        (torch.float8_e5m2, "f8f6f4", (1, 1)),
        (torch.int8, "i8", (0, 1)),
    ],
)
def test_each_type_and_order(device, backend, dtype, kind, transposed):
    ptx = multiply(device, (128, 32, 32), dtype, transposed).asm["ptx"]
    if backend.startswith("sim"):
        assert "cp.async.bulk.tensor" in ptx
        assert (f"tcgen05.mma.cta_group::1.kind::{kind} " in ptx) == (backend == "sim:sm_100")


@pytest.mark.backends("sim:sm_103")
def test_a_chip_without_integer_products_uses_mma_sync(device):
    kernel = multiply(device, (64, 32, 32), torch.int8, (0, 1))
    assert "no-integer-tcgen05" in remarks(kernel) and "tcgen05" not in kernel.asm["ptx"]
    assert "tcgen05.mma" in multiply(device, (64, 32, 32)).asm["ptx"]


@with_tensor_memory
@pytest.mark.parametrize(
    ("shape", "warps"),
    [((64, 16, 16), 16), ((64, 512, 16), 8), ((256, 32, 16), 4), ((80, 48, 48), 8)],
)
def test_each_way_to_cut_a_result(device, shape, warps):
    assert "tcgen05" in remarks(multiply(device, shape, num_warps=warps))


@pytest.mark.parametrize("steps", [0, 1, 5])
def test_two_accumulators_take_turns(device, backend, steps):
    kernel = multiply(device, (128, 64, 32), steps=steps, programs=21, num_warps=8)
    assert backend != "sim:sm_100" or "two-accumulators" in remarks(kernel)


@with_tensor_memory
@pytest.mark.parametrize("off", ["issuing-warp", "producer", "tma", "resident-accumulators"])
@pytest.mark.parametrize("stages", [2, 3])
def test_each_pipeline_waits_before_it_refills(device, monkeypatch, off, stages):
    monkeypatch.setenv("DESPINA_DISABLE", f"{off},stages")
    kernel = multiply(device, (64, 32, 32), steps=5, programs=9, num_warps=8, num_stages=stages)
    assert "tcgen05" in remarks(kernel) and "two-accumulators" not in remarks(kernel)


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(each, marks=pytest.mark.slow) for each in range(8, 400))]
)
def test_random_matmul(device, monkeypatch, seed):
    pick = random.Random(seed).choice
    dtype = pick([torch.float16, torch.bfloat16, torch.float32, torch.float8_e5m2, torch.int8])
    shape = pick([64, 96, 128, 256]), pick([16, 48, 64, 128]), pick([32, 64, 80]) // dtype.itemsize
    paths = ["tma", "producer", "persist", "raise", "issuing-warp", "resident-accumulators"]
    monkeypatch.setenv("DESPINA_DISABLE", ",".join(each for each in paths if pick(range(7)) == 0))
    options = {"num_warps": pick([4, 4, 8, 8, 16]), "num_stages": pick([1, 2, 3, 4])}
    transposed = pick([0, 1]), pick([0, 1])
    multiply(device, shape, dtype, transposed, pick([0, 1, 2, 7]), pick([1, 5, 9]), **options)


@despina.jit
def attention(q, k, out, steps, M: tl.constexpr):
    rows, inner = tl.arange(0, M), tl.arange(0, 32)
    queries, total = block(q, (32, 1), rows, inner), tl.zeros((M, 32), tl.float32)
    for step in range(steps):
        keys = block(k, (32, 1), step * 32 + inner, inner)
        scores = tl.dot(queries, keys.T)
        weights = tl.maximum(scores - tl.max(scores, 1)[:, None], -3.0)
        total = tl.dot(weights.to(tl.float16), keys, -total)
    tl.store(out + rows[:, None] * 32 + inner[None, :], total)


@pytest.mark.parametrize(("rows", "warps"), [(64, 4), (64, 8), (128, 8), (256, 8)])
def test_a_result_becomes_the_next_operand(device, backend, rows, warps):
    q, k, out = whole(rows, 32), whole(3, 32, 32), torch.empty(rows, 32, device=device)
    kernel = attention[(1,)](q.to(device), k.to(device), out, 3, rows, num_warps=warps)
    expected = torch.zeros(rows, 32)
    for keys in k.float():
        scores = q.float() @ keys.T
        expected = (scores - scores.amax(1, keepdim=True)).clamp(min=-3) @ keys - expected
    assert torch.equal(out.cpu(), expected)
    assert backend != "sim:sm_100" or "resident" in remarks(kernel)


@despina.jit
def square(start, number):
    return block(start + number * 64 * 64, (64, 1), tl.arange(0, 64), tl.arange(0, 64))


@despina.jit
def irregular(x, out, count):
    total, other, left = tl.zeros((64, 64), tl.float32), tl.zeros((64, 64), tl.float32), count
    while left > 0:
        for step in range(left):
            if step % 2 == 0:
                total = tl.dot(square(x, step), square(x, left), total)
        for step in range(left - 1):
            other, total = total, tl.dot(square(x, step), square(x, 0), other)
        left -= 1
    tl.store(out + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], total - 2 * other)


def test_phases_follow_branches_and_while_loops(device, backend):
    x, out = whole(4, 64, 64).float(), torch.empty(64, 64, device=device)
    kernel = irregular[(1,)](x.half().to(device), out, 3, num_warps=8)
    total = other = torch.zeros(64, 64)
    for left in (3, 2, 1):
        total = total + x[0:left:2].sum(0) @ x[left]
        for step in range(left - 1):
            other, total = total, other + x[step] @ x[0]
    assert torch.equal(out.cpu(), total - 2 * other)
    assert backend != "sim:sm_100" or "mma.sync" not in kernel.asm["ptx"]


@despina.jit
def flattened(x, out, count, skipped):
    total = tl.zeros((64, 64), tl.float32)
    for step in range(count):
        total += tl.dot(square(x, step), square(x, step + 1))
        if step % 3 == 2:
            rows = step // 3 * 64 + tl.arange(0, 64)
            tl.store(out + rows[:, None] * 64 + tl.arange(0, 64)[None, :], total)
            total = tl.zeros((64, 64), tl.float32)
    for step in range(count):
        if step != skipped:
            total = tl.dot(square(x, step), square(x, step), total)
    tl.store(out + (128 + tl.arange(0, 64)[:, None]) * 64 + tl.arange(0, 64)[None, :], total)


@pytest.mark.parametrize(("dtype", "off"), [(torch.float16, ""), (torch.float8_e5m2, "tma")])
def test_only_the_arm_that_needs_a_sum_reads_it(device, backend, monkeypatch, dtype, off):
    monkeypatch.setenv("DESPINA_DISABLE", off)
    x, out = whole(8, 64, 64).float(), torch.empty(3, 64, 64, device=device)
    kernel = flattened[(1,)](x.to(dtype).to(device), out, 7, 4, num_warps=8)
    steps, squares = x[:7] @ x[1:], x[:7] @ x[:7]
    last = steps[6] + squares.sum(0) - squares[4]
    assert torch.equal(out.cpu(), torch.stack([steps[:3].sum(0), steps[3:6].sum(0), last]))
    if backend == "sim:sm_100":
        assert [kernel.asm["gpu"].count(f"gpu.tensor_{op} ") for op in ("load", "store")] == [2, 2]


@despina.jit
def several_sums(x, out, steps, N: tl.constexpr, SUMS: tl.constexpr):
    rows, columns, inner = tl.arange(0, 64), tl.arange(0, N), tl.arange(0, 16)
    totals = (tl.zeros((64, N), tl.float32),) * SUMS
    for step in range(steps):
        right = block(x, (N, 1), step * 16 + inner, columns)
        totals = [
            tl.dot(block(x, (N, 1), step * 64 + rows, each * 16 + inner), right, totals[each])
            for each in tuple(range(SUMS))
        ]
    for each in tl.static_range(SUMS):
        tl.store(out + (each * 64 + rows[:, None]) * N + columns[None, :], totals[each])


@with_tensor_memory
@pytest.mark.parametrize(
    ("columns", "sums", "outcome"), [(64, 2, "two-accumulators"), (256, 3, "tensor-memory-full")]
)
def test_sums_share_tensor_memory_while_they_fit(device, columns, sums, outcome):
    x, out = whole(128, columns), torch.empty(sums, 64, columns)
    kernel = several_sums[(1,)](x, out, 2, columns, sums, num_warps=8)
    lefts = x.float()[:, : 16 * sums].reshape(2, 64, sums, 16)
    assert torch.equal(out, torch.einsum("imsk,ikn->smn", lefts, x.float()[:32].reshape(2, 16, -1)))
    assert {"tcgen05", outcome} <= remarks(kernel)


@despina.jit
def after_the_others(x, out, arrivals):
    product = tl.dot(square(x, 0), square(x, 1))
    tl.atomic_add(arrivals, 1)
    while tl.atomic_add(arrivals, 0) < tl.num_programs(0):
        pass
    tl.store(out + tl.program_id(0), tl.sum(product))


@with_tensor_memory
def test_a_program_that_waits_for_others_holds_no_columns(device):
    x, out = whole(2, 64, 64), torch.empty(2)
    kernel = after_the_others[(2,)](x, out, torch.zeros(1, dtype=torch.int32))
    assert out.tolist() == [(x[0].float() @ x[1].float()).sum().item()] * 2
    assert "waits-holding-columns" in remarks(kernel) and "tcgen05" not in kernel.asm["ptx"]


@with_tensor_memory
def test_explain_tells_of_tensor_memory(device, tmp_path):
    explanation = multiply(device, (128, 64, 32), programs=2, num_warps=8).explain()
    assert "by tcgen05.mma, from shared memory" in " ".join(explanation.split())
    assert "128 columns" in explanation
    explanation.write_html(tmp_path / "page.html")
    assert "tcgen05.mma" in (tmp_path / "page.html").read_text()
