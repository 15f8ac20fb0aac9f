"""TMA loads a tile at the edge of a tensor as far as anything sees it, and no less."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_90", "sim:sm_100", "sim:sm_120", "cuda")


@despina.jit(do_not_specialize=["M"])
def matmul(a, b, out, M, N, b_row, b_column, BK: tl.constexpr, FORM: tl.constexpr):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    j, k = tl.arange(0, 256)[None, :], tl.arange(0, BK)
    acc = tl.zeros((64, 256), tl.float32)
    for start in range(0, 256, BK):
        if FORM == "descriptor":
            rows = tl.make_tensor_descriptor(a, [M, 256], [256, 1], [64, BK])
            left = rows.load([tl.program_id(0) * 64, start])
        elif FORM == "wrapped":
            left = tl.load(a + start + i % M * 256 + k[None, :])
        else:
            left = tl.load(a + start + i * 256 + k[None, :], i < M)
        right = tl.load(b + (start + k[:, None]) * b_row + j * b_column, j < N)
        if FORM == "gathered":
            left = tl.load(a + start + (i * i % M) * 256 + k[None, :])
        acc = tl.dot(left, right, acc)
    if FORM == "summed":
        acc += tl.sum(acc, 0)[None, :] + tl.sum(acc, 1)[:, None]
    tl.store(out + i * 256 + j, acc, (i < M) & (j < N) if FORM != "stored whole" else None)


def run(device, m, n, form="masked", transposed=False, block=64):
    """The last program has no rows at all."""
    a, b = torch.randint(-2, 3, (m, 256)).half(), torch.randint(-2, 3, (256, n)).half()
    b = b.T.contiguous().T if transposed else b
    programs = despina.cdiv(m, 64) + (form != "wrapped")
    out, expected = torch.zeros(programs * 64, 256, device=device), torch.zeros(programs * 64, 256)
    kernel = matmul[(programs,)](a.to(device), b.to(device), out, m, n, *b.stride(), block, form)
    rows = torch.arange(m) ** 2 % m if form == "gathered" else slice(None)
    product = a[rows].float() @ b.float()
    sums = product.sum(0) + product.sum(1, keepdim=True) if form == "summed" else 0
    expected[:m, :n] = product + sums
    assert torch.equal(out.cpu(), expected)
    assert kernel.general_launches == 0
    return [each.id for each in kernel.remarks].count("edge-left-out")


@pytest.mark.parametrize(
    ("form", "transposed", "block"),
    [("masked", False, 64), ("wrapped", True, 32), ("descriptor", True, 64)],
)
def test_edges_on_both_sides_of_a_piece(device, form, transposed, block):
    for m, n in [(1, 16), (8, 64), (9, 80), (56, 192), (57, 208), (64, 224), (94, 240)]:
        assert run(device, m, n, form, transposed, block) == 2


@pytest.mark.backends("sim:sm_90", "cuda")
def test_a_piece_of_several_slabs(device):
    assert run(device, 30, 80, transposed=True, block=128) == 2


@pytest.mark.parametrize("form", ["summed", "stored whole"])
def test_zeros_that_are_seen_are_loaded(device, form):
    assert run(device, 10, 16, form) == 0


@pytest.mark.backends("sim:sm_90", "cuda")
def test_a_producer_that_copies_loads_whole_tiles(device):
    assert run(device, 10, 80, "gathered") == 0


def test_the_consumers_own_loads_do_the_same(device, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "producer")
    assert run(device, 10, 80) == 2


def test_it_can_be_switched_off(device, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "masked-edges")
    assert run(device, 10, 16) == 0


@despina.jit
def common_divisor(x, y):
    """This never ends if one side is zero."""
    while x != y:
        x, y = tl.where(x > y, x - y, x), tl.where(x > y, y, y - x)
    return x


@despina.jit
def divisors(a, b, out, M, K, WRAPS: tl.constexpr, SCANS: tl.constexpr):
    i, j = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    acc = tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 64):
        left = (
            tl.load(a + i % M * K + start + j) if WRAPS else tl.load(a + i * K + start + j, i < M)
        )
        acc = tl.dot(left, tl.load(b + (start + i) * 64 + j), acc)
    x = acc.to(tl.int32) + (0 if WRAPS else 6)
    if SCANS:
        tl.store(out + i * 64 + j, tl.associative_scan(x, 1, common_divisor), i < M)
    else:
        tl.store(out + i * 64 + j, tl.reduce(x, 1, common_divisor, keep_dims=True), i < M)


@pytest.mark.parametrize("scans", [False, True])
@pytest.mark.parametrize("wraps", [False, True])
def test_a_combiner_that_loops_sees_only_the_programs_rows(device, wraps, scans):
    a, b = torch.ones(10, 128, device=device).half(), torch.ones(128, 64, device=device).half()
    out = torch.zeros(10, 64, dtype=torch.int32, device=device)
    kernel = divisors[(1,)](a, b, out, 10, 128, wraps, scans)
    assert (out == (128 if wraps else 134)).all()
    assert "edge-left-out" not in [each.id for each in kernel.remarks]
