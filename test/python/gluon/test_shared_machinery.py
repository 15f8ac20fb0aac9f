"""A Gluon kernel is tuned, cached, explained and exported as any other is."""

import re

import pytest
import torch

import despina
import gluon_kernels
from despina.experimental import gluon
from despina.experimental.gluon import language as gl

EVERYWHERE = pytest.mark.backends("reference", "native", "sim:sm_80", "cuda")


@gluon.jit
def increment(x, n, WIDTH: gl.constexpr):
    block: gl.constexpr = WIDTH * 32 * gl.num_warps()
    layout: gl.constexpr = gl.BlockedLayout([WIDTH], [32], [gl.num_warps()], [0])
    at = gl.program_id(0) * block + gl.arange(0, block, layout)
    gl.store(x + at, gl.load(x + at, at < n) + 1, at < n)


@EVERYWHERE
def test_tuning_leaves_no_trace(device):
    configs = [despina.Config({"WIDTH": 2}, num_warps=warps) for warps in (1, 2, 4)]
    tuned = despina.autotune(configs, ["n"])(increment)
    x = torch.zeros(500, device=device)
    for _ in range(2):
        tuned[(8,)](x, 500)
    assert x.tolist() == [2] * 500 and tuned.best_config in configs


@pytest.mark.backends("native")
def test_the_interpreter_leaves_it_to_the_simulator(device, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    x = torch.zeros(100)
    gluon.jit(increment.fn)[(1,)](x, 100, 1)
    assert x.tolist() == [1] * 100


@pytest.mark.backends("sim:sm_90", "cuda")
def test_a_descriptor_with_another_layout_gets_another_kernel(device):
    @gluon.jit
    def swizzle_of(source, out):
        gl.store(out, source.layout.swizzle_byte_width)

    x, out = torch.zeros(64, 64, dtype=torch.float16, device=device), torch.zeros(1, device=device)
    source = gluon_kernels.describe(x)
    for width in (128, 128, 64, 128, 32):
        source.layout = gl.NVMMASharedLayout(width, 16)
        swizzle_of[(1,)](source, out)
        assert out.item() == width


@gluon.jit
def transposing(x):
    rows: gl.constexpr = gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0])
    columns: gl.constexpr = gl.BlockedLayout([1, 1], [32, 1], [4, 1], [0, 1])
    at = x + gl.set_auto_layout(gl.arange(0, 128 * 32).reshape(128, 32), rows)
    buffer = gl.allocate_shared_memory(
        gl.float32, [128, 32], gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    )
    buffer.store(gl.load(at))
    tile = buffer.load(columns)
    gl.store(at, gl.convert_layout(tile, rows))


def test_explain_shows_bank_conflicts_and_the_cost_of_a_conversion():
    text = " ".join(transposing[(1,)](torch.zeros(128, 32)).explain().replace("|", " ").split())
    assert "by stmatrix, 16 bytes a thread at a time, without bank conflicts" in text
    assert "read from shared memory by ld.shared, 16 bytes" in text
    assert "8-way bank conflicts" in text
    assert re.search(r"changes layout through .* about \d+ cycles a warp", text)


def test_explain_names_the_roles_in_text_and_on_a_page():
    explanation = gluon_kernels.matmul("cpu").explain()
    assert "`load_operands` runs on 1 more warp, with 24 registers" in " ".join(explanation.split())
    assert "by TMA from one thread" in explanation and "from shared memory by TMA" in explanation
    assert "load_operands" in explanation.html()
