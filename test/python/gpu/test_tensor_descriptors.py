"""`ptxas` accepts any descriptor, so ours are compared with Triton's, which GPUs have run."""

import re
import runpy

import pytest
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend

import despina

SOURCE = """
import {0}, {0}.language as tl
from {0}.compiler import ASTSource

@{0}.jit
def block(start, ROWS: tl.constexpr, COLUMNS: tl.constexpr, BY_COLUMNS: tl.constexpr):
    rows, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    return start + (rows + columns * ROWS if BY_COLUMNS else rows * COLUMNS + columns)

@{0}.jit
def product(a, b, scales, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, ORDER: tl.constexpr,
            FORMAT: tl.constexpr, GROUPS: tl.constexpr):
    left, right = tl.load(block(a, M, K, ORDER // 2)), tl.load(block(b, K, N, ORDER % 2))
    if GROUPS:
        left_scales = tl.load(block(scales, M, GROUPS, 0))
        right_scales = tl.load(block(scales + 4096, N, GROUPS, 0))
        result = tl.dot_scaled(left, left_scales, FORMAT, right, right_scales, FORMAT)
    else:
        result = tl.dot(left, right)
    tl.store(block(c, M, N, 0), result)
"""
GLUON_SOURCE = """
from {0}.experimental import gluon
from {0}.experimental.gluon import language as gl
from {0}.experimental.gluon._runtime import GluonASTSource as ASTSource
from {0}.experimental.gluon.language.nvidia import blackwell

@gluon.constexpr_function
def swizzled(width):
    rows, columns = [[1 << bit, 0] for bit in range(7)], [[0, 1 << bit] for bit in range(7)]
    plain = gl.SharedLinearLayout(columns[:3] + rows[:3] + columns[3:] + rows[3:])
    return gl.NVMMASharedLayout(width, 16, 2) if width else plain

@gluon.jit
def product(c, M: gl.constexpr, SWIZZLE: gl.constexpr):
    a = gl.allocate_shared_memory(gl.float16, [M, 128], swizzled(SWIZZLE))
    b = gl.allocate_shared_memory(gl.float16, [128, 128], swizzled(SWIZZLE))
    sums: gl.constexpr = c.dtype.element_ty
    layout: gl.constexpr = blackwell.TensorMemoryLayout((M, 128), 32 // sums.primitive_bitwidth)
    total = blackwell.allocate_tensor_memory(sums, [M, 128], layout)
    blackwell.tcgen05_mma(a, b, total)
    blackwell.tcgen05_mma(a, b.permute([1, 0]), total)
"""
PRODUCT = re.compile(r"tcgen05\.mma\.(\S+) \[[^]]*\], (%\w+), (%\w+), (%\w+)")


def products(ptx):
    """Each one's kind and descriptors, as they would be if both tiles were at address zero."""
    makers = {
        match[2]: (match[1], match[3].split(", "))
        for match in re.finditer(r"^\s*(\w+)\S*\s+(%\w+), ([^;]+);", ptx, re.MULTILINE)
    }

    def value(name):
        if not name.startswith("%"):
            return int(name) % 2**64
        opcode, operands = makers[name]
        # A shift or a bit field takes the address.
        return sum(map(value, operands)) if opcode in ("mov", "cvt", "add", "or") else 0

    def meaning(name):
        """Without a swizzle, the base offset has none."""
        return value(name) if value(name) >> 61 else value(name) & ~(7 << 49)

    return [(kind, *map(meaning, names)) for kind, *names in PRODUCT.findall(ptx)]


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.setattr(CUDABackend, "make_cubin", lambda *_: b"")

    def run(text, pointers, constants):
        signature = pointers | dict.fromkeys(constants, "constexpr")
        aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(pointers))}
        found = []
        for compiler, target in ((triton, GPUTarget("cuda", 100, 32)), (despina, "sm_100")):
            path = tmp_path / f"for_{compiler.__name__}.py"
            path.write_text(text.format(compiler.__name__))
            names = runpy.run_path(str(path))
            source = names["ASTSource"](names["product"], signature, constants, aligned)
            found.append(products(compiler.compile(source, target).asm["ptx"]))
        assert found[0] and found[0] == found[1]

    return run


@pytest.mark.parametrize(
    ("dtype", "shape", "order", "format", "scale", "groups"),
    [
        ("fp16", (128, 256, 128), 0, "", "u8", 0),
        ("bf16", (64, 32, 32), 3, "", "u8", 0),
        ("fp32", (128, 64, 16), 1, "", "u8", 0),
        ("fp8e5", (128, 256, 64), 2, "", "u8", 0),
        ("fp8e4nv", (128, 64, 256), 1, "e4m3", "u8", 8),
        ("u8", (128, 128, 128), 1, "e2m1", "u8", 8),
        ("u8", (128, 256, 64), 1, "e2m1", "fp8e4nv", 8),
    ],
)
def test_equal_tiles_get_equal_descriptors(compare, dtype, shape, order, format, scale, groups):
    constants = dict(zip("MNK", shape, strict=True), ORDER=order, FORMAT=format, GROUPS=groups)
    signature = {"a": f"*{dtype}", "b": f"*{dtype}", "scales": f"*{scale}", "c": "*fp32"}
    compare(SOURCE, signature, constants)


@pytest.mark.parametrize(
    ("sums", "rows", "swizzle"), [("fp16", 128, 128), ("fp32", 64, 32), ("fp32", 128, 0)]
)
def test_so_do_those_of_gluon(compare, sums, rows, swizzle):
    compare(GLUON_SOURCE, {"c": f"*{sums}"}, {"M": rows, "SWIZZLE": swizzle})
