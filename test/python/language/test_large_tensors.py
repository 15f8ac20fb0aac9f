"""Offsets into a tensor past 2^31 elements need no cast, and all other arithmetic still wraps.

The large tensor is allocated and almost never touched, so on the host it takes no memory.
"""

import pytest
import torch

import despina
import despina.language as tl
from kernels import kernel_of, whole

ROWS, PITCH, WIDTH = 4, 2**30 - 16, 16


def wrapped(value):
    return (value + 2**31) % 2**32 - 2**31


@pytest.fixture
def heads():
    return whole(ROWS, WIDTH, dtype=torch.int8, top=100)


@pytest.fixture
def large(device, heads):
    rows = torch.empty(((ROWS - 1) * PITCH + 2 * WIDTH,), dtype=torch.int8, device=device)
    view = rows.as_strided((ROWS, WIDTH), (PITCH, 1))
    view.copy_(heads)
    return view


def run(body, large, **options):
    """One program for each row. `n` is how far the tensor spans, and `got` is stored."""
    lines = ["row, cols = tl.program_id(0), tl.arange(0, 16)", "got = tl.zeros((16,), tl.int8)"]
    lines += [*body.split("\n"), "tl.store(out + row * 16 + cols, got)"]
    kernel = kernel_of("x, out, pitch, n, one", "\n".join(lines), PITCH=PITCH)
    out = torch.zeros((ROWS, WIDTH), dtype=torch.int64, device=large.device)
    one = torch.ones(1, dtype=torch.int32, device=large.device)
    kernel[(ROWS,)](large, out, PITCH, (ROWS - 1) * PITCH + WIDTH, one, **options)
    return out.cpu()


ADDRESSES = {
    "one sum": "got = tl.load(x + (row * pitch + cols))",
    "subtracted": "got = tl.load(x - (-row * pitch - cols))",
    "promoted": "got = tl.load(x + (row * pitch + cols.to(tl.int64)))",
    "loaded factor": "got = tl.load(x + tl.load(one) * row * pitch + cols)",
    "constants": "step = PITCH\nfor r in tl.static_range(4):\n"
    "  got += tl.load(x + r * step + cols, row == r)",
    "constant past 2^31": "got = tl.load(x + row // 3 * (3 * PITCH) + row % 3 * PITCH + cols)",
    "shapes": "o = (row * pitch + cols.reshape(2, 8)).T[None].reshape(8, 2)\n"
    "got = tl.load(x + tl.join(*tl.split(o)).T.reshape(16).gather(cols, 0))",
    "hints": "got = tl.load(x + tl.max_contiguous(tl.multiple_of(row * pitch + cols, 16), 16))",
    "select": "o = row * pitch + cols\ngot = tl.load(x + tl.where(o >= 0, o, 0))",
    "clamp": "got = tl.load(x + tl.maximum(tl.minimum(row * pitch + cols, n - 1), 0))",
    "branch": "o = cols\nif row > 0:\n  o = row * pitch + cols\ngot = tl.load(x + o)",
    "carried": "o = cols\nfor _ in range(row):\n  o += pitch\ngot = tl.load(x + o)",
    "while": "o, k = 0, 0\nwhile k < row:\n  o, k = o + pitch, k + 1\ngot = tl.load(x + o + cols)",
    "break": "o = cols\nfor k in range(9):\n  if k == row:\n    break\n  o += pitch\n"
    "got = tl.load(x + o)",
    "index": "for o in range(row * pitch, row * pitch + 16, 4):\n"
    "  got += tl.load(x + o + cols % 4, cols // 4 * 4 == o - row * pitch)",
    "falling index": "for o in range(row * pitch, -1, -pitch):\n"
    "  got = tl.load(x + o + cols)\n  break",
    "bounded while": "o = row * pitch\nwhile o < n:\n"
    "  got += tl.load(x + o + cols)\n  o += 2 * pitch\n  o += 2 * pitch",
    "early return": "if row * pitch < 0 * n:\n  return\ngot = tl.load(x + row * pitch + cols)",
    "block pointer": "block = tl.make_block_ptr(x, (2, 16), (row * pitch, 1), (1, 0), (1, 16), "
    "(1, 0))\ngot = tl.load(block).reshape(16)",
}


@pytest.mark.parametrize("form", ADDRESSES)
def test_addresses_do_not_wrap(large, heads, form):
    assert torch.equal(run(ADDRESSES[form], large), heads.long())


def test_a_mask_is_widened_for_all_its_users(large, heads):
    body = "o = row * pitch + cols\nm = (o < n - 5) & (o >= 0)\n"
    body += "got = tl.where(m, tl.load(x + o, m), 111)"
    heads[-1, -5:] = 111
    assert torch.equal(run(body, large), heads.long())


def test_stores_and_debug_mode(large, heads):
    run("p = x + row * pitch + cols\ntl.store(p, tl.load(p) + 1)", large, debug=True)
    assert torch.equal(large.cpu(), heads + 1)


def remainder(value, divisor):
    return value - int(value / divisor) * divisor


WRAPPING = {
    "stored": ("o", lambda o: wrapped(o)),
    "cast": ("o.to(tl.int64)", lambda o: wrapped(o)),
    "compared": ("(o < 0).to(tl.int32)", lambda o: wrapped(o) < 0),
}
STOPPING = {
    "remainder": ("o % 7 + 6", lambda o: remainder(wrapped(o), 7) + 6),
    "quotient": ("o // 2**29 + 4", lambda o: int(wrapped(o) / 2**29) + 4),
    "shift": ("(o >> 29) + 4", lambda o: (wrapped(o) >> 29) + 4),
    "cast": ("(o * 0 + row * 2**30 * 4).to(tl.int64) + 3", lambda o: 3),
    "same type": ("(row * 2**30 * 4).to(tl.int32) + 3", lambda o: 3),
    "unsigned": ("(row.to(tl.uint32) * 2**31 * 2 + 3).to(tl.int32)", lambda o: 3),
    "hash in a condition": ("tl.where(row * 1103515245 < 0, 1, 2)", None),
}


@pytest.mark.parametrize("use", WRAPPING)
def test_other_users_keep_the_32_bit_value(large, heads, use):
    expression, model = WRAPPING[use]
    got = run(f"o = row * pitch\ngot = tl.load(x + o + cols).to(tl.int64) + {expression}", large)
    want = torch.tensor([int(model(row * PITCH)) for row in range(ROWS)])
    assert torch.equal(got, heads.long() + want[:, None])


@pytest.mark.parametrize("operation", STOPPING)
def test_widening_stops(large, heads, operation):
    expression, model = STOPPING[operation]
    model = model or (lambda o: 1 if wrapped(o // PITCH * 1103515245) < 0 else 2)
    got = run(f"o = row * pitch\ngot += tl.load(x + (o + ({expression})))", large)
    assert got[:, 0].tolist() == [heads[row, model(row * PITCH)].item() for row in range(ROWS)]


def test_an_unsigned_mask_wraps(large, heads):
    mask = "row.to(tl.uint32) * 2**31 * 2 == 0"
    assert torch.equal(run(f"got = tl.load(x + row * pitch + cols, {mask})", large), heads.long())


@despina.jit
def copy_rows(x, out, pitch, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(out + row * 16 + cols, tl.load(x + row * pitch + cols, cols < 16), cols < 16)


def test_only_a_large_tensor_gets_the_wide_variant(large, heads):
    out = torch.zeros_like(heads, device=large.device)
    narrow = copy_rows[(ROWS,)](heads.to(large.device), out, WIDTH, 16)
    wide = copy_rows[(ROWS,)](large, out.zero_(), PITCH, 16)
    assert torch.equal(out.cpu(), heads)
    assert "i64" not in narrow.asm["tile"]
    assert wide.hash != narrow.hash
    # A view counts for what it spans, not for the storage that it lies in.
    assert copy_rows[(2,)](large[2:], out, PITCH, 16) is narrow
    assert torch.equal(out[:2].cpu(), heads[2:])


def test_under_autotuning(large, heads):
    configs = [despina.Config({"BLOCK": block}) for block in (16, 32)]
    tuned = despina.autotune(configs, key=[])(copy_rows)
    for x in (heads.to(large.device), large):
        out = torch.zeros_like(heads, device=large.device)
        tuned[(ROWS,)](x, out, x.stride(0))
        assert torch.equal(out.cpu(), heads)


@despina.jit
def matmul(a, b, out, pitch, K):
    rows, ks = tl.arange(0, 64), tl.arange(0, 32)
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 32):
        left = tl.load(a + (rows[:, None] * pitch + (k + ks)[None, :]))
        total += tl.dot(left, tl.load(b + (k + ks)[:, None] * 64 + rows[None, :]))
    tl.store(out + rows[:, None] * 64 + rows[None, :], total)


def test_a_pipelined_product(device, backend):
    pitch = 2**25 + 2**20
    a = torch.empty((63 * pitch + 128,), dtype=torch.float16, device=device)
    a = a.as_strided((64, 128), (pitch, 1))
    left, right = whole(64, 128), whole(128, 64)
    out = torch.zeros((64, 64), device=device)
    compiled = matmul[(1,)](a.copy_(left), right.half().to(device), out, pitch, 128)
    assert torch.equal(out.cpu(), left @ right)
    assert "ptx" not in compiled.asm or "cp.async" in compiled.asm["ptx"]


def test_a_key_still_matches_a_hash_that_wraps(large):
    hashes = [wrapped(i * 1103515245) for i in range(16)]
    keys = torch.tensor(hashes, dtype=torch.int32, device=large.device)
    body = "i = tl.arange(0, 16)\ntl.store(x + i, 7, mask=tl.load(keys + i) == i * 1103515245)"
    kernel_of("x, keys", body)[(1,)](large, keys)
    assert large[0].tolist() == [7] * 16


def test_a_compiled_kernel_widens_too(large, heads):
    body = "row = tl.program_id(0)\ntl.store(out + row, tl.load(x + row * pitch))"
    out = torch.zeros(ROWS, dtype=torch.int8, device=large.device)
    compiled = kernel_of("x, out, pitch", body)[(1,)](large[0], out, PITCH)
    compiled[(ROWS,)](large, out, PITCH)
    assert out.tolist() == heads[:, 0].tolist()
