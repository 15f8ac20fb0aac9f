"""What `despina.export` takes, and what its launchers compute on the CPU."""

import functools
import json
import platform
import threading

import pytest
import torch

import despina
import despina.language as tl
from despina.tools.tensor_descriptor import TensorDescriptor
from exporting import Launcher, Refused


@despina.jit
def scale(x, out, factor, n, BLOCK: tl.constexpr, EVEN: tl.constexpr = False):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = None if EVEN else at < n
    tl.store(out + at, tl.load(x + at, mask) * factor, mask)


SCALE = {"x": "*fp32", "out": "*fp32", "factor": "fp32", "n": "i32", "BLOCK": 64}
UNTUNED = {name: value for name, value in SCALE.items() if name != "BLOCK"}


@pytest.fixture
def export(tmp_path):
    def export(kernel, variants, **options):
        options = {"grid": "cdiv(n, BLOCK)", "target": "cpu"} | options
        return despina.export(kernel, tmp_path, variants, **options)

    return export


def scaled(launcher, x, n=None):
    """The last ten elements show a write past the end."""
    out = torch.full((len(x) + 10,), 7, dtype=x.dtype)
    launcher(x, out, 3.0, len(x) if n is None else n)
    assert (out[-10:] == 7).all()
    return out[:-10]


def test_examples_are_specialised_as_at_a_launch(export):
    variants = [
        SCALE | {"x": torch.float16, "out": torch.float16, "n": 1},
        SCALE | {"x": torch.ones(4), "out": torch.ones(4), "factor": 0.5, "n": 32},
        SCALE | {"x": torch.ones(4)[1:], "n": 5},
    ]
    launcher = Launcher(export(scale, variants))
    x = torch.randn(200_001)
    for each in x[:1].half(), x[:160], x[1:], x[:7]:
        assert torch.equal(scaled(launcher, each), 3 * each)
    with pytest.raises(
        Refused, match="variant 0: 'n' must be 1\n  variant 1: 'x' must be a tensor"
    ):
        scaled(launcher, x[:2].half())


def test_a_tensor_past_32_bit_offsets_needs_a_variant_that_says_so(export):
    @despina.jit
    def last(x, out, stride):
        tl.store(out, tl.load(x + tl.program_id(0) * stride), tl.program_id(0) == 2)

    x, out = torch.empty(2**31 + 1, dtype=torch.int8), torch.zeros(1, dtype=torch.int8)
    x[-1] = 42
    small = {"x": "*i8", "out": "*i8", "stride": "i32"}
    with pytest.raises(Refused, match="'x' must span fewer than 2146435072 elements"):
        Launcher(export(last, small, grid=3))(x, out, 2**30)
    both = [small, small | {"x": "*i8:large"}]
    Launcher(export(last, both, grid=3, name="wide"))(x, out, 2**30)
    assert out == 42


def test_levels_of_processor(export):
    on_x86 = platform.machine() == "x86_64"
    x86, arm = ("x86-64", "x86-64-v3", "x86-64-v4"), ("armv8-a", "armv8.4-a", "armv8.6-a")
    oldest, newer, newest = x86 if on_x86 else arm
    exported = export(scale, SCALE, target=[oldest, newest, newer])
    assert exported.targets == [newest, newer, oldest]
    x = torch.randn(100)
    assert torch.equal(scaled(Launcher(exported), x), 3 * x)


def test_a_heuristic_becomes_a_condition(export):
    rules = {
        "BLOCK": lambda args: despina.next_power_of_2(args["n"]),
        "EVEN": lambda args: args["n"] == args["BLOCK"] and args["x"].dtype == torch.float32,
    }
    kernel = despina.heuristics(rules)(scale)
    variants = [UNTUNED | {"n": 64}, UNTUNED | {"BLOCK": 64, "EVEN": False}]
    launcher = Launcher(export(kernel, variants, grid=(1,)))
    x = torch.randn(100)
    for n in 64, 48, 33:
        assert torch.equal(scaled(launcher, x[:n]), 3 * x[:n])
    with pytest.raises(Refused, match="the heuristic for 'BLOCK' must give 64"):
        scaled(launcher, x)


def test_the_launcher_computes_an_integer_that_a_heuristic_supplies(export):
    kernel = despina.heuristics({"n": lambda args: args["factor"] + 2})(scale)
    launcher = Launcher(export(kernel, {"x": "*i32", "out": "*i32", "factor": 3, "BLOCK": 4}))
    out = torch.zeros(12, dtype=torch.int32)
    launcher(torch.ones_like(out), out, 7)
    assert out.tolist() == [7] * 9 + [0] * 3


def test_an_autotuners_config_is_named_or_was_chosen(export):
    configs = [despina.Config({"BLOCK": 32}, num_warps=1), despina.Config({"BLOCK": 256}, 2)]
    kernel = despina.autotune(configs, key=["n"])(scale)

    def summary(variant):
        return json.loads(export(kernel, variant).files[-1].read_text())["variants"][0]

    assert "BLOCK=256, EVEN=False, num_warps=2" in summary(UNTUNED | {"BLOCK": 256})
    x = torch.randn(100)
    example = {"x": x, "out": x.clone(), "factor": 2.0, "n": 100}
    for variant in UNTUNED, example:
        with pytest.raises(ValueError, match="must choose one of the autotuner's configs"):
            summary(variant)
    kernel[(4,)](**example)
    assert f"BLOCK={kernel.best_config.kwargs['BLOCK']}," in summary(example)


@despina.jit
def copy_block(source, target, ADD: tl.constexpr):
    target.store([0, 0], source.load([0, 0]) + ADD)


def test_descriptors_and_a_constexpr_that_the_caller_chooses(export):
    types = dict.fromkeys(["source", "target"], "tensordesc<fp32[8, 8]>")
    exported = export(copy_block, [types | {"ADD": 1}, types | {"ADD": 5}], grid=1, extra=["ADD"])
    assert exported.schema.endswith("(Tensor source, Tensor(a1!) target, SymInt ADD) -> ()")
    launcher, x, out = Launcher(exported), torch.randn(5, 4), torch.zeros(6, 12)
    descriptors = [TensorDescriptor.from_tensor(each, [8, 8]) for each in (x, out)]
    launcher(*descriptors, 5)
    expected = torch.zeros_like(out)
    expected[:, :8] = 5
    expected[:5, :4] += x
    assert torch.equal(out, expected)
    with pytest.raises(Refused, match="'ADD' must be 5"):
        launcher(*descriptors, 2)


@despina.jit
def shift(x, out, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) + 1)


def test_overlapping_tensors_give_the_result_of_program_order(export):
    launcher = Launcher(export(shift, {"x": "*fp32", "out": "*fp32", "BLOCK": 1024}, grid=1))
    x = torch.randn(1025)
    expected = x[:-1] + 1
    launcher(x[:-1], x[1:])
    assert torch.equal(x[1:], expected)


@despina.jit
def meet(arrived, seen):
    tl.atomic_add(arrived, 1)
    while tl.atomic_add(arrived, 0) < tl.num_programs(0):
        pass
    tl.store(seen + tl.program_id(0), tl.atomic_add(arrived, 0))


def test_programs_may_wait_for_each_other_in_several_launches_at_once(export):
    launcher = Launcher(export(meet, {"arrived": "*i32", "seen": "*i32"}, grid=None))
    counts = torch.zeros(3, 6, dtype=torch.int32)
    threads = [threading.Thread(target=launcher, args=(row, row[1:], 5, 1, 1)) for row in counts]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (counts == 5).all()


@despina.jit
def checked(x):
    value = tl.load(x + tl.program_id(1))
    tl.device_assert(value >= 0, "no negative numbers")
    tl.device_print("value", value)


def test_printing_and_a_failed_assertion(export, capfd):
    launcher = Launcher(export(checked, {"x": "*i32", "debug": True}, grid=None))
    launcher(torch.tensor([41], dtype=torch.int32), 1, 1, 1)
    assert "value: 41" in capfd.readouterr().out
    with pytest.raises(RuntimeError, match=r"test_export.py:\d+.*no negative numbers.*\(0, 1, 0\)"):
        launcher(torch.tensor([1, -1], dtype=torch.int32), 1, 2, 1)


def with_rule(rule):
    return despina.heuristics({"EVEN": rule})(scale)


HOOKED = despina.autotune([despina.Config({"BLOCK": 8}, pre_hook=print)], [])(scale)
MISTAKES = [
    (print, SCALE, {}, "takes one of Despina's kernels"),
    (scale, [], {}, "one or more dictionaries"),
    (scale, UNTUNED, {}, "variant 0: it says nothing of 'BLOCK'"),
    (scale, SCALE | {"BLOKC": 1}, {}, "Did you mean 'BLOCK'"),
    (scale, SCALE | {"x": "*half"}, {}, "'x' needs an example, or a type"),
    (scale, SCALE | {"n": "i32:12"}, {}, "only a power of 2"),
    (scale, [SCALE, SCALE | {"n": "fp32"}], {"grid": 1}, "'n' is a float in one variant"),
    (scale, [SCALE, SCALE | {"EVEN": True}], {}, "variant 1 would never run"),
    (scale, [SCALE, SCALE | {"x": "*fp32:16"}], {}, "variant 1 would never run"),
    (scale, SCALE, {"target": "gpu"}, "a target is such as"),
    (scale, SCALE, {"name": "../up"}, "must be an identifier"),
    (scale, SCALE, {"grid": "rows"}, "the grid cannot be .* 'rows' is not defined"),
    (scale, SCALE, {"grid": (1, 1, 1, 1)}, "one to three extents"),
    (scale, SCALE, {"grid": "n / 2"}, "the grid cannot be .* gives a float"),
    (scale, SCALE, {"grid": lambda meta: (meta["x"].numel(),)}, "more of the tensor 'x'"),
    (scale, SCALE, {"grid": lambda meta: ([1, 2][meta["n"]],)}, "known only at the launch"),
    (scale, SCALE | {"when": "factor > 0"}, {}, "depends on the float 'factor'"),
    (with_rule(lambda args: args["n"] % 64 == 0), SCALE, {}, "a type and no example"),
    (with_rule(lambda args: args["factor"] == 0), SCALE | {"factor": 0.0}, {}, "the float"),
    (with_rule(lambda args: False), SCALE | {"EVEN": True}, {}, "it never gives True"),
    (HOOKED, SCALE, {}, "a config has a pre_hook"),
]


@pytest.mark.parametrize(("kernel", "variants", "options", "message"), MISTAKES)
def test_a_mistake_is_named_and_nothing_is_written(
    export, tmp_path, kernel, variants, options, message
):
    with pytest.raises((TypeError, ValueError), match=rf"^\S*test_export.py:\d+: .*{message}"):
        export(kernel, variants, **options)
    assert not list(tmp_path.iterdir())


def test_an_export_replaces_only_its_own_files(export, tmp_path):
    export(scale, [SCALE | {"n": "i32:16"}, SCALE])
    again = export(scale, SCALE, target="sm_80")
    assert sorted(tmp_path.iterdir()) == sorted(again.files)
    (tmp_path / "mine.c").write_text("mine")
    with pytest.raises(FileExistsError, match="no part of an earlier export"):
        export(scale, SCALE, name="mine")
    assert (tmp_path / "mine.c").read_text() == "mine"
    (tmp_path / "scale.json").write_text('{"despina_export": 2}')
    with pytest.raises(ValueError, match="has format 2"):
        export(scale, SCALE)


def test_the_command_exports_a_kernel_that_was_written_for_triton(write, python, tmp_path):
    script = write(
        "kernels.py",
        """
        import triton, triton.language as tl

        @triton.jit
        def fill(out, n, KIND: tl.constexpr, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + at, (at / 2).to(KIND), at < n)

        if __name__ == "__main__":
            raise SystemExit("an export must not run this")
        """,
    )
    command = ["-m", "despina", "export", f"{script}:fill", "-o", tmp_path, "--target", "cpu"]
    variant = "out=*fp32:16, n=i32, KIND=tl.int32, BLOCK=4, when=min(n, 99) < 50"
    assert "fill.h" in python(*command, "--grid", "cdiv(n, BLOCK)", "--variant", variant).stdout
    out = torch.zeros(8)
    Launcher(despina.Export(tmp_path, "fill"))(out, 6)
    assert out.tolist() == [0, 0, 1, 1, 2, 2, 0, 0]
    problem = python(*command, "--variant", "out=*fp32", status=2).stderr
    assert problem.startswith("despina export: cannot export 'fill': variant 0: it says nothing")


def test_a_tensor_of_unknown_size_may_be_large(export):
    @despina.jit
    def last(x, out, stride):
        tl.store(
            out,
            tl.load(x + tl.program_id(0) * stride, tl.program_id(0) == 2),
            tl.program_id(0) == 2,
        )

    x, out = torch.empty(2**31 + 1, dtype=torch.int8), torch.zeros(1, dtype=torch.int8)
    x[-1] = 42
    small = {"x": "*i8", "out": "*i8", "stride": "i32"}
    launcher = Launcher(export(last, small, grid=3))
    unsized = launcher.convert(x)
    unsized.bytes = 0
    launcher(unsized, out, 2**30)
    assert out == 42
    launcher(x[:1], out.zero_(), 2**30, wholes=[x])
    assert out == 42
    lean = Launcher(export(last, small, grid=3, name="lean", general=False))
    for tensor, wholes in [(unsized, ()), (x[:1], [x]), (x[-1:], [x])]:
        with pytest.raises(Refused, match="it needs the bytes of each tensor"):
            lean(tensor, out, 2**30, wholes=wholes)


@despina.jit
def count(out, flag, n):
    tl.atomic_add(out, 1)


@pytest.mark.parametrize(
    "grid",
    [
        lambda meta: (2 if meta["flag"] is True else 3,),
        lambda meta: (2 if meta["flag"] is not False else 3,),
        lambda meta: (2 if isinstance(meta["flag"], bool) and (meta["n"] > 5) is True else 3,),
    ],
)
def test_a_grid_sees_real_bools(export, grid):
    launcher = Launcher(export(count, {"out": "*i32", "flag": "u1", "n": "i32"}, grid=grid))
    for flag, n in (True, 9), (False, 2):
        launcher(out := torch.zeros(1, dtype=torch.int32), flag, n)
        assert (out.item(),) == grid({"flag": flag, "n": n})


@pytest.mark.parametrize("form", ["same name", "default", "helper"])
def test_a_size_that_a_grid_takes_from_outside_is_the_only_one_that_fits(export, form):
    n = 320

    def blocks():
        return n // 64

    grid, example = {
        "same name": (lambda meta: (n // 64,), "i32"),
        "default": (lambda meta, n=n: (n // 64,), "i32"),
        "helper": (lambda meta: (blocks(),), "i32"),
    }[form]
    launcher, x = Launcher(export(scale, SCALE | {"n": example}, grid=grid)), torch.randn(640)
    assert torch.equal(scaled(launcher, x[:320]), 3 * x[:320])
    with pytest.raises(Refused, match="'n' must be 320, because the grid reads"):
        scaled(launcher, x)


@pytest.mark.parametrize(
    "form", ["derived", "capitals", "default", "tuple", "object", "method", "partial", "nested"]
)
def test_any_other_value_that_a_grid_takes_from_outside_is_an_error(export, form):
    blocks = BLOCKS = 320 // 64
    shape = (320,)

    class Problem:
        def __init__(self):
            self.blocks = blocks

        def grid(self, meta):
            return (self.blocks,)

    problem = Problem()
    grid = {
        "derived": lambda meta: (blocks,),
        "capitals": lambda meta: (BLOCKS,),
        "default": lambda meta, count=blocks: (count,),
        "tuple": lambda meta: (shape[0] // 64,),
        "object": lambda meta: (problem.blocks,),
        "method": problem.grid,
        "partial": functools.partial(lambda count, meta: (count,), blocks),
        "nested": lambda meta: tuple(blocks for _ in range(1)),
    }[form]
    with pytest.raises(ValueError, match=r"the grid .* reads '\w+' from outside"):
        export(scale, SCALE, grid=grid)


def test_a_condition_or_a_script_may_not_freeze_a_value(export):
    is_even = True
    with pytest.raises(ValueError, match=r"the condition .* reads 'is_even' from outside"):
        export(scale, SCALE | {"when": lambda meta: is_even}, grid=1)
    script = "BLOCKS = 5\nexport(scale, SCALE, grid=lambda meta: (BLOCKS,))"
    with pytest.raises(ValueError, match="reads 'BLOCKS' from outside"):
        exec(script, {"export": export, "scale": scale, "SCALE": SCALE})


def test_a_grid_may_take_constants_from_outside(export):
    block, most = SCALE["BLOCK"], tl.constexpr(100)

    def grid(meta):
        return (min(despina.cdiv(meta["n"], block), most.value),)

    x = torch.randn(640)
    assert torch.equal(scaled(Launcher(export(scale, SCALE, grid=grid)), x), 3 * x)


def test_a_tensor_that_a_grid_takes_from_outside_is_an_error(export):
    data = torch.ones(320)
    with pytest.raises(ValueError, match="reads the tensor 'data' from outside"):
        export(scale, SCALE | {"x": data}, grid=lambda meta: (len(data) // 64,))
