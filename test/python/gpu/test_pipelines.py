"""Loads that run ahead, by cp.async or by a producer warp, on both sides of each condition.

The data is small whole numbers, so every result is exact.
"""

import pytest
import torch

import despina
import despina.language as tl
from despina.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.backends("sim:sm_80", "sim:sm_90", "cuda")
on_hopper = pytest.mark.backends("sim:sm_90")
NAN = float("nan")


def whole(*shape):
    return torch.randint(-3, 4, shape).half()


def embedded(values, device, *, pitch=None, shift=0):
    """The matrix as a view of a larger buffer, with NaN all round it."""
    rows, cols = values.shape
    pitch = pitch or cols + 16 - cols % 16
    buffer = torch.full(((rows + 2) * pitch + shift,), NAN, dtype=values.dtype, device=device)
    return buffer.as_strided((rows, cols), (pitch, 1), pitch + shift).copy_(values)


def used_tma(kernel):
    return "cp.async.bulk.tensor" in kernel.asm["ptx"] and not kernel.general_launches


def remarks(kernel):
    return "\n".join(map(str, kernel.remarks))


@despina.jit
def matmul(a, b, c, M, N, K, a_pitch, b_pitch, first_row, WRAP: tl.constexpr, TILE: tl.constexpr):
    row = tl.program_id(0) * TILE + tl.arange(0, TILE)
    col = tl.program_id(1) * 64 + tl.arange(0, 64)
    k = tl.arange(0, 32)
    a_ptrs = a + (first_row + (row % M if WRAP else row))[:, None] * a_pitch + k[None, :]
    b_ptrs = b + k[:, None] * b_pitch + (col % N if WRAP else col)[None, :]
    acc = tl.zeros((TILE, 64), tl.float32)
    for start in range(0, K, 32):
        a_mask, b_mask = k[None, :] < K - start, k[:, None] < K - start
        if not WRAP:
            a_mask, b_mask = a_mask & (row[:, None] < M), b_mask & (col[None, :] < N)
        acc = tl.dot(tl.load(a_ptrs, a_mask), tl.load(b_ptrs, b_mask), acc)
        a_ptrs += 32
        b_ptrs += 32 * b_pitch
    inside = (row[:, None] < M) & (col[None, :] < N)
    tl.store(c + row[:, None] * N + col[None, :], acc, inside)


def check_matmul(device, m, n, k, *, wrap=False, tile=64, first_row=0, stages=3, **placement):
    a, b = whole(m, k), whole(k, n)
    left, right = embedded(a, device, **placement), embedded(b, device)
    c = torch.full((m, n), NAN, device=device)
    grid = (despina.cdiv(m, tile), despina.cdiv(n, 64))
    kernel = matmul[grid](
        left[-first_row:], right, c, m, n, k, left.stride(0), right.stride(0), first_row,
        wrap, tile, num_warps=tile // 16, num_stages=stages,
    )  # fmt: skip
    assert torch.equal(c.cpu(), a.float() @ b.float())
    return kernel


@pytest.mark.parametrize("wrap", [False, True], ids=["masked", "wrapped"])
@pytest.mark.parametrize(
    ("m", "n", "k"), [(64, 64, 0), (64, 64, 32), (80, 48, 16), (208, 144, 176), (77, 45, 101)]
)
def test_edges_and_trip_counts(device, m, n, k, wrap):
    check_matmul(device, m, n, k, wrap=wrap)


@pytest.mark.parametrize(
    "options",
    [{"shift": 1}, {"shift": 2}, {"pitch": 131}, {"first_row": -32}, {"stages": 1}, {"stages": 2}],
    ids=str,
)
def test_awkward_operands(device, options):
    check_matmul(device, 144, 80, 112, **options)


@pytest.mark.parametrize(
    "path", ["tma", "producer", "raise", "persist", "async-wgmma", "wgmma", "guards"]
)
def test_each_fast_path_can_be_switched_off(device, monkeypatch, path):
    monkeypatch.setenv("DESPINA_DISABLE", path)
    check_matmul(device, 272, 144, 176, tile=128, wrap=True)


@on_hopper
@pytest.mark.parametrize("wrap", [False, True], ids=["masked", "wrapped"])
def test_pointer_matmul_gets_tma_and_becomes_persistent(device, wrap):
    kernel = check_matmul(device, 400, 208, 176, tile=128, wrap=wrap)
    assert used_tma(kernel)
    assert kernel.recipe["resident_programs"] > 0


@on_hopper
def test_a_misaligned_operand_costs_the_producer_but_not_the_other_operands_tma(device):
    kernel = check_matmul(device, 64, 64, 64, shift=1)
    assert kernel.asm["staged"].count("tma by consumer") == 1
    assert "no producer warp" in remarks(kernel)
    (refusal,) = (each for each in kernel.remarks if each.fast_path == "producer")
    assert refusal.declined and refusal.id == "narrow-copy" and "tl.multiple_of" in refusal.remedy
    assert len(refusal) == 5


def test_stages_shrink_to_fit_shared_memory(device):
    kernel = check_matmul(device, 128, 64, 96, tile=128, stages=40)
    assert 100_000 < kernel.metadata.shared <= 232_448


@despina.jit
def descriptor_matmul(a, b, c, K):
    acc = tl.zeros((64, 64), tl.float32)
    for step in tl.range(tl.cdiv(K, 32), warp_specialize=True):
        acc = tl.dot(a.load([-8, step * 32]), b.load([0, step * 32]).T, acc)
    c.store([0, 0], acc)


def test_descriptor_loop_gets_a_producer_warp(device, backend):
    a, b, c = whole(40, 72), whole(64, 72), torch.full((64, 64), NAN, device=device)
    blocks = ((a.to(device), [64, 32]), (b.to(device), [64, 32]), (c, [64, 64]))
    kernel = descriptor_matmul[(1,)](*(TensorDescriptor.from_tensor(*each) for each in blocks), 72)
    padded = torch.nn.functional.pad(a, (0, 0, 8, 16))
    assert torch.equal(c.cpu(), padded.float() @ b.float().T)
    if backend == "sim:sm_90":
        assert used_tma(kernel)
        assert kernel.recipe["threads"] == 256
        for instruction in ("setmaxnreg.dec", "setmaxnreg.inc", "prefetch.tensormap"):
            assert instruction in kernel.asm["ptx"]


@despina.jit
def gathered_matmul(a, b, picks, c, count):
    side = tl.arange(0, 64)
    acc = tl.zeros((64, 64), tl.float32)
    for start in range(0, count, 32):
        k = start + tl.arange(0, 32)
        pick = tl.load(picks + k, k < count, other=0)
        left = tl.load(a + pick[None, :] * 64 + side[:, None], k[None, :] < count)
        acc = tl.dot(left, tl.load(b + pick[:, None] * 64 + side[None, :], k[:, None] < count), acc)
    tl.store(c + side[:, None] * 64 + side[None, :], acc)


@pytest.mark.parametrize("count", [0, 7, 32, 200])
@pytest.mark.parametrize("disabled", ["", "producer-copies"])
def test_gather_index_is_loaded_ahead_of_its_prefetched_tiles(
    device, backend, monkeypatch, disabled, count
):
    monkeypatch.setenv("DESPINA_DISABLE", disabled)
    a, b, picks = whole(256, 64), whole(256, 64), torch.randperm(256)[:count].clone()
    c = torch.full((64, 64), NAN, device=device)
    kernel = gathered_matmul[(1,)](
        a.to(device), b.to(device), picks.to(device), c, count, num_warps=8
    )
    assert torch.equal(c.cpu(), a[picks].float().T @ b[picks].float())
    assert "loaded one iteration ahead" in remarks(kernel)
    assert remarks(kernel).count("cp.async through") == 2
    if backend == "sim:sm_90":
        assert ("by a producer" in remarks(kernel)) == (not disabled)


@despina.jit
def chain_of_products(source, target, weights, steps):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    w = tl.load(weights + tile)
    for step in range(steps):
        x = tl.load(source + step * 4096 + tile)
        tl.store(target + (step + 1) * 4096 + tile, tl.dot(x, w).to(tl.float16))


@pytest.mark.parametrize("overlapping", [False, True])
def test_a_load_never_overtakes_the_store_that_it_reads(device, overlapping):
    weights = torch.eye(64).half()[torch.randperm(64)]
    expected = whole(6, 64, 64)
    source = expected.to(device, copy=True)
    target = source if overlapping else source.clone()
    read = expected if overlapping else expected.clone()
    for step in range(5):
        expected[step + 1] = read[step].float() @ weights.float()
    kernel = chain_of_products[(1,)](source, target, weights.to(device), 5)
    assert torch.equal(target.cpu(), expected)
    assert (kernel.general_launches > 0) == overlapping


@despina.jit
def split_k_matmul(a, b, c, counter, K, SPIN: tl.constexpr):
    side, k = tl.arange(0, 64), tl.program_id(0) * K + tl.arange(0, 32)
    acc = tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 32):
        offsets = (start + k)[:, None] * 64 + side[None, :]
        acc = tl.dot(tl.load(a + offsets).T, tl.load(b + offsets), acc)
    if SPIN:
        tl.atomic_add(counter, 1, sem="relaxed")
        while tl.atomic_add(counter, 0, sem="relaxed") < tl.num_programs(0):
            pass
    tl.atomic_add(c + side[:, None] * 64 + side[None, :], acc, sem="relaxed" if SPIN else None)


@pytest.mark.parametrize("spin", [False, True])
def test_programs_that_wait_for_each_other_are_not_made_persistent(device, backend, spin):
    a, b, c = whole(12 * 64, 64), whole(12 * 64, 64), torch.zeros(64, 64, device=device)
    counter = torch.zeros(1, dtype=torch.int32, device=device)
    kernel = split_k_matmul[(12,)](a.to(device), b.to(device), c, counter, 64, spin)
    assert torch.equal(c.cpu(), a.float().T @ b.float())
    if backend == "sim:sm_90":
        assert used_tma(kernel)
        assert (kernel.recipe["resident_programs"] == 0) == spin


@despina.jit
def shifted_window(a, b, c, shift, total, BY_PROGRAM: tl.constexpr):
    side = tl.arange(0, 64)
    if BY_PROGRAM:
        shift *= tl.program_id(0) + 1
    acc = tl.zeros((64, 64), tl.float32)
    for start in range(0, 128, 64):
        tile = (start + side)[:, None] * 64 + side[None, :]
        x = tl.load(a + tile, mask=(shift + start + side)[:, None] < total)
        acc = tl.dot(x, tl.load(b + tile), acc)
    tl.store(c + side[:, None] * 64 + side[None, :], acc)


@pytest.mark.parametrize("by_program", [False, True])
def test_mask_whose_origin_is_far_below_the_tensor(device, by_program):
    a, b, c = whole(2, 64, 64), whole(2, 64, 64), torch.full((64, 64), NAN, device=device)
    shifted_window[(1,)](a.to(device), b.to(device), c, 2**24, 2**24 + 100, by_program)
    a[1, 36:] = 0
    assert torch.equal(c.cpu(), (a.float() @ b.float()).sum(0))


@despina.jit
def unrolled_matmul(a, b, c):
    side, k = tl.arange(0, 128), tl.arange(0, 64)
    acc = tl.zeros((128, 128), tl.float32)
    for start in tl.static_range(0, 640, 64):
        left = tl.load(a + side[:, None] * 640 + start + k[None, :])
        acc = tl.dot(left, tl.load(b + (start + k)[:, None] * 128 + side[None, :]), acc)
    tl.store(c + side[:, None] * 128 + side[None, :], acc)


def test_unrolled_products_reuse_their_buffers(device):
    a, b, c = whole(128, 640), whole(640, 128), torch.full((128, 128), NAN, device=device)
    kernel = unrolled_matmul[(1,)](a.to(device), b.to(device), c, num_warps=8)
    assert torch.equal(c.cpu(), a.float() @ b.float())
    assert kernel.metadata.shared <= 65536


@on_hopper
def test_unknown_fast_path_is_refused(device, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "tmaa")
    with pytest.raises(ValueError, match="'tmaa', but the fast paths are wgmma"):
        check_matmul(device, 64, 64, 32)


@despina.jit
def two_products(q, k, v, out, length, CAUSAL: tl.constexpr):
    """Attention's data flow, with a clamp in place of the softmax."""
    head = tl.program_id(1) * length * 64
    top = tl.program_id(0) * 128
    dim = tl.arange(0, 64)[None, :]
    own = head + (top + tl.arange(0, 128))[:, None] * 64 + dim
    queries = tl.load(q + own)
    acc = tl.zeros((128, 64), tl.float32)
    for part in tl.static_range(2):
        first, last = (0, top) if part == 0 else (top, top + 128 if CAUSAL else length)
        if not CAUSAL:
            first, last = part * 64, length if part else 64
        for start in range(first, last, 64):
            tile = head + (start + tl.arange(0, 64))[:, None] * 64 + dim
            scores = tl.clamp(tl.dot(queries, tl.load(k + tile).T), -2.0, 2.0)
            acc = tl.dot(scores.to(tl.float16), tl.load(v + tile), -acc)
    tl.store(out + own, acc)


@pytest.mark.parametrize("stages", [2, 3])
@pytest.mark.parametrize("causal", [False, True])
def test_warpgroups_take_turns_across_loops_and_programs(device, backend, causal, stages):
    q, k, v = (whole(2, 384, 64) for _ in range(3))
    out = torch.full((2, 384, 64), NAN, device=device)
    inputs = (tensor.to(device) for tensor in (q, k, v))
    kernel = two_products[(3, 2)](*inputs, out, 384, causal, num_warps=8, num_stages=stages)

    expected = torch.zeros(2, 384, 64)
    for start in range(0, 384, 64):
        rows = slice(start // 128 * 128 if causal else 0, None)
        scores = (q[:, rows].float() @ k[:, start : start + 64].float().mT).clamp(-2, 2)
        expected[:, rows] = scores @ v[:, start : start + 64].float() - expected[:, rows]
    assert torch.equal(out.cpu(), expected)
    if backend == "sim:sm_90":
        assert used_tma(kernel)
        assert "take turns" in remarks(kernel)
        assert kernel.recipe["resident_programs"] > 0


@despina.jit
def multiply_and_clear(a, b, cleared, out, K):
    i, acc = tl.arange(0, 128)[:, None], tl.zeros((128, 64), tl.float32)
    j = tl.arange(0, 64)
    for k in range(0, K, 64):
        left = tl.load(a + i * K + k + j[None, :])
        acc = tl.dot(left, tl.load(b + (k + j[:, None]) * 64 + j[None, :]), acc)
    tl.store(cleared + i * K + K - 64 + j[None, :], 0.0)
    tl.store(out + i * 64 + j[None, :], acc)


@pytest.mark.backends("sim:sm_90", "sim:sm_100", "sim:sm_120", "cuda")
@pytest.mark.parametrize("disabled", ["", "producer"])
def test_a_kernel_may_overwrite_its_operand_after_the_loop(device, disabled, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", disabled)
    a, b = torch.randint(1, 3, (128, 256)).half(), torch.randint(1, 3, (256, 64)).half()
    left, out = a.to(device, copy=True), torch.zeros(128, 64, device=device)
    kernel = multiply_and_clear[(1,)](left, b.to(device), left, out, 256)
    assert torch.equal(out.cpu(), a.float() @ b.float()) and not left[:, 192:].any()
    assert kernel.general_launches == 0 and "cp.async.bulk.tensor" in kernel.asm["ptx"]


@despina.jit
def keep_and_clear(a, b, cleared, out, steps):
    i, acc = tl.arange(0, 128)[:, None], tl.zeros((128, 64), tl.float32)
    j = tl.arange(0, 64)
    left = tl.load(a + i * 64 + j[None, :])
    tl.store(cleared + i * 64 + j[None, :], 0.0)
    for step in range(steps):
        acc = tl.dot(left, tl.load(b + (step * 64 + j[:, None]) * 64 + j[None, :]), acc)
    tl.store(out + i * 64 + j[None, :], acc)


@pytest.mark.backends("sim:sm_90", "sim:sm_100", "sim:sm_120", "cuda")
def test_a_kernel_may_overwrite_an_operand_that_it_keeps(device):
    a, b = torch.randint(1, 3, (128, 64)).half(), torch.randint(1, 3, (3, 64, 64)).half()
    left, out = a.to(device, copy=True), torch.zeros(128, 64, device=device)
    keep_and_clear[(1,)](left, b.to(device), left, out, 3)
    assert torch.equal(out.cpu(), a.float() @ b.float().sum(0)) and not left.any()
