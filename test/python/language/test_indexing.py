"""Slices and indices of tiles, against NumPy's."""

import random

import pytest
import torch

import despina
from kernels import expect, kernel_of, whole
from test_extents import seeds

SHAPES = [(256,), (1000,), (8, 128), (64, 32), (5, 96), (33, 7), (2, 16, 32), (3, 5, 12)]


def random_entry(rng, extent):
    """The text of one axis's index. Half of the slices are aligned, as most real ones are."""
    kind = rng.random()
    if kind < 0.2:
        return str(rng.randrange(-extent, extent))
    if kind < 0.4:
        return ":"
    if kind < 0.7:
        half = max(extent // 2, 1)
        return rng.choice([f":{half}", f"-{half}:", "::2", f"{extent // 4}:", "-1::-1"])
    while True:
        bounds = [rng.choice([None, rng.randint(-extent - 1, extent + 1)]) for _ in range(2)]
        bounds.append(rng.choice([None, 2, 3, 4, -1, -2, -5]))
        if range(extent)[slice(*bounds)]:
            return ":".join("" if bound is None else str(bound) for bound in bounds)


def random_index(rng, shape):
    entries = [random_entry(rng, extent) for extent in shape]
    if rng.random() < 0.3:
        start = rng.randint(0, len(entries))
        entries[start : rng.randint(start, len(entries))] = ["..."]
    if rng.random() < 0.3:
        entries.insert(rng.randint(0, len(entries)), "None")
    return ", ".join(entries)


@pytest.mark.parametrize("seed", seeds(12, 200))
def test_static_indices(device, seed):
    rng = random.Random(seed)
    shape = SHAPES[seed % len(SHAPES)]
    x = whole(*shape, top=99, dtype=rng.choice([torch.int8, torch.float16, torch.float32]))
    numbers = torch.arange(x.numel()).reshape(shape)
    scope = {"x": x.numpy(), "numbers": numbers.numpy()}
    cases = {}
    for index in (random_index(rng, shape) for _ in range(rng.choice([1, 4]))):
        loaded = rng.choice([f"x[{index}]", f"(-x)[{index}]"])
        cases[loaded] = torch.tensor(eval(loaded, scope).copy())
        computed = f"(positions({shape}, {x.numel()}) * 3)[{index}]"
        cases[computed] = torch.tensor(eval(f"numbers[{index}]", scope) * 3)
    warps = rng.choice([1, 4, 8])
    expect(device, ", ".join(cases) + ",", tuple(cases.values()), num_warps=warps, x=x)


def test_a_slice_of_a_block_keeps_its_bounds(device):
    body = """
        block = tl.make_tensor_descriptor(x, (6, 12), (16, 1), (8, 16)).load([0, 0])
        tl.store(out + tl.arange(0, 70).reshape(7, 10), block[1:, 3:13])
    """
    x, out = whole(6, 16), torch.ones(7, 10, device=device)
    kernel_of("x, out", body)[(1,)](x.to(device), out)
    assert torch.equal(out.cpu(), torch.nn.functional.pad(x[1:, 3:12], (0, 1, 0, 2)))


def test_slices_of_pointers_and_masks(device):
    body = """
        at = tl.arange(0, 64)
        pointers = x + tl.load(order + at)
        tl.store((out + at)[:16], tl.load(pointers[::-4], (tl.load(order + at) > 9)[::-4], -1))
    """
    x, order, out = whole(64), torch.randperm(64), torch.zeros(16, device=device)
    kernel_of("x, order, out", body)[(1,)](x.to(device), order.to(device), out)
    assert torch.equal(out.cpu(), torch.where(order > 9, x[order], -1).flip(0)[::4])


@pytest.mark.parametrize("row, column", [(0, 23), (-5, -1), (4, -24)])
def test_indices_known_at_run_time(device, row, column):
    x = whole(5, 24, top=99)
    cases = {
        "x[i]": x[row],
        "x[1:, j, None]": x[1:, column, None],
        "x[i, j]": x[row, column],
        "x[(i + 5).to(tl.uint8) % 5, ::2]": x[row, ::2],
    }
    indices = {"i": torch.tensor(row, dtype=torch.int32), "j": torch.tensor(column)}
    expect(device, ", ".join(cases), tuple(cases.values()), x=x, **indices)


PICK = "tl.store(out, tl.load(x + tl.arange(0, 5))[i])"


@pytest.mark.backends("reference", "native", "sim:sm_90")
@pytest.mark.parametrize("index", [5, -6, 2**32, 2**63 - 1, 2**64 - 1])
def test_an_index_out_of_range_is_an_error(device, index):
    with pytest.raises(Exception, match=r"index is out of range for axis 0 of float32\[5\]"):
        kernel_of("x, out, i", PICK)[(1,)](torch.arange(5.0), torch.zeros(1), index)


@pytest.mark.parametrize("index", [8, -1, 2**32 + 1])
@pytest.mark.parametrize("debug", [False, True])
def test_a_gather_out_of_range_gives_no_other_element(device, backend, index, debug):
    if debug and backend == "cuda":
        pytest.skip("a failed assertion ends a GPU's context")
    body = "i = tl.arange(0, 8)\ntl.store(x + i, tl.load(x + i).gather(tl.where(i < 7, i, k), 0))"
    kernel, x = kernel_of("x, k: tl.int64", body), torch.ones(8, device=device)
    if debug:
        with pytest.raises(Exception, match=r"index is out of range for axis 0 of float32\[8\]"):
            kernel[(1,)](x, index, debug=debug)
    else:
        kernel[(1,)](x, index)
        assert x.tolist() == [1] * 7 + [0]


@pytest.mark.parametrize("index", ["k", "-1 - k", "n % 8", "n & 7", "tl.program_id(0) % 8"])
def test_an_index_that_is_sure_to_be_in_range_is_not_checked(index):
    body = f"for k in range(min(n, 8)):\n  tl.store(x + k, tl.load(x + tl.arange(0, 8))[{index}])"
    source = despina.compiler.ASTSource(kernel_of("x, n", body), {"x": "*fp32", "n": "i32"})
    assert "assertfail" not in despina.compile(source, "sm_90").asm["ptx"]


def test_interpreter_mode_checks_an_index(monkeypatch):
    monkeypatch.setenv("DESPINA_INTERPRET", "1")
    with pytest.raises(Exception, match=r"index is out of range for axis 0 of float32\[5\]"):
        kernel_of("x, out, i", PICK)[(1,)](torch.arange(5.0), torch.zeros(1), -6)
