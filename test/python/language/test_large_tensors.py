"""Offsets into a tensor past 2^31 elements need no cast, and all other arithmetic still wraps.

The large tensor is allocated and almost never touched, so on the host it takes no memory.
"""

import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import despina
import despina.language as tl
from despina.runtime.errors import ExecutionError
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
    "cast": "got = tl.load(x + (row * pitch).to(tl.int64) + cols)",
    "cast to itself": "got = tl.load(x + (row * pitch + cols).to(tl.int32))",
    "cast down": "got = tl.load(x + (row.to(tl.int64) * pitch).to(tl.int32) + cols)",
    "unsigned": "got = tl.load(x + (row.to(tl.uint32) * pitch * 4).to(tl.int64) // 4 + cols)",
    "taken apart": "o = row * pitch + cols\ngot = tl.load(x + (o // 1000 * 1000 + o % 1000))",
    "odd pitch": "o = row * (PITCH - 1) + row + cols\ngot = tl.load(x + o // 7 * 7 + o % 7)",
    "remainder": "got = tl.load(x + row * pitch + (row * pitch + cols) % pitch)",
    "shifts": "got = tl.load(x + ((row * (pitch >> 4) << 6 >> 2) | cols))",
    "paged": "o = row * pitch\ngot = tl.load(x + (o >> 12 << 12) + (o & 4095) + cols)",
    "aligned down": "got = tl.load(x + ((row * pitch + 5) & -16) + ((cols ^ 1) ^ 1))",
    "swizzled": "got = tl.load(x + ((row * pitch + (cols ^ 1)) ^ 1))",
    "cdiv": "got = tl.load(x + tl.cdiv(row * pitch - 3, 16) * 16 + cols)",
    "summed": "got = tl.load(x + tl.sum(tl.where(cols < row, pitch, 0)) + cols)",
    "scanned": "o = tl.cumsum(tl.where(cols < row, pitch, 0))\ngot = tl.load(x + tl.max(o) + cols)",
    "unsigned constant": "s = 3 * PITCH\ngot = tl.load(x + (row * s).to(tl.int64) // 3 + cols)",
    "through an integer": "a = x.to(tl.int64) + (row * pitch + cols)\n"
    "got = tl.load(a.to(tl.pointer_type(tl.int8)))",
    "trip count": "p = x + cols\nfor _ in range(tl.cdiv(3 * pitch, pitch)):\n"
    "  got = tl.load(x + row * pitch + cols)",
    "block offset": "block = tl.make_block_ptr(x, (n,), (1,), (row * pitch,), (16,), (0,))\n"
    "got = tl.load(block, boundary_check=(0,))",
    "advanced block": "block = tl.make_block_ptr(x, (1, n), (0, 1), (0, 0), (1, 16), (1, 0))\n"
    "for _ in range(row):\n  block = block.advance((0, pitch))\n"
    "got = tl.load(block, boundary_check=(1,)).reshape(16)",
    "block's row": "block = tl.make_block_ptr(x, (4, 16), (pitch, 1), (row * pitch // pitch, 0), "
    "(1, 16), (1, 0))\ngot = tl.load(block, boundary_check=(0,)).reshape(16)",
    "descriptor": "got = tl.make_tensor_descriptor(x, [n], [1], [16]).load([row * pitch])",
    "computed extent": "d = tl.make_tensor_descriptor(x, [1, 4 * pitch], [16, 1], [1, 16])\n"
    "got = d.load([0, row * pitch]).reshape(16)",
}


@pytest.mark.parametrize("form", ADDRESSES)
def test_addresses_do_not_wrap(large, heads, form):
    assert torch.equal(run(ADDRESSES[form], large), heads.long())


def _quotient(a, b):
    return abs(a) // b * (1 if a >= 0 else -1)


#: Each as the kernel spells it, and as exact arithmetic. `b` is another offset.
STEPS = [
    ("{a} + {b}", lambda a, b: a + b),
    ("{a} - {b}", lambda a, b: a - b),
    ("{a} * 12", lambda a, b: a * 12),
    ("{a} << 3", lambda a, b: a << 3),
    ("{a} >> 2", lambda a, b: a >> 2),
    ("{a} // 1000", lambda a, b: _quotient(a, 1000)),
    ("{a} % pitch", lambda a, b: a - _quotient(a, PITCH) * PITCH),
    ("tl.cdiv({a}, 48)", lambda a, b: _quotient(a + 47, 48)),
    ("{a} & -64", lambda a, b: a & -64),
    ("{a} & 1023", lambda a, b: a & 1023),
    ("{a} | 5", lambda a, b: a | 5),
    ("{a} ^ 3", lambda a, b: a ^ 3),
    ("-{a}", lambda a, b: -a),
    ("tl.abs({a})", lambda a, b: abs(a)),
    ("tl.minimum({a}, {b})", min),
    ("tl.where({a} > {b}, {a}, {b})", max),
    ("{a}.to(tl.int64)", lambda a, b: a),
]


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 9)), min_size=1, max_size=6))
def test_any_arithmetic_on_an_offset_is_exact(steps):
    """The kernel subtracts the exact result from its own, and so should move nowhere."""
    lines = ["v0 = row * pitch + cols", "v1 = cols * 7 - row"]
    places = list(itertools.product(range(ROWS), range(WIDTH)))
    values = [[row * PITCH + c for row, c in places], [c * 7 - row for row, c in places]]
    for (text, model), other in steps:
        a, b = len(values) - 1 if len(values) > 2 else 0, other % len(values)
        lines.append(f"v{len(values)} = " + text.format(a=f"v{a}", b=f"v{b}"))
        values.append(list(map(model, values[a], values[b])))
    lines.append(f"p = x + (v{len(values) - 1} - tl.load(exact + row * 16 + cols))")
    lines.append("p += (x + v0).to(tl.int64) - x.to(tl.int64) - row.to(tl.int64) * pitch - cols")
    lines.append("tl.store(exact + row * 16 + cols, p.to(tl.int64) - x.to(tl.int64))")
    body = "\n".join(["row, cols = tl.program_id(0), tl.arange(0, 16)", *lines])
    exact = torch.tensor(values[-1])
    kernel_of("x, exact, pitch", body)[(ROWS,)](torch.empty(2**31, dtype=torch.int8), exact, PITCH)
    assert not exact.any()


BOUNDS = {
    "spelled again": "row * pitch + cols < n - 5",
    "moved across": "cols < n - 5 - pitch * row",
    "computed size": "row * pitch + cols < 3 * pitch + 11",
    "constant size": "row * pitch + cols < 3 * PITCH + 11",
    "in bytes": "(row * pitch + cols) * 4 < 4 * n - 20",
    "another product": "row * (pitch // 2) * 2 + cols < n - 5",
    "a quotient": "((row * pitch + cols) // pitch < 3) | (cols < 11)",
}


@pytest.mark.parametrize("bound", BOUNDS)
def test_masks_bound_the_whole_offset(large, heads, bound):
    heads[-1, -5:] = 0
    got = run(f"got = tl.load(x + row * pitch + cols, {BOUNDS[bound]})", large)
    assert torch.equal(got, heads.long())


HASHES = {
    "of a lane": (
        "cols * 1103515245 + 12345 > 0",
        lambda o, c: wrapped(c * 1103515245 + 12345) > 0,
    ),
    "of the offset": ("o * 747796405 < 0", lambda o, c: wrapped(o * 747796405) < 0),
    "by an argument": ("o * pitch > 0", lambda o, c: wrapped(o * PITCH) > 0),
    "by a small factor": ("o * 31 > 0", lambda o, c: wrapped(o * 31) > 0),
    "under a wide limit": (
        "o * 747796405 < n - 3 * PITCH",
        lambda o, c: wrapped(o * 747796405) < WIDTH,
    ),
    "unsigned": (
        "o.to(tl.uint32) * 2654435761 < 3000000000",
        lambda o, c: o * 2654435761 % 2**32 < 3000000000,
    ),
    "shifted": ("(o ^ (o << 13)) > 0", lambda o, c: wrapped(o ^ (o << 13)) > 0),
}


@pytest.mark.parametrize("hash", HASHES)
def test_a_hash_in_a_mask_wraps(large, heads, hash):
    mask, model = HASHES[hash]
    kept = [[model(row * PITCH + c, c) for c in range(WIDTH)] for row in range(ROWS)]
    got = run(f"o = row * pitch + cols\ngot = tl.load(x + o, {mask})", large)
    assert torch.equal(got, heads * torch.tensor(kept).long())


INDICES = {
    "a group's": ("o // 2**28", lambda o: o // 2**28),
    "a column's": ("o % 13", lambda o: o % 13),
    "hashed": ("o * pitch % 7 + 6", lambda o: remainder(wrapped(o * PITCH), 7) + 6),
    "wrapped": ("o * 2**28 // 2**28 + 8", lambda o: wrapped(o * 2**28) // 2**28 + 8),
}


@pytest.mark.parametrize("index", INDICES)
def test_an_index_into_a_small_tensor(large, index):
    expression, model = INDICES[index]
    body = "row = tl.program_id(0)\no = row * pitch + 3\ntl.store(x + o, 0)\n"
    body += f"tl.store(out + row, tl.load(table + ({expression})))"
    out, table = torch.zeros(ROWS, device=large.device), torch.arange(16, device=large.device)
    kernel_of("x, table, out, pitch", body)[(ROWS,)](large, table, out, PITCH)
    assert out.tolist() == [model(row * PITCH + 3) for row in range(ROWS)]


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
    "remainder": ("h % 7 + 6", lambda h: remainder(h, 7) + 6),
    "shift": ("(h >> 29) + 4", lambda h: (h >> 29) + 4),
    "bits": ("(h ^ (h >> 16)) & 15", lambda h: (h ^ (h >> 16)) & 15),
    "magnitude": ("tl.abs(h) % 13", lambda h: abs(h) % 13),
    "unsigned": ("(h * pitch).to(tl.uint32) % 13", lambda h: h * PITCH % 2**32 % 13),
    "truncated": (
        "(row.to(tl.int64) * 1103515245).to(tl.int32) % 7 + 6",
        lambda h: remainder(h, 7) + 6,
    ),
    "a field": ("((row.to(tl.int64) << 40) | 3).to(tl.int32)", lambda h: 3),
    "hash in a condition": ("tl.where(h < 0, 1, 2)", lambda h: 1 if h < 0 else 2),
}


@pytest.mark.parametrize("use", WRAPPING)
def test_other_users_keep_the_32_bit_value(large, heads, use):
    expression, model = WRAPPING[use]
    got = run(f"o = row * pitch\ngot = tl.load(x + o + cols).to(tl.int64) + {expression}", large)
    want = torch.tensor([int(model(row * PITCH)) for row in range(ROWS)])
    assert torch.equal(got, heads.long() + want[:, None])


@pytest.mark.parametrize("operation", STOPPING)
def test_a_hash_in_an_offset_wraps(large, heads, operation):
    expression, model = STOPPING[operation]
    body = f"h = row * 1103515245\ngot += tl.load(x + (row * pitch + ({expression})))"
    want = [heads[row, model(wrapped(row * 1103515245))].item() for row in range(ROWS)]
    assert run(body, large)[:, 0].tolist() == want


#: `key` is loaded, `mul` and `n` are arguments, and each has a model in exact arithmetic.
BUCKETS = {
    "by an argument": (
        "(key * mul % n + n) % n",
        lambda key, i: wrapped(key * 1103515245) % 101,
    ),
    "of a lane": (
        "tl.abs((i + 987654) * mul % n)",
        lambda key, i: abs(wrapped((i + 987654) * 1103515245)) % 101,
    ),
    "probed": (
        "tl.abs(key * mul + i) % (n - 1)",
        lambda key, i: abs(wrapped(key * 1103515245 + i)) % 100,
    ),
    "by a small factor": (
        "tl.abs(key * 31 * 31 * 31 % n)",
        lambda key, i: abs(wrapped(key * 31**3)) % 101,
    ),
    "in a loop": (
        "tl.abs(h % n)",
        lambda key, i: abs(wrapped((i + 987654) * 31**8 + i * (31**8 - 1) // 30)) % 101,
    ),
    "by shifts": (
        "tl.abs((key << 15) - key) % n",
        lambda key, i: abs(wrapped(key * 32767)) % 101,
    ),
    "top bits": ("(key * mul >> 27) + 16", lambda key, i: (wrapped(key * 1103515245) >> 27) + 16),
    "middle bits": ("(key * 40503 >> 28) & 63", lambda key, i: wrapped(key * 40503) >> 28 & 63),
    "unsigned": ("(key * mul).to(tl.uint32) % 101", lambda key, i: key * 1103515245 % 2**32 % 101),
    "a field": ("key.to(tl.uint32) << 30 >> 6 >> 24", lambda key, i: key % 4),
}


@pytest.mark.parametrize("form", BUCKETS)
def test_a_bucket_does_not_depend_on_the_storage(device, form):
    expression, model = BUCKETS[form]
    body = "i = tl.arange(0, 16)\nkey, h = tl.load(keys + i), i + 987654\n"
    body += f"for _ in range(8):\n  h = h * 31 + i\ntl.store(keys + i, tl.load(x + ({expression})))"
    table = torch.empty(2**31, dtype=torch.int8, device=device)[:101].copy_(torch.arange(101))
    keys = torch.arange(16, dtype=torch.int32, device=device) + 987654
    kernel_of("x, keys, mul, n", body)[(1,)](table, keys, 1103515245, 101)
    assert keys.tolist() == [model(987654 + i, i) for i in range(16)]


@pytest.mark.parametrize("size", [50256, 50257, 2**24 + 1])
@pytest.mark.parametrize(
    ("expression", "model"),
    [
        ("row * V >> 1", lambda o: o >> 1),
        ("row * V & ~15", lambda o: o & ~15),
        ("(row * V).to(tl.int64)", lambda o: o),
        ("(row * V + 15) % (V * 200000)", lambda o: o + 15),
        ("(row * V).to(tl.uint32) // 2", lambda o: o // 2),
        ("(row * V).to(tl.uint32) >> 1", lambda o: o // 2),
    ],
)
def test_an_odd_stride_is_no_hash(expression, model, size):
    row, out = 5 * 10**9 // size, torch.zeros(1, dtype=torch.int64)
    body = f"tl.store(out, (x + ({expression})).to(tl.int64) - x.to(tl.int64))"
    kernel_of("x, out, row", body, V=size)[(1,)](torch.empty(2**31, dtype=torch.int8), out, row)
    assert out.item() == model(row * size)


#: Each could be an offset or a hash. `@` is the value in doubt, and `v` what it comes to.
DOUBTS = {
    "a ring, or probing": ("a * b + i", "tl.abs(@ % n)", lambda v: abs(v) % 101),
    "split, or hashed twice": (
        "(key + i) * b",
        "tl.abs(@ // n % 7) * 101 + tl.abs(@ % n)",
        lambda v: abs(v) // 101 % 7 * 101 + abs(v) % 101,
    ),
    "swizzled, or salted": ("a * b", "(@ ^ n) + 0 * i", lambda v: v ^ 101),
    "a page, or top bits": ("a * b", "(@ >> 24 << 24) + 0 * i", lambda v: v >> 24 << 24),
}


@pytest.mark.backends("reference", "native", "sim:sm_90")
@pytest.mark.parametrize("form", DOUBTS)
def test_what_could_be_either_is_refused_if_it_overflows(backend, form):
    value, use, model = DOUBTS[form]

    def offsets(spelling, a):
        body = "i, key = tl.arange(0, 16), tl.load(keys)\n"
        body += f"v = {spelling}\np = x + ({use.replace('@', 'v')})\n"
        body += "tl.store(out + i, p.to(tl.int64) - x.to(tl.int64))"
        out, keys = torch.zeros(16, dtype=torch.int64), torch.tensor([a], dtype=torch.int32)
        large = torch.empty(2**31, dtype=torch.int8)
        kernel_of("x, out, keys, a, b, n", body)[(1,)](large, out, keys, a, 1000003, 101)
        return out.tolist()

    def exact(a):
        return [eval(value, {"a": a, "key": a, "b": 1000003, "i": i}) for i in range(16)]

    assert offsets(value, 1234) == list(map(model, exact(1234)))
    with pytest.raises(ExecutionError, match="either an offset into a large tensor or a hash"):
        offsets(value, 7654)
    as_offset = value.replace("* b", "* b.to(tl.int64)")
    assert offsets(as_offset, 7654) == list(map(model, exact(7654)))
    as_hash = f"({value}).to(tl.int32, bitcast=True)"
    assert offsets(as_hash, 7654) == [model(wrapped(each)) for each in exact(7654)]


@pytest.mark.backends("native")
def test_a_product_of_data_under_a_wide_limit_is_refused_if_it_overflows(large, heads):
    body = "got = tl.load(x + row * pitch + cols, (tl.load(one) + {}) * pitch < n)"
    assert torch.equal(run(body.format(1), large), heads.long())
    with pytest.raises(ExecutionError, match="or a hash"):
        run(body.format(4), large)


@pytest.mark.backends("native")
@pytest.mark.parametrize(
    "hash", ["(cols + 9) * pitch", "(row * pitch + cols) * 31", "(row + 9) * pitch"]
)
def test_an_unknown_hash_under_a_wide_limit_is_refused(large, hash):
    with pytest.raises(ExecutionError, match="or a hash"):
        run(f"got = tl.load(x + row * pitch + cols, {hash} < n)", large)


@pytest.mark.backends("native")
def test_the_number_of_a_page_is_right_or_refused():
    def page(offset, row):
        body = f"p = x + (({offset}).to(tl.uint32) >> 12)\n"
        body += "tl.store(out, p.to(tl.int64) - x.to(tl.int64))"
        out, large = torch.tensor([row]), torch.empty(2**31, dtype=torch.int8)
        kernel_of("x, out, row, pitch", body)[(1,)](large, out, row, 1000003)
        return out.item()

    assert page("row * pitch", 4000) == 4000 * 1000003 >> 12
    with pytest.raises(ExecutionError, match="or a hash"):
        page("row * pitch", 7654)
    assert page("tl.load(out).to(tl.int32) * pitch", 7654) == 7654 * 1000003 % 2**32 >> 12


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
    # A view counts for what follows it in its storage, or for what comes before, and not for both.
    assert copy_rows[(ROWS,)](large[0], out.zero_(), PITCH, 16) is wide
    assert torch.equal(out.cpu(), heads)
    assert copy_rows[(ROWS,)](large[-1], out.zero_(), -PITCH, 16) is wide
    assert torch.equal(out.cpu(), heads.flip(0))
    middle = large.as_strided((WIDTH,), (1,), 3 * 2**29)
    assert copy_rows[(1,)](middle, out, PITCH, 16) is narrow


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


@despina.jit
def described_matmul(a, b, out, batches, rows, pitch, K):
    left = tl.make_tensor_descriptor(a, [batches * rows, K], [pitch, 1], [128, 64])
    right = tl.make_tensor_descriptor(b, [K, 128], [128, 1], [64, 128])
    i, total = tl.arange(0, 128), tl.zeros((128, 128), tl.float32)
    for k in range(tl.cdiv(K, 64)):
        total += tl.dot(left.load([tl.program_id(0) * 128, k * 64]), right.load([k * 64, 0]))
    tl.store(out + i[:, None] * 128 + i[None, :], total)


@despina.jit
def grouped_matmul(a, b, out, M, N, K):
    columns, in_group = tl.cdiv(N, 128), 8 * tl.cdiv(N, 128)
    first = tl.program_id(0) // in_group * 8
    height = min(tl.cdiv(M, 128) - first, 8)
    i = (first + tl.program_id(0) % in_group % height) * 128 + tl.arange(0, 128)
    j = tl.program_id(0) % in_group // height % columns * 128 + tl.arange(0, 128)
    ks, total = tl.arange(0, 64), tl.zeros((128, 128), tl.float32)
    left, right = a + (i % M)[:, None] * K + ks[None, :], b + ks[:, None] * N + (j % N)[None, :]
    for k in range(tl.cdiv(K, 64)):
        rest = K - k * 64
        total += tl.dot(tl.load(left, ks[None, :] < rest), tl.load(right, ks[:, None] < rest))
        left, right = left + 64, right + 64 * N
    tl.store(out + i[:, None] * N + j[None, :], total, (i < M)[:, None] & (j < N)[None, :])


@pytest.mark.parametrize("kernel", [described_matmul, grouped_matmul], ids=lambda k: k.__name__)
def test_a_matmul_keeps_its_tensor_maps(kernel):
    signature = dict.fromkeys(kernel.arg_names, "i32") | {
        "a": "*fp16",
        "b": "*fp16",
        "out": "*fp32",
    }
    promises = [["tt.divisibility", 16], ["despina.large", True]]
    attrs = {(index,): promises for index in range(len(signature))}
    source = despina.compiler.ASTSource(kernel, signature, attrs=attrs)
    assert len(despina.compile(source, "sm_90", {"num_warps": 8}).recipe["tensor_maps"]) == 3


def test_a_key_still_matches_a_hash_that_wraps(large):
    hashes = [wrapped(i * 1103515245) for i in range(16)]
    keys = torch.tensor(hashes, dtype=torch.int32, device=large.device)
    body = "i = tl.arange(0, 16)\ntl.store(x + i, 7, mask=tl.load(keys + i) == i * 1103515245)"
    kernel_of("x, keys", body)[(1,)](large, keys)
    assert large[0].tolist() == [7] * 16


def test_a_compiled_kernel_widens_too(large, heads):
    body = "row = tl.program_id(0)\ntl.store(out + row, tl.load(x + row * pitch))"
    out = torch.zeros(ROWS, dtype=torch.int8, device=large.device)
    compiled = kernel_of("x, out, pitch", body)[(1,)](large[3].clone(), out, PITCH)
    compiled[(ROWS,)](large, out, PITCH)
    assert out.tolist() == heads[:, 0].tolist()
