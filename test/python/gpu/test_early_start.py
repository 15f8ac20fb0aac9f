"""Kernels that start before the one before them has ended: where they wait."""

import itertools
import re

import pytest
import torch

import despina
import despina.language as tl
from despina.language.extra.cuda import gdc_launch_dependents, gdc_wait

pytestmark = pytest.mark.backends("sim:sm_90", "cuda")
EVENT = re.compile(
    r"griddepcontrol\.(wait|launch)|\b(ld|st)\.global|(cp)\.async\.bulk\.tensor|(mbarrier)\.init"
)


def events(kernel):
    """What the PTX does, in the order of its text and without repeats."""
    found = ["".join(groups) for groups in EVENT.findall(kernel.asm["ptx"])]
    return [each for each, before in zip(found, ["", *found], strict=False) if each != before]


@despina.jit
def scale(x, weight, out, FORM: tl.constexpr):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    if FORM == "release first":
        gdc_launch_dependents()
    if FORM == "wait first" or FORM == "two waits":
        gdc_wait()
    if FORM == "pure load":
        w = tl.inline_asm_elementwise(
            "ld.global.f32 $0, [$1];", "=f,l", [weight + i], tl.float32, True, 1
        )
    else:
        w = tl.load(weight + i)
    if FORM == "weights first":
        gdc_wait()
        gdc_launch_dependents()
    if FORM == "two waits":
        tl.inline_asm_elementwise(
            "griddepcontrol.wait; mov.u32 $0, 1;", "=r", [], tl.int32, False, 1
        )
    tl.store(out + i, tl.load(x + i) * w)


def run_scale(device, form):
    x, weight = torch.randn(2, 2048, device=device)
    out = torch.empty_like(x)
    kernel = scale[(2,)](x, weight, out, form, launch_pdl=True)
    assert torch.equal(out, x * weight)
    return kernel.recipe["early_start"], events(kernel)


@pytest.mark.parametrize(
    ("form", "early_start", "order"),
    [
        ("", "always", "wait ld st"),
        ("wait first", "always", "wait ld st"),
        ("release first", "always", "wait launch ld st"),
        ("weights first", "on request", "ld wait launch ld st"),
        ("two waits", "on request", "wait ld wait ld st"),
        ("pure load", "never", "ld st"),
    ],
)
def test_only_its_author_lets_an_access_precede_the_wait(device, form, early_start, order):
    assert run_scale(device, form) == (early_start, order.split())


@pytest.mark.backends("sim:sm_80")
def test_code_for_an_older_chip_cannot_wait(device):
    assert run_scale(device, "weights first") == ("never", ["ld", "st"])


def test_it_can_be_switched_off(device, monkeypatch):
    monkeypatch.setenv("DESPINA_DISABLE", "early-start")
    assert run_scale(device, "") == ("never", ["ld", "st"])
    assert run_scale(device, "wait first") == ("on request", ["wait", "ld", "st"])


@despina.jit
def matmul(a, b, c, K):
    row, i = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None], tl.arange(0, 32)
    acc = tl.zeros((128, 32), tl.float32)
    for start in range(0, K, 32):
        right = tl.load(b + (start + i)[:, None] * 32 + i)
        gdc_wait()
        acc = tl.dot(tl.load(a + row * K + start + i), right, acc)
    gdc_launch_dependents()
    tl.store(c + row * 32 + i, acc.to(tl.float16))


def test_a_wait_costs_a_matmul_neither_tma_nor_persistence(device):
    a, b = (torch.randint(-2, 3, shape, device=device).half() for shape in ((1280, 96), (96, 32)))
    c = a.new_empty(1280, 32)
    kernel = matmul[(10,)](a, b, c, 96, num_warps=8, launch_pdl=True)
    assert torch.equal(c.float(), a.float() @ b.float())
    assert kernel.recipe["resident_programs"] and kernel.recipe["early_start"] == "always"
    order = events(kernel)
    assert order[:2] == ["mbarrier", "wait"] and "cp" in order and "launch" in order
    assert kernel.asm["gpu"].count("gpu.grid_wait") == 2


@despina.jit
def slow_shift(x, out, n, TURNS: tl.constexpr):
    """Each program reads what a far one of the kernel before wrote, and writes late."""
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    value = tl.load(x + (n - 1 - i))
    if TURNS:
        for _ in range(TURNS * (tl.program_id(0) % 3)):
            value = tl.sqrt_rn(value * value)
    tl.store(out + i, value + 1)


@pytest.mark.backends("cuda")
@pytest.mark.parametrize("launch_pdl", [False, True])
@pytest.mark.parametrize("turns", [[40], [0], [200, 0], [0, 0, 200]], ids=str)
@pytest.mark.parametrize("programs", [5, 3000])
def test_a_graph_of_dependent_kernels_with_others_and_a_fork_among_them(
    device, launch_pdl, programs, turns
):
    n = programs * 1024
    x, y, z = torch.zeros(3, n, device=device)
    side, turns = torch.cuda.Stream(), itertools.cycle(turns)

    def shift(source, target):
        slow_shift[(programs,)](source, target, n, next(turns), launch_pdl=launch_pdl)

    def step():
        for _ in range(4):
            shift(x, y)
            shift(y, x)
        x.add_(1)
        shift(x, y)
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            shift(y, z)
        shift(y, x)
        torch.cuda.current_stream().wait_stream(side)
        shift(z, y)
        x.copy_(y)
        shift(x, y)
        shift(y, x)

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    for _ in range(25):
        graph.replay()
    torch.cuda._sleep(50_000_000)  # so that ordinary launches queue up too
    for _ in range(24):
        step()
    assert x.unique().tolist() == [50 * 14]
