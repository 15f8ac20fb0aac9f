"""An exported launcher asks of the driver exactly what Despina's own launcher does."""

import contextlib
import copy
import math
import threading

import hypothesis.strategies as st
import pytest
import torch
from hypothesis import example, given, settings

import despina
import despina.language as tl
from despina.compiler import ASTSource
from despina.experimental import gluon
from despina.experimental.gluon import language as gl
from despina.experimental.gluon.language.nvidia import hopper
from despina.tools.tensor_descriptor import TensorDescriptor
from exporting import CPU, MATMUL, Launcher, Refused, Tensor, matmul, tiles
from mock_driver import OnCard

MEMORY = [torch.empty(1 << 16, dtype=torch.float32) for _ in range(3)]
A, B, C = MEMORY[0].view(torch.bfloat16), MEMORY[1].view(torch.bfloat16), MEMORY[2]


def hidden_layout(recipe):
    return [*"III" * bool(recipe["resident_programs"]), *["16Q"] * len(recipe["tensor_maps"])]


def on_card(value):
    if isinstance(value, TensorDescriptor):
        value = copy.copy(value)
        value.base = OnCard(value.base)
    return OnCard(value) if isinstance(value, torch.Tensor) else value


def compare(card, launch_compiled, launch_exported, layout, args):
    """Checks that both launch alike, hidden parameters too. Returns whether the guards held."""
    card.layout = []
    compiled = launch_compiled(*map(on_card, args))
    before = compiled.general_launches
    launch_compiled(*map(on_card, args))
    guards_hold = compiled.general_launches == before
    card.layout = [*layout, *hidden_layout((compiled if guards_hold else compiled.general).recipe)]
    launch_compiled(*map(on_card, args))
    launch_exported(*args)
    assert card.launches[-1] == card.launches[-2]
    return guards_hold


def test_guards_and_tensor_maps_agree_with_the_jit(card, tmp_path):
    exported = Launcher(despina.export(matmul, tmp_path, MATMUL, grid=tiles, target="sm_90"), card)
    types = {name: text.partition(":")[0] for name, text in MATMUL.items() if type(text) is str}
    aligned = {
        (index,): [["tt.divisibility", 16]]
        for index, name in enumerate(matmul.arg_names)
        if str(MATMUL[name]).endswith(":16")
    }
    source = ASTSource(matmul, types, {"bias": None, "TILE": 128}, aligned)
    compiled = despina.compile(source, "sm_90", {"num_warps": 8})
    assert compiled.recipe["tensor_maps"] and compiled.recipe["resident_programs"]

    def launch_compiled(*args):
        grid = tiles({"M": args[3], "N": args[4], "TILE": 128})
        compiled[grid](*args[:2], None, *args[2:], 128, stream=0)
        return compiled

    sizes = st.integers(1, 4000) | st.integers(1, 2**20)
    integers = st.integers(-40, 400) | st.integers(-(2**27), 2**27 - 1)
    outcomes = set()

    @settings(max_examples=300)
    @given(sizes, sizes, integers, integers, integers, st.booleans())
    @example(4096, 256, 256, 256, 0, False)
    @example(9, 457, 1, 79, 104, True)  # they collide only past the storage's end
    def check(m, n, k, pitch, first_row, overlaps):
        out = MEMORY[0] if overlaps else C
        args = A, B, out, m, 16 * n, 16 * k, 16 * pitch, first_row
        outcomes.add(compare(card, launch_compiled, exported, "QQQiiiii", args))

    check()
    assert outcomes == {True, False}


@despina.jit
def described(left, right, out, K):
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        total += tl.dot(left.load([tl.program_id(0) * 64, k]), right.load([k, 0]))
    out.store([tl.program_id(0) * 64, 0], total)


def test_descriptors(card, tmp_path):
    def arguments(rows, depth):
        shapes = (A, rows, depth), (B, depth, 64), (C, rows, 64)
        return [TensorDescriptor(x, [m, n], [n, 1], [64, 64]) for x, m, n in shapes] + [depth]

    def grid(meta):
        return (despina.cdiv(meta["left"].shape[0], 64),)

    variant = dict(zip(described.arg_names, arguments(100, 128), strict=True))
    exported = Launcher(
        despina.export(described, tmp_path, variant, grid=grid, target="sm_90"), card
    )
    for rows, depth in (100, 128), (333, 80):
        assert compare(card, described[grid], exported, "Qiiq" * 3 + "i", arguments(rows, depth))
    wrong = arguments(100, 128)
    wrong[1].strides = [68, 1]
    with pytest.raises(Refused, match="stride 0 of 'right' must be a multiple of 8"):
        exported(*wrong)


@gluon.jit
def cleared(out):
    zeros = gl.zeros(out.block_shape, out.dtype)
    buffer = gl.allocate_shared_memory(out.dtype, out.block_shape, out.layout, zeros)
    hopper.fence_async_shared()
    hopper.tma.async_atomic_add(out, [gl.program_id(0) * 64, 0], buffer)
    hopper.tma.store_wait(0)


def test_a_gluon_kernel_with_a_cluster(card, tmp_path):
    layout = gl.NVMMASharedLayout(64, 32, cga_layout=[[1, 0]])
    out = gluon.nvidia.hopper.TensorDescriptor(C, [100, 64], [64, 1], [64, 64], layout)
    variant = {"out": out, "num_ctas": 2}
    exported = Launcher(despina.export(cleared, tmp_path, variant, grid=(2,), target="sm_90"), card)
    assert compare(card, lambda out: cleared[(2,)](out, num_ctas=2), exported, "Qiiq", [out])


@despina.jit
def scalars(
    out,
    half: tl.float16,
    brain: tl.bfloat16,
    single,
    double: tl.float64,
    flag,
    byte: tl.int8,
    word: tl.uint32,
    pair,
):
    tl.store(out, half + brain + single + double + flag + byte + word + pair[0] + pair[1])


def test_scalars_are_passed_as_the_jit_passes_them(card, tmp_path):
    variant = dict(
        zip(scalars.arg_names, [C, *[0.5] * 4, True, 3, 3, (2**40 + 1, 0.5)], strict=True)
    )
    exported = Launcher(despina.export(scalars, tmp_path, variant, grid=(1,), target="sm_80"), card)
    edges = [65519.9, 65520.0, 2.0**-25, 2.0**-24 * 1.5, 1 + 2.0**-8, 3.4028235677973366e38, -0.0]
    floats = st.floats(allow_nan=False) | st.floats(-1e5, 1e5) | st.sampled_from(edges)

    @settings(max_examples=200)
    @given(floats, st.booleans(), st.integers(-64, 63), st.integers(1, 2**31 - 1))
    def check(real, flag, byte, word):
        args = C, real, real, real, real, flag, 2 * byte + 1, 2 * word + 1, (-(2**40) - 1, real)
        compare(card, scalars[(1,)], lambda *all: exported(*all[:-1], *all[-1]), "QHHIQBbIqI", args)

    check()
    card.layout = "Qe"
    exported(C, *[math.nan] * 4, True, 3, 3, 0, 0.0)
    assert math.isnan(card.launches[-1].parameters[1])
    with pytest.raises(Refused, match="'byte' must be from -128 to 127"):
        exported(C, *[0.0] * 4, True, 128, 3, 0, 0.0)


@despina.jit
def put(out):
    tl.store(out, 1)


GRIDS = [
    lambda a, b: a // b + a % b * (a >> 3),
    lambda a, b: min(a, b, 7) - max(-a, abs(b)) if a > b or not b else (a & 12 | b ^ 5),
    lambda a, b: despina.next_power_of_2(a) + math.ceil(a / b) - (3 << b.bit_length()),
    lambda a, b: a * b * b if isinstance(a, int) and a not in (2, 3) else 100 - (b <= a),
]


def test_a_grid_is_computed_as_python_computes_it(card, tmp_path):
    def grid(meta):
        return (meta["WHICH"] + 1, GRIDS[meta["WHICH"]](meta["a"], meta["b"]) % 65521 + 1)

    @despina.jit
    def chosen(out, WHICH: tl.constexpr):
        tl.store(out, WHICH)

    variants = [{"out": "*fp32", "WHICH": which} for which in range(len(GRIDS))]
    options = {"grid": grid, "target": "sm_90", "extra": ["a", "b", "WHICH"]}
    exported = Launcher(despina.export(chosen, tmp_path, variants, **options), card)
    integers = st.integers(-9, 9) | st.integers(-(2**20), 2**20)

    @settings(max_examples=300)
    @given(st.integers(0, len(GRIDS) - 1), integers, integers.filter(bool))
    def check(which, a, b):
        exported(C, which, a, b)
        assert card.launches[-1].grid == (*grid({"WHICH": which, "a": a, "b": b}), 1)

    check()
    for which, a, b in (0, 5, 0), (3, 2**40, 2**40):
        with pytest.raises(Refused, match="overflows, or divides by zero"):
            exported(C, which, a, b)


def test_what_no_variant_fits_is_refused_with_the_reason(card, tmp_path):
    options = {"grid": tiles, "target": "sm_90", "general": False}
    variant = MATMUL | {"when": "M < 9000", "bias": "*fp32:16"}
    exported = Launcher(despina.export(matmul, tmp_path, variant, **options), card)
    bias = torch.empty(256)
    good = dict(zip(matmul.arg_names, [A, B, bias, C, 256, 256, 64, 64, 0], strict=False))
    unbounded = Tensor(B.data_ptr() - 4096, 0, exported.convert(C).dtype)
    for change, reason in [
        ({"a": A.view(torch.float16)}, "'a' must be a tensor of bfloat16"),
        ({"a": None}, "'a' must be a tensor of bfloat16"),
        ({"b": B[4:]}, "'b' must be aligned to 16 bytes"),
        ({"N": 200}, "'N' must be a multiple of 16"),
        ({"M": 2**31}, "'M' must be from -2147483648 to 2147483647"),
        ({"M": 9000}, "its condition must hold: M < 9000"),
        ({"M": -500}, "the grid must be from"),
        ({"pitch": -64}, "a launch guard fails"),
        ({"bias": C}, "'bias' and 'c' may overlap"),
        ({"c": unbounded}, "it needs the bytes of each tensor"),
    ]:
        with pytest.raises(Refused, match=f"(?s)no exported variant of 'matmul' fits.*{reason}"):
            exported(*(good | change).values())
    with pytest.raises(Refused, match="no code for this device: it was exported for sm_90"):
        exported(*good.values(), device=CPU)
    exported(*(good | {"M": 0}).values())
    assert not card.launches


@pytest.mark.parametrize(("chip", "threads"), [(90, 384), (89, 256), (120, 256), (75, None)])
def test_a_card_takes_the_newest_code_that_it_can_run(card, tmp_path, chip, threads):
    card.controls.capability = chip
    options = {"grid": tiles, "target": ["sm_80", "sm_90"], "general": False}
    exported = Launcher(despina.export(matmul, tmp_path, MATMUL, **options), card)
    if threads:
        exported(A, B, C, 256, 256, 64, 64, 0)
        assert card.launches[0].threads == threads
    else:
        with pytest.raises(Refused, match="exported for sm_90, sm_80"):
            exported(A, B, C, 256, 256, 64, 64, 0)


def test_cards_streams_threads_and_the_drivers_errors(card, tmp_path):
    variant = {"out": "*fp32", "launch_cooperative_grid": True}
    exported = Launcher(despina.export(put, tmp_path, variant, target="sm_90"), card)
    assert card.controls.initializations == 0
    card.controls.refuses_cubins = 1
    exported(C, 2, 3, 4, stream=0x1230)
    context = card.current_context()
    exported(C, 1, 1, 1, device=1)
    assert card.current_context() == context
    thread = threading.Thread(target=exported, args=(C, 1, 1, 1))
    thread.start()
    thread.join()
    assert card.launches[0] == (0, (2, 3, 4), 128, 0, 0x1230, True, [])
    assert [launch.device for launch in card.launches] == [0, 1, 0]
    assert card.controls.ptx_loads == 2

    with pytest.raises(RuntimeError, match="cannot find the GPU for 'put'"):
        exported(C, 1, 1, 1, device=2)
    card.controls.launch_result = 700
    with pytest.raises(RuntimeError, match=r"cannot launch the kernel.*ILLEGAL_ADDRESS"):
        exported(C, 1, 1, 1)


@despina.jit
def apply_ptx(out, TEXT: tl.constexpr):
    tl.store(out, tl.inline_asm_elementwise(TEXT, "=r,f", [tl.load(out)], tl.float32, True, 1))


@pytest.mark.parametrize(
    ("text", "is_portable"),
    [
        ("mov.b32 $0, $1;", True),
        ("{.reg .b8 b; cvt.rn.satfinite.e2m1x2.f32 b, $1, $1; cvt.u32.u8 $0, b;}", False),
    ],
)
def test_blackwell_code_serves_later_chips_unless_it_cannot(card, tmp_path, text, is_portable):
    variant = {"out": "*fp32", "TEXT": text}
    exported = Launcher(despina.export(apply_ptx, tmp_path, variant, grid=1, target="sm_100"), card)
    card.controls.capability = 120
    with contextlib.nullcontext() if is_portable else pytest.raises(Refused, match="no code for"):
        exported(C)
    assert len(card.launches) == is_portable


@despina.jit
def fetch_then_wait(out, WAITS: tl.constexpr):
    value = tl.load(out + 1)
    if WAITS:
        tl.extra.cuda.gdc_wait()
    tl.store(out, value)


@pytest.mark.parametrize(
    ("options", "is_captured", "driver", "is_early"),
    [
        ({"WAITS": False}, True, 12030, True),
        ({"WAITS": False}, False, 12020, True),
        ({"WAITS": False, "launch_pdl": True}, False, 12020, True),
        ({"WAITS": False, "launch_pdl": True}, True, 12020, False),
        ({"WAITS": False, "launch_cooperative_grid": True}, True, 12030, False),
        ({"WAITS": True}, True, 12030, False),
        ({"WAITS": True, "launch_pdl": True}, True, 12030, True),
        ({"WAITS": True, "launch_pdl": True, "arch": "sm80"}, False, 12030, False),
    ],
    ids=str,
)
def test_both_start_a_kernel_early_only_if_it_waits(
    card, tmp_path, options, is_captured, driver, is_early
):
    card.controls.version = driver
    target = "sm_80" if "arch" in options else "sm_90"
    variant = {"out": "*fp32", **options}
    exported = Launcher(despina.export(fetch_then_wait, tmp_path, variant, target=target), card)
    compiled = despina.jit(fetch_then_wait.fn)[(1,)](OnCard(C), **options)
    card.controls.early_starts = 0
    card.controls.capturing_stream = 0x1230 * is_captured
    compiled[(1,)](OnCard(C), options["WAITS"], stream=0x1230)
    assert card.controls.early_starts == is_early
    exported(C, 1, 1, 1, stream=0x1230)
    assert card.controls.early_starts == 2 * is_early
