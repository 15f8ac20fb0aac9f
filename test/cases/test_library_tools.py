"""Triton's helpers for kernels, and the ways in which libraries generate kernels."""

import inspect
import math
import re
import types

import pytest
import torch
import triton
import triton.language as tl
from triton.runtime import build
from triton.tools.disasm import get_sass
from triton.tools.mxfp import MXFP4Tensor, MXScaleTensor, fp8e8m0_to_float32
from triton.tools.ragged_tma import (
    atomic_add_ragged,
    create_ragged_descriptor,
    load_ragged,
    store_ragged,
)


@triton.jit
def move_group(source, target, sums, whole, start, size, AXIS: tl.constexpr):
    coords = [1, 0, 0] if AXIS == 1 else [0, 0]
    block = load_ragged(source, start, size, coords, ragged_dim=AXIS)
    tl.store(whole + tl.arange(0, 16 * 32).reshape(block.shape), block)
    store_ragged(target, start, size, coords, block + 1, ragged_dim=AXIS)
    atomic_add_ragged(sums, start, size, coords, block + 1, ragged_dim=AXIS)


@pytest.mark.parametrize("start, size", [(3, 5), (0, 16), (20, 0), (21, 19)])
@pytest.mark.parametrize("axis", [0, 1])
def test_ragged_accesses_stop_at_the_end_of_the_group(device, axis, start, size):
    source = torch.randn([2] * axis + [40, 32], device=device)
    target, sums = torch.zeros_like(source), torch.ones_like(source)
    whole = torch.ones(16, 32, device=device)
    block = [1] * axis + [16, 32]
    descriptors = [create_ragged_descriptor(each, block, -2) for each in (source, target, sums)]
    move_group[(1,)](*descriptors, whole, start, size, axis)

    rows = min(size, 16)
    group = (1,) * axis + (slice(start, start + rows),)
    expected = torch.zeros_like(source)
    expected[group] = source[group] + 1
    assert torch.equal(whole[:rows], source[group]) and not whole[rows:].any()
    assert torch.equal(target, expected) and torch.equal(sums, expected + 1)


def test_the_last_axis_cannot_be_ragged():
    with pytest.raises(ValueError, match="not the last"):
        create_ragged_descriptor(torch.zeros(16, 16), [16, 16], 1)


def test_a_kernel_can_be_specialized_by_rewriting_its_text(device):
    """triton_kernels gives an empty function the text, globals and place of a template."""
    step = tl.constexpr(3)

    @triton.jit
    def template(out):
        tl.static_assert(step < LIMIT, "too large")  # noqa: F821
        tl.store(out, step)

    def specialize(**more):
        fn = types.FunctionType(placeholder.__code__, template.get_capture_scope() | more)
        fn.__signature__ = inspect.signature(template.fn)
        kernel = triton.JITFunction(fn)
        kernel._unsafe_update_src(template.src)
        kernel.raw_src = list(template.raw_src)
        kernel.starting_line_number = template.starting_line_number
        return kernel

    out = torch.zeros(1, device=device)
    specialize(LIMIT=tl.constexpr(4))[(1,)](out)
    assert out.item() == 3
    with pytest.raises(triton.CompilationError, match=f":{template.starting_line_number + 2}:"):
        specialize(LIMIT=tl.constexpr(2))[(1,)](out)


def placeholder():
    pass


def test_a_constant_of_the_core_can_be_a_default(device):
    """flash-linear-attention's sort has this default."""

    @triton.jit
    def put(out, value: tl.constexpr = tl.core.CONSTEXPR_0):
        tl.store(out, value)

    out = torch.ones(1, device=device)
    put[(1,)](out)
    assert out.item() == 0


def test_fp4_rounds_to_nearest_even_and_saturates():
    values = [0.25, 0.26, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0, 5.1, 1e9, -0.0, -0.75, -math.inf]
    expected = [0, 0.5, 1, 1, 2, 2, 4, 4, 6, 6, -0.0, -1, -6]
    decoded = MXFP4Tensor(torch.tensor(values)).to(torch.float32)
    assert list(map(str, decoded.tolist())) == [str(float(each)) for each in expected]


def test_fp4_packs_an_odd_extent():
    codes = MXFP4Tensor(size=(5, 3)).random()
    for dim, shape in enumerate([(3, 3), (5, 2)]):
        packed = codes.to_packed_tensor(dim)
        assert packed.shape == shape
        assert torch.equal(codes.unpack_packed_tensor(packed, dim, (5, 3)), codes.data)


def test_scales_agree_with_pytorchs():
    codes = torch.arange(256, dtype=torch.uint8)
    expected = codes.view(torch.float8_e8m0fnu).float()
    torch.testing.assert_close(fp8e8m0_to_float32(codes), expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(MXScaleTensor(expected * 1.5).data, codes)
    assert MXScaleTensor(torch.tensor([0, -1, math.inf])).data.tolist() == [255] * 3
    drawn = MXScaleTensor(size=200).random(0.5, 2).to(torch.float32)
    assert set(drawn.tolist()) == {0.5, 1, 2}


@triton.jit
def scaled_product(a, a_scale, b, out):
    rows = tl.arange(0, 32)[:, None]
    left, scale = tl.load(a + rows * 32 + rows.T), tl.load(a_scale + rows * 2 + tl.arange(0, 2))
    right = tl.load(b + tl.arange(0, 64)[:, None] * 32 + rows.T)
    tl.store(out + rows * 32 + rows.T, tl.dot_scaled(left, scale, "e2m1", right, None, "bf16"))


def test_a_kernel_reads_the_formats_as_the_host_does(device):
    a = MXFP4Tensor(size=(32, 64), device=device).random()
    scale = MXScaleTensor(size=(32, 2), device=device).random(0.5, 4)
    b = torch.randint(-3, 4, (64, 32), device=device).bfloat16()
    out = torch.empty(32, 32, device=device)
    scaled_product[(1,)](a.to_packed_tensor(1), scale.data, b, out)
    left = a.to(torch.float64) * scale.to(torch.float64).repeat_interleave(32, 1)
    assert torch.equal(out.double(), left @ b.double())


def test_a_cubin_can_be_disassembled():
    @triton.jit
    def count(out, n):
        for i in range(n):
            tl.store(out + i * i, i)

    source = triton.compiler.ASTSource(count, {"out": "*i32", "n": "i32"})
    first, *lines = get_sass(triton.compile(source, "sm_90").asm["cubin"]).strip().splitlines()
    labels = {line[:-1] for line in lines if line.endswith(":")}
    instruction = r"(--|\d\d):[-0-5]:[-0-5]:[-Y]:[0-9a-f]\t.+;"
    assert first == "Function:count" and any("STG" in line for line in lines)
    assert all(re.fullmatch(instruction, line) for line in lines if line[:-1] not in labels)
    assert labels == set(re.findall(r"BRA (\w+)", " ".join(lines))) != set()


def test_a_librarys_c_is_built_once(tmp_path, monkeypatch):
    monkeypatch.setenv("DESPINA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "seven.c").write_text(
        "#include <Python.h>\n"
        'static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "seven", "seven days"};\n'
        "PyObject *PyInit_seven(void) { return PyModule_Create(&definition); }\n"
    )
    built = build.compile_module_from_file(tmp_path / "seven.c", "seven")
    assert built.__doc__ == "seven days"
    monkeypatch.setenv("PATH", "")
    assert build.compile_so_from_file(tmp_path / "seven.c", "seven") == built.__file__
