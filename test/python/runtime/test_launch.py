"""Binding, specialising and launching: each argument arrives, and picks the right code."""

import copy
import gc
import math
import threading
import weakref
from typing import NamedTuple

import hypothesis
import numpy
import pytest
import torch
from hypothesis import strategies as st

import despina
import despina.language as tl
from despina.tools.tensor_descriptor import TensorDescriptor


@despina.jit
def put(out, value):
    tl.store(out, value)


@despina.jit
def put_constant(out, VALUE: tl.constexpr):
    tl.store(out, VALUE)


@despina.jit
def scale(x, out, n, factor=2.0, BLOCK: tl.constexpr = 64):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) * factor, mask=i < n)


def variants(kernel):
    return sum(len(caches[0]) for caches in kernel.device_caches.values())


@pytest.mark.parametrize(
    ("value", "spelling"),
    [
        (1, "constexpr"),
        (-7, "i32"),
        (2**31 - 1, "i32"),
        (2**31, "i64"),
        (-(2**63), "i64"),
        (2**63 + 5, "u64"),
        (True, "u1"),
        (False, "u1"),
        (numpy.int64(48), "i32"),
    ],
)
def test_an_integer_gets_the_narrowest_type(device, value, spelling):
    out = torch.full((1,), 99, dtype=torch.int64, device=device)
    compiled = put[(1,)](out, value)
    assert compiled.src.signature["value"] == spelling
    assert out.item() % 2**64 == int(value) % 2**64


def test_any_number_arrives(device):
    @hypothesis.given(st.integers(-(2**63), 2**63 - 1), st.floats(width=32, allow_nan=False))
    def check(integer, real):
        integers = torch.zeros(1, dtype=torch.int64, device=device)
        reals = torch.zeros(1, device=device)
        put[(1,)](integers, integer)
        put[(1,)](reals, real)
        assert (integers.item(), reals.item()) == (integer, real)

    check()


def test_annotations_fix_the_type(device):
    @despina.jit
    def kernel(out, a: tl.int64, b: tl.uint8, c: tl.float64, d: "tl.float16", e: tl.bfloat16):
        tl.store(out, a << 40)
        tl.store(out + 1, b)
        tl.store(out + 2, c)
        tl.store(out + 3, d)
        tl.store(out + 4, e)

    out = torch.zeros(5, dtype=torch.float64, device=device)
    kernel[(1,)](out, 1, 200, 0.1, 0.1, 3)
    assert out.tolist() == [2.0**40, 200, 0.1, float(numpy.float16(0.1)), 3]


def test_equal_constants_of_different_kinds_get_their_own_code(device):
    @despina.jit
    def kernel(out, VALUE: tl.constexpr):
        tl.store(out, VALUE[0])

    out = torch.zeros(1, device=device)
    for value in (0, 0.0, -0.0, False, 0.0, 0):
        kernel[(1,)](out, (value,))
        assert math.copysign(1, out.item()) == math.copysign(1, value)
    assert variants(kernel) == 4


@pytest.mark.parametrize(
    ("options", "count"),
    [({}, 3), ({"do_not_specialize": ["value"]}, 1), ({"do_not_specialize_on_alignment": [1]}, 2)],
)
def test_specialisation_can_be_turned_off(options, count):
    kernel = despina.jit(put.fn, **options)
    out = torch.zeros(1, dtype=torch.int32)
    for value in (1, 3, 5, 0, 16, 32):
        kernel[(1,)](out, value)
        assert out.item() == value
    assert variants(kernel) == count


def test_a_misaligned_tensor_gets_its_own_code(device):
    x = torch.randn(257, device=device)
    out = torch.zeros(256, device=device)
    aligned = scale[(1,)](x[:-1], out, 256, BLOCK=256)
    shifted = scale[(1,)](x[1:], out, 256, BLOCK=256)
    assert aligned is not shifted
    assert torch.equal(out, x[1:] * 2)


def test_keywords_defaults_and_a_grid_function(device):
    x = torch.randn(100, device=device)
    out = torch.zeros_like(x)
    seen = []

    def grid(meta):
        seen.append(meta)
        return [despina.cdiv(meta["n"], meta["BLOCK"])]

    scale[grid](x, **{"".join("out"): out, "n": 100}, num_warps=2)
    assert torch.equal(out, x * 2)
    assert seen == [{"x": x, "out": out, "n": 100, "factor": 2.0, "BLOCK": 64}]


def test_tuples_are_flattened(device):
    class Strided(NamedTuple):
        data: torch.Tensor
        strides: tuple

    @despina.jit
    def kernel(out, source, rest):
        i = tl.arange(0, 4)
        tl.store(
            out + i, tl.load(source.data + i * source.strides[0] + source.strides[1]) + rest[1]
        )

    x = torch.randn(4, 3, device=device)
    out = torch.zeros(4, device=device)
    kernel[(1,)](out, Strided(x, x.stride()), (None, 0.5))
    assert torch.equal(out, x[:, 1] + 0.5)


def test_other_kinds_of_tensor(device):
    class Subclass(torch.Tensor):
        def data_ptr(self):
            return super().data_ptr() + 4

    out = torch.zeros(2, device=device)
    put[(1,)](torch.nn.Parameter(out), 3.0)
    put[(1,)](out.as_subclass(Subclass), 4.0)
    assert out.tolist() == [3, 4]
    put[(1,)](despina.reinterpret(out, tl.int32), 0x3F800000)
    assert out.tolist() == [1, 4]


def test_a_descriptor_follows_changes_to_its_fields(device):
    @despina.jit
    def kernel(source, target):
        target.store([0, 0], source.load([0, 0]) + 1)

    x = torch.randn(24, 32, device=device)
    for rows in (8, 16, 32):
        out = torch.zeros_like(x)
        descriptors = [TensorDescriptor.from_tensor(tensor, [1, 4]) for tensor in (x, out)]
        for descriptor in descriptors:
            descriptor.block_shape = [rows, 32]
        kernel[(1,)](*descriptors)
        assert torch.equal(out[:rows], x[:rows] + 1)
        assert not out[rows:].any()


def test_an_empty_grid_does_nothing(device):
    out = torch.zeros(1, device=device)
    put[(4, 0)](out, 5.0)
    put[(0,)](out[:0], 5.0)
    assert out.item() == 0


def test_overlapping_arguments_keep_program_order(device):
    @despina.jit
    def shift(source, target, steps):
        i = tl.arange(0, 256)
        for step in tl.range(steps, num_stages=3):
            tl.store(target + step * 256 + i, tl.load(source + step * 256 + i) + 1)

    apart = torch.zeros(2, 6, 256, device=device)
    compiled = shift[(1,)](apart[0], apart[1], 5)
    assert apart[1, :, 0].tolist() == [1, 1, 1, 1, 1, 0]
    before = compiled.general_launches
    rows = torch.zeros(6, 256, device=device)
    shift[(1,)](rows, rows[1:], 5)
    assert torch.equal(rows.cpu(), torch.arange(6.0)[:, None].expand(6, 256))
    is_guarded = "llvm" in compiled.asm and bool(compiled.recipe["disjoint"])
    assert compiled.general_launches == before + is_guarded


def test_a_compiled_kernel_can_be_launched_again(device):
    x = torch.randn(64, device=device)
    out = torch.zeros_like(x)
    compiled = scale.warmup(torch.float32, torch.float32, 64, grid=None)
    compiled[(1,)](x, out, 48, 3.0, 64)
    assert torch.equal(out[:48], x[:48] * 3)
    assert not out[48:].any()
    with pytest.raises(ValueError, match=r"'n' .* compiled as a multiple of 16, got 50"):
        compiled[(1,)](x, out, 50, 3.0, 64)


def test_rebinding_a_global_or_a_callee_recompiles(device, load):
    module = load("""
        import despina
        import despina.language as tl

        STEP = tl.constexpr(1)

        @despina.jit
        def helper(x):
            return x + STEP

        @despina.jit
        def other(x):
            return x * 100

        @despina.jit
        def kernel(out):
            tl.store(out, helper(tl.load(out)))
    """)
    out = torch.zeros(1, device=device)

    def result():
        module.kernel[(1,)](out.fill_(1))
        return out.item()

    assert result() == 2
    module.STEP = tl.constexpr(5)
    assert result() == 6
    module.helper._unsafe_update_src(module.helper.src.replace("+", "-"))
    assert result() == -4
    module.helper = module.other
    assert result() == 100


def test_a_changed_setting_takes_effect_at_the_next_launch(monkeypatch):
    out = torch.zeros(1)
    names = []
    for name in ("reference", "sim:sm_80", "sim:sm_90", "reference"):
        monkeypatch.setenv("DESPINA_BACKEND", name)
        names.append(put[(1,)](out, 2.0).metadata.target.arch)
    assert names == ["", 80, 90, ""]


def test_hooks_see_each_launch(device, monkeypatch):
    def describe(grid, metadata, arguments):
        return {"programs": grid[0], "value": arguments["value"], "warps": metadata.num_warps}

    kernel = despina.jit(put.fn, launch_metadata=describe)
    events = []
    kernel.add_pre_run_hook(lambda out, value, num_warps: events.append(value))
    monkeypatch.setattr(despina.knobs.runtime, "launch_exit_hook", lambda _: events.append("exit"))

    def enter(metadata):
        events.append({key: metadata.get()[key] for key in ("name", "programs", "value", "warps")})

    despina.knobs.runtime.launch_enter_hook.add(enter)
    try:
        kernel[(1,)](torch.zeros(1, device=device), 7, num_warps=2)
    finally:
        despina.knobs.runtime.launch_enter_hook.remove(enter)
    assert events == [7, {"name": "put", "programs": 1, "value": 7, "warps": 2}, "exit"]


def test_a_replaced_run_method_is_called():
    class Doubling(despina.JITFunction):
        def run(self, out, value, **kwargs):
            return super().run(out, value * 2, **kwargs)

    out = torch.zeros(1)
    despina.heuristics({"value": lambda _: 4})(Doubling(put.fn))[(1,)](out)
    assert out.item() == 8


def test_many_threads_compile_and_launch(device):
    kernel = despina.jit(put_constant.fn)
    out = torch.zeros(8, 4, dtype=torch.int32, device=device)

    def work(row):
        for _ in range(10):
            for value in range(4):
                kernel[(1,)](out[row, value:], value + 1)

    threads = [threading.Thread(target=work, args=(row,)) for row in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert out.tolist() == [[1, 2, 3, 4]] * 8


def test_a_launch_keeps_no_argument_and_a_dropped_kernel_is_freed(device, load):
    module = load("""
        import despina
        import despina.language as tl

        @despina.jit
        def kernel(out):
            tl.store(out, 1)
    """)
    out = torch.zeros(1, device=device)
    watched = [weakref.ref(module.kernel[(1,)](out)), weakref.ref(out)]
    del out
    assert watched[1]() is None
    del module
    gc.collect()
    assert watched[0]() is None


def test_hooks_see_each_compilation_and_may_decline_it(device):
    kernel, events = despina.jit(put.fn), []
    out = torch.zeros(1, device=device)
    with despina.knobs.runtime.scope():
        hooks = despina.knobs.runtime
        hooks.jit_cache_hook = lambda compile, **_: compile["num_warps"] == 8
        hooks.jit_post_compile_hook = lambda fn, compile, **_: events.append(compile["num_warps"])
        hooks.kernel_load_end_hook = lambda module, function, name, files, key: events.append(name)
        kernel[(1,)](out, 2, num_warps=2)
        kernel[(1,)](out, 3, num_warps=2)
        assert kernel[(1,)](out, 4, num_warps=8) is None
    assert (events, out.item()) == (["put", 2], 3)
    assert despina.knobs.runtime.jit_cache_hook is None


def test_a_knob_is_a_setting(tmp_path):
    before = despina.knobs.cache.dir
    with despina.knobs.cache.scope():
        despina.knobs.cache.dir = tmp_path
        assert despina._C.settings().cache_directory == str(tmp_path)
    assert despina.knobs.cache.dir == before


def test_a_wrapper_can_be_copied_and_subclassed():
    class Counting(despina.KernelInterface[int]):
        def run(self, *args, grid, warmup):
            return len(args), grid, warmup

    assert Counting()[2, 3](4, 5) == (2, (2, 3), False)
    out = torch.zeros(1)
    copy.deepcopy(despina.autotune([despina.Config({"value": 6})], [])(put))[(1,)](out)
    assert out.item() == 6
