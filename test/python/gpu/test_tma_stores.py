"""A matmul's result stored by TMA, on both sides of each condition. Results are exact."""

import pytest
import torch

import despina
import despina.language as tl
from despina.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.backends("sim:sm_90", "cuda")
NAN = float("nan")


def whole(*shape):
    return torch.randint(-2, 3, shape).half()


def outcomes(kernel):
    assert not kernel.general_launches
    return [each.id for each in kernel.remarks if each.fast_path == "tma-stores"]


@despina.jit
def product(a, b, row, column, K):
    acc = tl.zeros((row.shape[0], column.shape[1]), tl.float32)
    for start in tl.range(0, K, 32, warp_specialize=True):
        k = start + tl.arange(0, 32)
        acc = tl.dot(tl.load(a + row * K + k[None, :]), tl.load(b + column * K + k[:, None]), acc)
    return acc


@despina.jit
def matmul(a, b, c, extra, M, N, K, row_stride, column_stride, THEN: tl.constexpr, W: tl.constexpr):
    row = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None]
    column = tl.program_id(1) * W + tl.arange(0, W)[None, :]
    acc = product(a, b, row, column, K)
    target, inside = c + row * row_stride + column * column_stride, (row < M) & (column < N)
    if THEN == "accumulate":
        acc += tl.load(extra + row * row_stride + column, inside)
    tl.store(target, acc, inside)
    if THEN == "read":
        tl.store(extra + tl.program_id(0), tl.load(c + tl.program_id(0) * 128 * row_stride))
    elif THEN == "overwrite":
        tl.store(c + row * row_stride, 7.0, row < M)
    elif THEN == "signal":
        tl.atomic_add(extra, 1.0, sem="release")
    elif THEN == "write elsewhere":
        tl.store(extra + row, 7.0)


def run(device, m, n, *, then="", width=64, dtype=torch.float16, pitch=272, warps=8, **options):
    """The result lies in a larger buffer, which must be left as it was."""
    a, b = whole(384, 64), whole(256, 64)
    buffer = torch.full((400, pitch), 3.0, dtype=dtype, device=device)
    c = buffer.T if options.pop("transposed", False) else buffer
    extra = c.view_as(c) if then == "accumulate" else torch.zeros(384, device=device)
    grid = despina.cdiv(m, 128), despina.cdiv(n, width)
    kernel = matmul[grid](
        a.to(device), b.to(device), c, extra, m, n, 64, *c.stride(), then, width, num_warps=warps
    )
    expected = torch.full(c.shape, 3.0)
    expected[:m, :n] = (a.float() @ b.float().T)[:m, :n] + 3 * (then == "accumulate")
    if then == "overwrite":
        expected[:m, 0] = 7
    assert torch.equal(c.cpu().float(), expected)
    if then == "read":
        assert torch.equal(extra[: grid[0]].cpu(), expected[:m:128, 0])
    return outcomes(kernel)


@pytest.mark.parametrize(
    ("width", "dtype", "warps"),
    [
        (64, torch.float16, 8),
        (128, torch.bfloat16, 8),
        (256, torch.float32, 8),
        (128, torch.float32, 4),
    ],
    ids=str,
)
def test_edges_are_clipped_and_stages_reused(device, width, dtype, warps):
    assert run(device, 299, 208, width=width, dtype=dtype, warps=warps) == ["tma-store"]


@pytest.mark.parametrize(
    ("then", "outcome"),
    [
        ("accumulate", "tma-store"),
        ("write elsewhere", "tma-store"),
        ("read", "accessed-later"),
        ("overwrite", "accessed-later"),
        ("signal", "synchronizes"),
    ],
)
def test_no_other_access_can_tell_that_it_lands_late(device, then, outcome):
    assert run(device, 384, 64, then=then) == [outcome]


def test_a_row_that_ends_within_16_bytes_is_stored_by_threads(device):
    assert run(device, 130, 61) == ["unaligned-row-end"]


def test_unaligned_rows_and_dense_columns_are_too(device):
    assert run(device, 128, 64, pitch=273) == ["unaligned-stride"]
    assert run(device, 128, 64, transposed=True) == ["stored-by-columns"]


def test_a_large_tile_that_is_only_rounded_gains_nothing(device):
    assert run(device, 128, 256, width=256) == []
    assert run(device, 128, 256, width=256, then="accumulate") == ["tma-store"]


def test_it_can_be_switched_off(device, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "tma-stores")
    assert run(device, 128, 64) == []


@despina.jit
def sliding(a, b, c, count, K):
    """Each tile overwrites most of the one before, in rows that another warp has stored."""
    column = tl.arange(0, 64)[None, :]
    for tile in range(count):
        row = tile * 128 + tl.arange(0, 128)[:, None]
        c.store([tile * 16, 0], product(a, b, row, column, K))


def test_the_stores_of_a_loop_land_in_order(device):
    a, b = whole(384, 64), whole(64, 64)
    c = torch.full((160, 64), NAN, device=device)
    descriptor = TensorDescriptor.from_tensor(c, [128, 64])
    kernel = sliding[(1,)](a.to(device), b.to(device), descriptor, 3, 64, num_warps=8)
    whole_product = a.float() @ b.float().T
    rows = [*range(16), *range(128, 144), *range(256, 384)]
    assert torch.equal(c.cpu(), whole_product[rows])
    assert outcomes(kernel) == ["tma-store"]


@despina.jit
def biased(a, b, bias, c, marks, N, K):
    row = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None]
    column = tl.program_id(1) * 64 + tl.arange(0, 64)
    acc = product(a, b, row, column[None, :], K)
    tl.store(c + row * N + column, acc + tl.load(bias + column % N), column[None, :] < N)
    if marks is not None:
        tl.store(marks, 1.0)


@pytest.mark.parametrize("form", ["alone", "second output", "off"])
def test_the_producer_brings_a_bias(device, monkeypatch, form):
    monkeypatch.setenv("DESPINA_DISABLE", "epilogue-vectors" * (form == "off"))
    a, b, bias = (whole(*shape).to(device) for shape in ((384, 64), (256, 64), (208,)))
    c = torch.full((384, 208), NAN, device=device)
    marks = torch.zeros(1, device=device) if form == "second output" else None
    kernel = biased[3, 4](a, b, bias, c, marks, 208, 64, num_warps=8)
    assert torch.equal(c, a.float() @ b[:208].float().T + bias)
    assert outcomes(kernel) == ["tma-store"]
    assert ("ld.global" not in kernel.asm["ptx"]) == (form == "alone")


@despina.jit
def added(a, b, c, other, M, K, SEM: tl.constexpr, FORM: tl.constexpr):
    """Every program adds the same product, once or twice."""
    row, column = tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
    for _ in range(2 if FORM == "loop" else 1):
        acc = product(a, b, row, column, K).to(c.dtype.element_ty)
        if FORM == "after a store":
            tl.store(other, 1.0)
        old = tl.atomic_add(c + row * 64 + column, acc, row < M, sem=SEM)
        if FORM == "result used":
            tl.store(other + row * 64 + column + tl.program_id(0) * 8192, old)


@pytest.mark.parametrize(
    ("sem", "form", "dtype", "outcome"),
    [
        ("relaxed", "", torch.float16, ["bulk-reduction"]),
        ("relaxed", "loop", torch.float32, ["bulk-reduction"]),
        ("relaxed", "after a store", torch.float32, ["bulk-reduction"]),
        ("relaxed", "result used", torch.float32, []),
        ("acq_rel", "", torch.float32, ["bulk-reduction"]),
        ("acq_rel", "loop", torch.float32, ["synchronizes"]),
        ("acq_rel", "after a store", torch.float32, ["synchronizes"]),
    ],
    ids=str,
)
def test_an_atomic_addition_that_orders_nothing(device, sem, form, dtype, outcome):
    a, b = whole(128, 64).to(device), whole(64, 64).to(device)
    c, other = torch.ones(128, 64, dtype=dtype, device=device), torch.zeros(3, 8192, device=device)
    kernel = added[(3,)](a, b, c, other, 99, 64, sem, form, num_warps=8)
    expected = 1 + (6 if form == "loop" else 3) * (a.float() @ b.float().T)
    expected[99:] = 1
    assert torch.equal(c.float(), expected) and not kernel.general_launches
    assert [each.id for each in kernel.remarks if each.fast_path == "bulk-reductions"] == outcome
