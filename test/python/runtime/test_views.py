"""Overlap is judged on what a kernel reaches, and not on the elements of the views it is given."""

import mmap
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import despina
import despina.language as tl
from despina._device.tensors import storage_range
from despina.tools.tensor_descriptor import TensorDescriptor
from exporting import Launcher, Refused

compiled_back_ends = pytest.mark.backends("native", "sim:sm_90", "cuda")


@despina.jit
def slide(source, target, pitch, ROWS: tl.constexpr):
    tile = tl.arange(0, ROWS)[:, None] * pitch + tl.arange(0, 64)[None, :]
    tl.store(target + tile, tl.load(source + tile))


@compiled_back_ends
@pytest.mark.parametrize("pitch", [64, -64])
def test_a_kernel_may_go_on_from_its_views_in_either_direction(device, pitch):
    x = torch.randn(9, 64)
    expected = torch.cat([x[:1], x[:-1]] if pitch > 0 else [x[1:], x[-1:]])
    x = x.to(device)
    compiled = slide[(1,)](*((x[0], x[1]) if pitch > 0 else (x[-1], x[-2])), pitch, 8)
    assert compiled.general_launches > 0
    assert torch.equal(x.cpu(), expected)


def arrays():
    """Ways in which NumPy hides that a row belongs to a larger whole."""
    whole = np.zeros((9, 64), np.float32)
    yield whole, list(whole)
    yield whole, [np.lib.stride_tricks.as_strided(row, (64,), (4,)) for row in whole]
    yield whole, [np.asarray(memoryview(row)) for row in whole]
    tensor = torch.zeros(9, 64)
    yield tensor.numpy(), [row.numpy() for row in tensor]
    for memory in mmap.mmap(-1, whole.nbytes), bytearray(whole.nbytes):
        rows = [np.frombuffer(memory, np.float32, 64, 256 * row) for row in range(9)]
        yield np.frombuffer(memory, np.float32).reshape(9, 64), rows


@pytest.mark.backends("native")
@pytest.mark.parametrize(("whole", "rows"), list(arrays()))
def test_an_arrays_storage_is_all_that_it_is_a_view_of(backend, whole, rows):
    assert storage_range(rows[1]) == (whole.ctypes.data, whole.ctypes.data + whole.nbytes)
    whole[:] = np.arange(9)[:, None]
    slide[(1,)](rows[0], rows[1], 64, 8)
    assert whole[:, -1].tolist() == [0, *range(8)]


@compiled_back_ends
@pytest.mark.parametrize("whole_target", [False, True])
def test_a_kernel_may_go_on_from_a_borrowed_storage(device, backend, whole_target):
    """Only a GPU lets a kernel write past a storage, and the simulator checks reads too."""
    if device == "cpu" and not whole_target:
        pytest.skip("the store is refused")
    x = torch.arange(9.0, device=device)[:, None].repeat(1, 64)
    source, target = torch.from_dlpack(x[0]), torch.from_dlpack(x[1:] if whole_target else x[1])
    assert despina.jit(slide.fn)[(1,)](source, target, 64, 8).general_launches == 1
    assert x[:, -1].tolist() == [0, *range(8)]


@pytest.mark.backends("native")
@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_two_mappings_of_a_file_may_overlap(backend, tmp_path, wrap):
    first, second = (np.memmap(tmp_path / "x", "f", mode, shape=(9, 64)) for mode in ("w+", "r+"))
    first[:] = np.arange(9)[:, None]
    slide[(1,)](wrap(first[:8]), wrap(second[1:]), 64, 8)
    assert first[:, -1].tolist() == [0, *range(8)]


@pytest.mark.parametrize("is_mapped", [False, True])
def test_two_mappings_on_a_card_may_overlap(card, is_mapped):
    class CardTensor(torch.Tensor):
        device = torch.device("cuda", 0)

    memory = np.zeros((2, 8, 64), "f")
    if is_mapped:
        card.controls.mapped_begin, card.controls.mapped_end = storage_range(memory)
    source, target = (torch.from_numpy(half).as_subclass(CardTensor) for half in memory)
    boxes = [TensorDescriptor(x, [8, 64], [64, 1], [16, 16]) for x in (source, target)]
    compiled = despina.jit(copy_boxes.fn)[(1,)](*boxes, 3)
    assert compiled.recipe["disjoint"]
    assert compiled.general_launches == is_mapped


@pytest.mark.backends("native")
def test_a_mapping_may_take_the_place_of_a_private_storage(backend, tmp_path):
    """What is known of a storage goes with it."""
    kernel, shape = despina.jit(slide.fn), (2**18, 64)
    for _ in range(3):
        tensors = [torch.from_numpy(np.ones(shape, "f")) for _ in range(2)]
        kernel[(1,)](*tensors, 64, 8)
        del tensors
        first, second = (np.memmap(tmp_path / "x", "f", mode, shape=shape) for mode in ("w+", "r+"))
        first[:9] = np.arange(9)[:, None]
        kernel[(1,)](torch.from_numpy(first), torch.from_numpy(second)[1:], 64, 8)
        assert first[:9, -1].tolist() == [0, *range(8)]
        del first, second


@pytest.mark.backends("native")
@pytest.mark.parametrize("rows", [8, 2**18])
def test_borrowed_storages_that_are_apart_keep_the_fast_code(backend, rows):
    source, target = (torch.from_numpy(np.full((rows, 64), n, "f")) for n in (1, 2))
    assert despina.jit(slide.fn)[(1,)](source, target, 64, 8).general_launches == 0
    assert target[:8].eq(1).all()


@despina.jit
def add_blocks(a, b, out, n):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)


@despina.jit
def product(a, b, out, M, N, K):
    rows, columns = (tl.program_id(axis) * 64 + tl.arange(0, 64) for axis in (0, 1))
    k = tl.arange(0, 32)
    left = a + (rows % M)[:, None] * K + k[None, :]
    right = b + k[:, None] * N + (columns % N)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for step in range(tl.cdiv(K, 32)):
        inside = k < K - step * 32
        total += tl.dot(tl.load(left, inside[None, :], 0), tl.load(right, inside[:, None], 0))
        left += 32
        right += 32 * N
    mask = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(out + rows[:, None] * N + columns[None, :], total.to(tl.float16), mask)


@compiled_back_ends
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (2, 0, 1)])
def test_views_that_the_kernel_keeps_apart_keep_the_fast_code(device, order):
    whole = torch.randint(-2, 3, (3, 80, 80)).half().to(device)
    a, b, out = (whole[index] for index in order)
    for launch, expected in (
        (lambda: add_blocks[(25,)](a, b, out, 6400 - 16), (a + b).view(-1)[:-16]),
        (lambda: product[(2, 2)](a, b, out, 80, 80, 80), (a.float() @ b.float()).half().view(-1)),
    ):
        before = launch().general_launches
        assert launch().general_launches == before
        assert torch.equal(out.view(-1)[: len(expected)], expected)


@despina.jit
def gather_rows(source, target, rows):
    tile = tl.arange(0, 4)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(target + tile, tl.load(source + tl.load(rows) * 64 + tile))


def wrapped(tensor, shows_it):
    """As libraries wrap tensors: it has no shape, and may hold the tensor in an attribute's."""
    facts = {name: getattr(tensor, name) for name in ("data_ptr", "dtype", "device")}
    return SimpleNamespace(**facts, storage=SimpleNamespace(data=tensor if shows_it else None))


@pytest.mark.backends("native")
@pytest.mark.parametrize("kinds", [("hidden", "plain"), ("plain", "hidden"), ("shown", "shown")])
def test_wrapped_tensors_overlap_only_within_one_storage(backend, kinds):
    def launch(*tensors):
        pairs = zip(tensors, kinds, strict=True)
        given = [x if kind == "plain" else wrapped(x, kind == "shown") for x, kind in pairs]
        return kernel[(1,)](*given, torch.zeros(1, dtype=torch.int64)).general_launches

    kernel, x = despina.jit(gather_rows.fn), torch.arange(5.0)[:, None].repeat(1, 64)
    assert launch(x, torch.zeros(4, 64)) == 0
    assert launch(x[0], x[1]) == 1
    assert x[:, 0].tolist() == [0, 0, 1, 2, 3]


@despina.jit
def touch(x, table, n, FORM: tl.constexpr):
    pid, i = tl.program_id(0), tl.arange(0, 32)
    flat = pid * 32 + i
    if FORM == "mask":
        tl.store(x + pid * 32 + i, 1, flat < n)
    elif FORM == "mask on both sides":
        tl.store(x + flat - 5, 1, (flat - 5 >= 0) & (n > flat - 5))
    elif FORM == "mask of what is left":
        tl.store(x + flat, 1, i < tl.minimum(n - pid * 32, 32))
    elif FORM == "mask on one axis":
        tl.store(x + i[:, None] * 2 + i[None, :], 1, i[:, None] < n // 10)
    elif FORM == "backwards":
        tl.store(x - flat.to(tl.int64), 1, ~(flat >= n))
    elif FORM == "rows and columns":
        tl.store(x + flat // 10 * 16 + flat % 10, 1, flat < n)
    elif FORM == "clamp":
        tl.store(x + tl.where(flat < n, flat, 0), 1)
        tl.store(x + tl.minimum(flat, n - 1), 1)
    elif FORM == "early return":
        if pid >= n // 40:
            return
        tl.store(x + flat, 1)
    elif FORM == "grid stride":
        for block in range(pid, n // 10, tl.num_programs(0)):
            tl.store(x + block * 32 + i, 1)
    elif FORM == "triangle":
        for start in range((pid + 1) * 32, n // 10 * 32, 32):
            tl.store(x + start + i, 1)
    elif FORM == "diagonal":
        for start in range(pid * 64 // 32 * 32, pid * 64 + 64, 32):
            tl.store(x + start + i, 1)
    elif FORM == "mask that moves":
        tl.store(x + i, 1, i < pid * 5)
    elif FORM == "after a loop":
        for _ in range(n // 10):
            x += 3
        tl.store(x + i, 1)
    elif FORM == "block pointer":
        block = tl.make_block_ptr(x, (n,), (1,), (pid * 32,), (32,), (0,))
        tl.store(block, tl.full((32,), 1, tl.int8), boundary_check=(0,))
    elif FORM == "checked index":
        index = tl.load(table + flat)
        tl.store(x + index, 1, (index >= 0) & (index < n))
    elif FORM == "index":
        tl.store(x + tl.load(table + flat).to(tl.int64) * n, 1, flat < 0)
    elif FORM == "overflow":
        tl.store(x + flat * n * 2**20, 1, flat * n * 2**20 == 0)


@pytest.mark.backends("reference")
@pytest.mark.parametrize(
    "form",
    [
        *("mask", "mask on both sides", "mask of what is left", "mask on one axis", "backwards"),
        *("rows and columns", "clamp", "early return", "grid stride", "triangle"),
        *("block pointer", "diagonal", "mask that moves", "after a loop", "checked index"),
    ],
)
def test_the_reach_is_exactly_what_is_written(backend, form):
    whole, table = torch.zeros(1024, dtype=torch.int8), torch.arange(128, dtype=torch.int32) - 9
    args = whole[500:], table, 100, form
    reach = touch[(4,)](*args)._reach((4,), args)[0]
    written = whole.nonzero() + whole.data_ptr()
    assert reach.written == reach.bound == (written.min(), written.max() + 1)
    assert reach.read[0] == reach.read[1]


@pytest.mark.backends("reference")
@pytest.mark.parametrize("form", ["index", "overflow"])
def test_what_has_no_bound_reaches_the_whole_storage(backend, form):
    whole = torch.zeros(1024, dtype=torch.int8)
    args = whole[500:], torch.zeros(128, dtype=torch.int64), 100, form
    reach = touch[(4,)](*args)._reach((4,), args)[0]
    assert (reach.written, reach.bound) == (storage_range(whole), None)


@despina.jit
def copy_boxes(source, target, steps):
    for step in range(steps):
        target.store([step * 16, 0], source.load([step * 16, 0]) + 1)


@compiled_back_ends
@pytest.mark.parametrize("distance", [16, 40])
def test_descriptors_reach_their_extents(device, distance):
    expected = torch.zeros(96, 16)
    x = expected.to(device, copy=True)
    for start in (0, 16, 32):
        rows = slice(start, min(start + 16, 40))
        expected[distance:][rows] = expected[rows] + 1
    boxes = [TensorDescriptor(x[row], [40, 16], [16, 1], [16, 16]) for row in (0, distance)]
    compiled = despina.jit(copy_boxes.fn)[(1,)](*boxes, 3)
    assert torch.equal(x.cpu(), expected)
    assert compiled.general_launches == (distance == 16 and bool(compiled.recipe["disjoint"]))


def test_an_export_judges_views_within_their_wholes(tmp_path):
    variant = {"source": "*fp32", "target": "*fp32", "pitch": "i32", "ROWS": 4}
    whole = torch.arange(9.0)[:, None].repeat(1, 64)

    def exported(**options):
        folder = tmp_path / str(len(options))
        return Launcher(despina.export(slide, folder, variant, grid=1, target="cpu", **options))

    fast_only = exported(general=False)
    with pytest.raises(Refused, match="'source' and 'target' may overlap"):
        fast_only(whole[0], whole[3], 64, wholes=[whole])
    fast_only(whole[0], whole[4], 64, wholes=[whole])
    exported()(whole[0], whole[1], 64, wholes=[whole])
    assert whole[:, -1].tolist() == [0, 0, 1, 2, 3, 1, 2, 3, 8]
    with pytest.raises(RuntimeError, match=r"test_views.py:\d+: out-of-bounds store.*'target'"):
        fast_only(whole[:4], whole[8], 64)


def borrowed(launcher, *tensors):
    wholes = [launcher.convert(each) for each in tensors]
    for whole in wholes:
        whole.dtype = 0
    return wholes


def test_an_export_judges_borrowed_wholes(tmp_path):
    variant = {"source": "*fp32", "target": "*fp32", "pitch": "i32", "ROWS": 8}
    launcher = Launcher(
        despina.export(slide, tmp_path, variant, grid=1, target="cpu", general=False)
    )
    x, y = torch.ones(2, 9, 64)
    launcher(x, y, 64, wholes=borrowed(launcher, x, y))
    files = [np.memmap(tmp_path / "x", "f", mode, shape=(9, 64)) for mode in ("w+", "r+")]
    for source, target in [(x[0], x[1:]), map(torch.from_numpy, files)]:
        with pytest.raises(Refused, match="'source' and 'target' may overlap"):
            launcher(source, target, 64, wholes=borrowed(launcher, source, target))


def test_an_export_judges_mappings_on_a_card(card, tmp_path):
    x, y = whole = torch.zeros(2, 48, 64)
    boxes = [TensorDescriptor.from_tensor(each, [16, 16]) for each in (x, y)]
    variant = {"source": boxes[0], "target": boxes[1], "steps": 3}
    exported = despina.export(copy_boxes, tmp_path, variant, grid=1, target="sm_90", general=False)
    launcher = Launcher(exported, card)
    launcher(*boxes, 3, wholes=borrowed(launcher, x, y))
    card.controls.mapped_begin, card.controls.mapped_end = storage_range(whole)
    with pytest.raises(Refused, match="may overlap"):
        launcher(*boxes, 3, wholes=borrowed(launcher, x, y))


@pytest.mark.slow
@pytest.mark.backends("native", "cuda")
def test_an_exported_operator_judges_views_within_their_storage(device, tmp_path):
    variant = {"source": "*fp32", "target": "*fp32", "pitch": "i32", "ROWS": 4}
    options = {"grid": 1, "name": f"slide_{device}", "target": "cpu" if device == "cpu" else None}
    operator = despina.export(slide, tmp_path, variant, **options).load()
    whole = torch.arange(5.0, device=device)[:, None].repeat(1, 64)
    operator(whole[0], whole[1], 64)
    operator(whole[4], whole[3], -64)
    assert whole[:, -1].tolist() == [0, 1, 2, 3, 3]
    operator(torch.from_dlpack(whole[0]), torch.from_dlpack(whole[1:]), 64)
    assert whole[:, -1].tolist() == [0, 0, 1, 2, 3]
