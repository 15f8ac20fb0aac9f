"""Accesses and copies are laid out by cache lines."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("sim:sm_80", "sim:sm_90", "cuda")


@despina.jit
def gathered_product(a, b, picks, c, count, WIDTH: tl.constexpr):
    rows, columns = tl.arange(0, 128), tl.arange(0, WIDTH)
    places = c + rows[:, None] * WIDTH + columns[None, :]
    acc = tl.zeros((128, WIDTH), tl.float32)
    for start in range(0, count, 64):
        k = start + tl.arange(0, 64)
        pick = tl.load(picks + k, k < count, other=0)
        left = tl.load(a + pick[None, :] * 128 + rows[:, None], k[None, :] < count)
        right = tl.load(b + pick[:, None] * WIDTH + columns[None, :], k[:, None] < count)
        acc = tl.dot(left, right, acc)
    tl.store(places, acc + tl.load(places))


def launch(device, count, width):
    a, b = (torch.randint(-3, 4, (256, n)).half() for n in (128, width))
    picks, c = torch.randperm(256)[:count].clone(), torch.randint(-9, 9, (128, width)).float()
    got = c.to(device, copy=True)
    inputs = (each.to(device) for each in (a, b, picks))
    kernel = gathered_product[(1,)](*inputs, got, count, width, num_warps=8)
    assert torch.equal(got.cpu(), c + a[picks].float().T @ b[picks].float())
    return kernel


def takes(kernel, path):
    return any(each.fast_path == path for each in kernel.remarks)


@pytest.mark.parametrize("width", [32, 96, 192, 256])
@pytest.mark.parametrize("count", [7, 200])
def test_rows_of_any_width(device, count, width):
    launch(device, count, width)


@pytest.mark.parametrize("disabled", ["", "whole-lines"])
def test_a_float32_accumulator_meets_memory_in_whole_lines(device, monkeypatch, disabled):
    monkeypatch.setenv("DESPINA_DISABLE", disabled)
    kernel = launch(device, 200, 128)
    assert takes(kernel, "whole-lines") != bool(disabled)
    assert ("st.global.v2.b32" in kernel.asm["ptx"]) == bool(disabled)


def test_a_thread_that_copies_by_lines_loads_fewer_indices(device, monkeypatch):
    by_lines = launch(device, 200, 256)
    monkeypatch.setenv("DESPINA_DISABLE", "line-copies")
    by_rows = launch(device, 200, 256)
    assert takes(by_lines, "line-copies") and not takes(by_rows, "line-copies")
    assert 2 * by_lines.asm["ptx"].count("ld.global.b64") < by_rows.asm["ptx"].count(
        "ld.global.b64"
    )


@pytest.mark.backends("sim:sm_90")
def test_a_producer_reloads_its_indices_before_it_arrives(device):
    ptx = launch(device, 200, 256).asm["ptx"]
    assert ptx.index("cp.async.cg") < ptx.rindex("ld.global.b64") < ptx.index("cp.async.mbarrier")
