"""Kernels to explain, and ways to compile them that need neither tensors nor a card."""

import despina
import despina.language as tl


@despina.jit
def product(a, b, out, k, stride, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows, columns = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
    total = tl.zeros((M, N), tl.float32)
    for start in range(0, k, K):
        inner = start + tl.arange(0, K)
        left = tl.load(a + rows * stride + inner[None, :])
        right = tl.load(b + inner[:, None] * N + columns)
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(out + rows * N + columns, total)


@despina.jit
def many_products(a, b, out, n):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    for step in range(n):
        at = step * 4096 + tile
        tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at)))


@despina.jit
def row_sum(x):
    return tl.sum(x, axis=0)


@despina.jit
def accesses(x, indices, flags, out, shift, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    wide = tl.load(x + i)
    shifted = tl.load(x + shift + i)
    gathered = tl.load(x + tl.load(indices + i))
    keep = tl.load(flags + i) > 0
    masked = tl.load(x + BLOCK + i, mask=keep)
    tl.store(out, row_sum(wide + shifted + gathered + masked))


@despina.jit
def sampler(logits, lengths, out, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    x = tl.load(logits + n + i)
    best, order = tl.topk(x, 8, return_indices=True)
    total = tl.sum(tl.load(logits + order)) + tl.sum(tl.sort(x)[:2])
    for _ in range(n):
        total += tl.load(lengths)
    tl.store(out + tl.arange(0, 8), best + total)


@despina.jit
def ragged_product(a, b, starts, out, k, FROM_ZERO: tl.constexpr):
    i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    first = tl.load(starts)
    for step in range(0, k, 64):
        end = tl.load(starts + 1)
        inside = i[:, None] < end - first if FROM_ZERO else first + i[:, None] < end
        left = tl.load(a + (first + i[:, None]) * 4096 + step + i[None, :], mask=inside)
        total += left @ tl.load(b + (step + i[:, None]) * 64 + i[None, :])
    tl.store(out + i[:, None] * 64 + i[None, :], total)


@despina.jit
def hostile(out, TEXT: tl.constexpr):
    """</code></div></section><script>window.injected = 1</script>
    <img src=x onerror="window.injected = 2"> &lt; <!--"""
    tl.store(out, 1.0)  # </style><b id="injected">' " `</b>


def compile_for(arch, kernel, types, unaligned=(), options=None, **constants):
    names = [name for name in kernel.arg_names if name not in constants]
    signature = dict(zip(names, types.split(), strict=True))
    aligned = {
        (kernel.arg_names.index(name),): [["tt.divisibility", 16]]
        for name in names
        if name not in unaligned
    }
    source = despina.compiler.ASTSource(kernel, signature, constants, aligned)
    return despina.compile(source, arch, options)


def compiled_product(arch="sm_90", element="fp16", shape=(128, 64, 32), unaligned=(), **options):
    types = f"*{element} *{element} *fp32 i32 i32"
    return compile_for(
        arch, product, types, unaligned, options, **dict(zip("MNK", shape, strict=True))
    )


def compiled_accesses():
    return compile_for("sm_80", accesses, "*fp32 *i32 *i32 *fp32 i32", ["shift"], BLOCK=1024)


def compiled_hostile():
    return compile_for(
        "sm_80", hostile, "*fp32", TEXT="<script>window.injected = 3</script>\x1b[2J"
    )
