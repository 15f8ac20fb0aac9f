"""Programs that are renumbered to run the longest first must each still run once."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_80", "cuda")


@despina.jit
def triangle(ones, out, order, AXIS: tl.constexpr, TRIPS: tl.constexpr, WAITS: tl.constexpr):
    along = tl.program_id(AXIS)
    if TRIPS == "growing":
        trips = tl.minimum(along // 8 + 1, 3)
    elif TRIPS == "shrinking":
        trips = (tl.num_programs(AXIS) - along) // 16
    else:
        trips = along % 3
    i = tl.arange(0, 16)
    acc = tl.zeros((16, 16), tl.float32)
    for _ in range(trips):
        tile = tl.load(ones + i[:, None] * 16 + i)
        acc = tl.dot(tile, tile, acc)
    if WAITS:
        while tl.load(order, volatile=True) < 0:
            pass
    row = tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)
    tl.atomic_add(out + row * tl.num_programs(0) + tl.program_id(0), tl.max(acc) + 1)


def run(device, grid, axis, trips, waits=False):
    ones = torch.ones(16, 16, dtype=torch.float16, device=device)
    out, order = torch.zeros(grid[::-1], device=device), torch.zeros(1, device=device)
    kernel = triangle[grid](ones, out, order, axis, trips, waits, num_warps=1)
    along = torch.arange(grid[axis]).view(-1, *[1] * axis)
    counts = {
        "growing": (along // 8 + 1).clamp(max=3),
        "shrinking": (grid[axis] - along) // 16,
        "periodic": along % 3,
    }
    assert torch.equal(out.cpu(), (16.0 * counts[trips] + 1).expand(grid[::-1]))
    return [each.id for each in kernel.remarks if each.fast_path == "longest-first"]


@pytest.mark.parametrize("grid", [(1, 1, 1), (9, 2, 3), (70, 3, 5), (530, 2, 1)], ids=str)
def test_groups_of_rows_cover_the_grid(device, grid):
    assert run(device, grid, 0, "growing") == ["longest-first"]


@pytest.mark.parametrize(
    ("axis", "trips", "outcome"),
    [
        (0, "shrinking", ["longest-first"]),
        (0, "periodic", []),
        (1, "growing", ["longest-first"]),
        (1, "shrinking", []),
        (2, "growing", ["longest-first"]),
    ],
)
def test_only_a_steady_trend_reorders_them(device, axis, trips, outcome):
    grid = [3, 2, 2]
    grid[axis] = 33
    assert run(device, tuple(grid), axis, trips) == outcome


def test_programs_that_may_wait_keep_their_order(device):
    assert run(device, (9, 2, 1), 0, "growing", waits=True) == ["may-wait"]


def test_it_can_be_switched_off(device, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "longest-first")
    assert run(device, (9, 2, 1), 0, "growing") == []


@despina.jit
def products(a, b, out, K):
    row, column = tl.arange(0, 128)[:, None], tl.arange(0, 256)[None, :]
    acc = tl.zeros((128, 256), tl.float32)
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)
        acc = tl.dot(tl.load(a + row * K + k[None, :]), tl.load(b + column * K + k[:, None]), acc)
    tl.atomic_add(out + tl.program_id(0), tl.max(acc), sem="relaxed")


@pytest.mark.backends("sim:sm_90", "cuda")
def test_each_program_runs_once_when_blocks_stay_idle(device, backend):
    """Of 132 blocks, 512 programs leave four idle, 517 two, and 500 or 528 none."""
    ones = torch.ones(256, 32, dtype=torch.float16, device=device)
    for count in (1, 133, 500, 512, 517, 528) if backend == "cuda" else (1, 5):
        out = torch.zeros(count + 1, device=device)
        kernel = products[(count,)](ones, ones, out, 32, num_warps=8)
        assert out.tolist() == [32] * count + [0]
        assert "even-rounds" in [each.id for each in kernel.remarks]
