"""Slices and indices of tiles, against NumPy's."""

import random
import textwrap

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


def run_on(device, statements, x, y, *scalars, num_warps=4):
    """What the tile `x` is after the statements, which may also read `y`, `i` and `j`."""
    body = [
        f"at = tl.arange(0, {x.numel()}).reshape({tuple(x.shape)})",
        f"y = tl.load(ys + tl.arange(0, {y.numel()}).reshape({tuple(y.shape)}))",
        "x = tl.load(xs + at)",
        textwrap.dedent(statements),
        "tl.store(xs + at, x)",
    ]
    kernel = kernel_of(", ".join(["xs", "ys", *"ij"[: len(scalars)]]), "\n".join(body))
    out = x.to(device, copy=True)
    kernel[(1,)](out, y.to(device), *scalars, num_warps=num_warps)
    return out.cpu()


def check_against_numpy(device, statements, x, y, *scalars, num_warps=4):
    scope = {"x": x.numpy().copy(), "y": y.numpy(), **dict(zip("ij", scalars, strict=False))}
    exec(textwrap.dedent(statements), scope)
    got = run_on(device, statements, x, y, *scalars, num_warps=num_warps)
    assert torch.equal(got, torch.from_numpy(scope["x"])), statements


@pytest.mark.parametrize("seed", seeds(16, 200))
def test_assignment_to_any_index(device, seed):
    rng = random.Random(seed)
    x = whole(*SHAPES[seed % len(SHAPES)], dtype=rng.choice([torch.int16, torch.float32]))
    index = random_index(rng, x.shape)
    shape = eval(f"x[{index}]", {"x": x.numpy()}).shape
    shape = [extent if rng.random() < 0.8 else 1 for extent in shape][rng.random() < 0.2 :]
    y = torch.randint(10, 99, shape, dtype=torch.int8)
    statement = f"x[{index}] {rng.choice(['=', '=', '+='])} y"
    check_against_numpy(device, statement, x, y, num_warps=rng.choice([1, 4]))


@pytest.mark.parametrize(
    "statements",
    [
        "x[0] = x[1] * x[2, i : i + 8][3]",
        "x[:, :8] = x[:, (j + 1) * 4 : (j + 3) * 4]",
        "x[1:3, :4] = x[j : j + 2, i // 2 : i // 2 + 12 : 3]",
        "x[j, i : i + 8] = y",
        "x[-j, i : 15 + i : 2] -= y",
        "x[:, i] = 0.1",
        "x[1][i : i + 8][::-1] = y",
        "x[0, 0], x[j, 1:9] = 7, y",
        "for k in range(j + 1):\n  x[k, k * 8 : k * 8 + 8] = y + k",
        "if j > 1:\n  x[:2] = x[3:]\nelse:\n  x[j] = 1",
    ],
)
def test_starts_known_at_run_time(device, statements):
    check_against_numpy(device, statements, whole(5, 24, dtype=torch.float64), whole(8), 9, 2)


def test_assignment_changes_only_its_own_variable(device):
    x = whole(8)
    got = run_on(device, "copy = x\ncopy[:4] = y\nx = x - copy", x, torch.zeros(4))
    assert got.tolist() == [*x[:4].tolist(), 0, 0, 0, 0]


@pytest.mark.parametrize(
    "statements",
    [
        "x[0] = 1e10 + 1\nx[1] = -2.5",
        "x[0], (_, x[1]) = 1e10 + 1, (3, -2.5)",
        "x[0]: tl.tensor = 1e10 + 1\nx[1] = -2.5",
    ],
)
def test_a_float_literal_keeps_its_digits_in_a_tile_of_integers(device, statements):
    x = torch.zeros(2, dtype=torch.int64)
    got = run_on(device, statements, x, x)
    assert got.tolist() == [10**10 + 1, -2]


def test_an_index_with_an_effect_is_evaluated_once(device):
    counter = torch.zeros(1, dtype=torch.int32)
    statements = "x[tl.atomic_add(ys, 1)] += 5\nx[tl.atomic_add(ys, 1)] += 7"
    assert run_on(device, statements, torch.zeros(4), counter).tolist() == [5, 7, 0, 0]


def test_assignment_among_pointers(device):
    statements = "from_ = xs + at\nfrom_[i : i + 2] = ys + at[:2]\nx = tl.load(from_)"
    assert run_on(device, statements, torch.zeros(4), torch.ones(2), 2).tolist() == [0, 0, 1, 1]


@pytest.mark.backends("reference", "native", "sim:sm_90")
@pytest.mark.parametrize("start", [5, -1, 2**32])
@pytest.mark.parametrize("statement", ["x[:4] = x[i : i + 4]", "x[i : i + 4] = 0", "x[9 * i] = 0"])
def test_a_start_out_of_range_is_an_error(device, statement, start):
    with pytest.raises(Exception, match=r"is out of range for axis 0 of float32\[8\]"):
        run_on(device, statement, whole(8), whole(1), start)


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
