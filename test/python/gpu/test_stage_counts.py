"""How many stages fit in shared memory, and what a kernel gives up when two do not."""

import re

import pytest
import torch

import despina
import despina.language as tl


@despina.jit
def matmul(
    a, b, c, K, M: tl.constexpr, N: tl.constexpr, STEP: tl.constexpr, STAGES: tl.constexpr,
    SCRATCH: tl.constexpr, INSIST: tl.constexpr,
):  # fmt: skip
    rows, columns = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
    acc = tl.zeros((M, N), tl.float32)
    for start in tl.range(0, K, STEP, num_stages=STAGES, warp_specialize=INSIST):
        k = start + tl.arange(0, STEP)
        x, y = tl.load(a + rows * K + k[None, :]), tl.load(b + k[:, None] * N + columns)
        acc = tl.dot(x, y, acc)
        if SCRATCH == "in the loop":
            acc = tl.flip(acc, 0)
    if SCRATCH == "after the loop":
        acc = tl.flip(acc, 0)
    tl.store(c + rows * N + columns, acc)


def compiled(shape, stages, scratch="", warps=8, insist=False):
    m, n, step = shape
    a, c = torch.empty(16).half(), torch.empty(16)
    return matmul.warmup(
        a, a, c, step, m, n, step, stages, scratch, insist, grid=(1,), num_warps=warps
    )


def checked(shape, stages, iterations, scratch="", warps=8):
    m, n, step = shape
    a = torch.randint(-3, 4, (m, iterations * step)).half()
    b = torch.randint(-3, 4, (iterations * step, n)).half()
    c = torch.zeros(m, n)
    kernel = matmul[(1,)](a, b, c, len(b), m, n, step, stages, scratch, False, num_warps=warps)
    want = torch.zeros(m, n)
    for x, y in zip(a.float().split(step, 1), b.float().split(step), strict=True):
        want = (want + x @ y).flip(0) if scratch == "in the loop" else want + x @ y
    assert torch.equal(c, want.flip(0) if scratch == "after the loop" else want)
    return kernel


def depths(kernel):
    return set(map(int, re.findall(r"#gpu\.channel<[^>]*depth (\d+)>", kernel.asm["staged"])))


def given_up(kernel, reason="shared-memory-full"):
    return [each.fast_path for each in kernel.remarks if each.declined and each.id == reason]


@pytest.mark.backends("sim:sm_80", "sim:sm_89", "sim:sm_90")
def test_a_ring_gets_all_the_stages_that_fit(backend, monkeypatch):
    """A stage takes 32 KB, of the 163, 99 or 227 KB that a block may have."""
    monkeypatch.setenv("DESPINA_DISABLE", "whole-lines")  # which needs scratch for the result
    depth = {"sim:sm_80": 5, "sim:sm_89": 3, "sim:sm_90": 7}[backend]
    kernel = checked((128, 128, 64), 12, iterations=depth + 2)
    assert depths(kernel) == {depth}
    # The ring of a TMA store would cost a stage.
    assert given_up(kernel) == ["pipeline", *["tma-stores"] * (backend == "sim:sm_90")]


@pytest.mark.backends("sim:sm_80", "sim:sm_90")
@pytest.mark.parametrize("scratch", ["in the loop", "after the loop"])
@pytest.mark.parametrize("shape", [(128, 64, 64), (128, 96, 64)])
def test_the_computed_depth_is_the_greatest_that_fits_when_asked_for(backend, shape, scratch):
    """Scratch beside the rings, and padding that takes no room, both count."""
    kernel = compiled(shape, 20, scratch)
    (depth,) = depths(kernel)
    exact, greedy = compiled(shape, depth, scratch), compiled(shape, depth + 1, scratch)
    assert (depths(exact), given_up(exact)) == ({depth}, [])
    assert (depths(greedy), given_up(greedy)) == ({depth}, ["pipeline"])
    assert exact.metadata.shared == kernel.metadata.shared


@pytest.mark.backends("sim:sm_90")
def test_persistence_goes_before_the_second_stage(backend):
    """The rings of a persistent kernel are still in use when it needs scratch for its result."""
    kernel = checked((128, 96, 256), 2, iterations=3, scratch="after the loop")
    assert (depths(kernel), given_up(kernel)) == ({2}, ["persist"])
    assert not kernel.recipe["resident_programs"]


@pytest.mark.backends("sim:sm_89", "sim:sm_90")
def test_without_room_for_two_stages_nothing_is_loaded_ahead(backend):
    kernel = checked((128, 128, 256 if backend == "sim:sm_90" else 128), 3, iterations=2)
    assert (depths(kernel), given_up(kernel)) == (set(), ["pipeline"])


@pytest.mark.backends("sim:sm_90")
def test_operands_that_do_not_fit_once_are_refused(backend):
    with pytest.raises(despina.OutOfResources) as refusal:
        compiled((128, 128, 512), 3)
    assert (refusal.value.required, refusal.value.limit) == (256 << 10, 227 << 10)


@pytest.mark.backends("sim:sm_90")
@pytest.mark.parametrize(
    ("stages", "insist", "threads"), [(2, False, 128), (2, True, 256), (4, False, 256)]
)
def test_a_producer_goes_if_that_makes_room_for_a_second_block(backend, stages, insist, threads):
    kernel = compiled((64, 256, 64), stages, warps=4, insist=insist)
    assert kernel.recipe["threads"] == threads
    assert given_up(kernel, "lone-consumer") == (["producer"] if threads == 128 else [])
