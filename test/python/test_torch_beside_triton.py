"""Despina's kernels inside torch.compile, in a process where `triton` is not Despina."""

import subprocess
import sys

import aliasing_programs as programs
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend, EagerAndRecordGraphs

import despina
import despina.language as tl

pytestmark = pytest.mark.backends("reference", "cuda")


@pytest.fixture(autouse=True)
def fresh_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    torch.compiler.reset()


@pytest.fixture(params=["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def compiler(request):
    with torch._inductor.config.patch(compile_threads=1):
        yield request.param


def whole(device, *shape):
    return torch.randint(-9, 10, shape).float().to(device)


@despina.jit
def axpy(x, y, out, a, n, BLOCK: tl.constexpr = 64):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, a * tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


tuned_axpy = despina.autotune([despina.Config({"BLOCK": size}) for size in (32, 256)], ["n"])(axpy)


def scaled_sum(x, y, a):
    out, n = torch.empty_like(x), x.numel()
    tuned_axpy[lambda meta: (despina.cdiv(n, meta["BLOCK"]),)](x, y, out, a, n=n)
    return out


def test_one_graph_serves_every_size(device, compiler):
    counter = CompileCounterWithBackend(compiler)

    @torch.compile(backend=counter, fullgraph=True, dynamic=True)
    def f(x, y):
        return scaled_sum(scaled_sum(x + 1, y, 3), y, 0.5).relu()

    for n in (1000, 77, 300):
        x, y = whole(device, n), whole(device, n)
        assert torch.equal(f(x, y), (0.5 * (3 * (x + 1) + y) + y).relu())
    assert counter.frame_count == 1


def test_a_kernel_updates_a_view_in_place(device, compiler):
    @torch.compile(backend=compiler, fullgraph=True)
    def f(x, y):
        before = y * 1
        axpy[(1,)](x, y[64:], y[64:], 2, 64, num_warps=2)
        return before, y.sum()

    x, y = whole(device, 64), whole(device, 128)
    old, new = y.clone(), torch.cat([y[:64], 2 * x + y[64:]])
    before, total = f(x, y)
    assert torch.equal(before, old) and torch.equal(y, new) and total == new.sum()


class FiveXPlusY(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, y):
        return scaled_sum(x, y, 5)

    @staticmethod
    def backward(ctx, grad):
        grad = grad.contiguous()
        return scaled_sum(grad, grad, 4), grad


def test_autograd_function(device, compiler):
    x, y = (whole(device, 70).requires_grad_() for _ in range(2))
    f = torch.compile(lambda: (FiveXPlusY.apply(x, y) * y).sum(), backend=compiler, fullgraph=True)
    f().backward()
    assert torch.equal(x.grad, 5 * y) and torch.equal(y.grad, 5 * x + 2 * y)


@despina.jit
def negated(value):
    return -value


@despina.heuristics({"KEEPS": lambda args: args["kept"] is not None})
@despina.jit
def gather(pair, stride, kept, KEEPS: tl.constexpr, KIND: tl.constexpr, APPLY: tl.constexpr):
    at = tl.arange(0, 8)
    value = tl.load(pair[0] + at * stride)
    tl.store(pair[1] + at, APPLY(value).to(KIND))
    if KEEPS:
        tl.store(kept + at, value)


def test_strides_tuples_heuristics_and_constants(device, compiler):
    @torch.compile(backend=compiler, fullgraph=True)
    def f(x):
        column = (x / 2)[:, 1]
        first, second, kept = (x.new_empty(8) for _ in range(3))
        gather[(1,)]((column, first), column.stride(0), None, KIND=tl.int32, APPLY=negated)
        gather[(1,)]((column, second), column.stride(0), kept, KIND=tl.float16, APPLY=negated)
        return first, second, kept

    x = whole(device, 8, 3)
    half = x[:, 1] / 2
    torch.testing.assert_close(f(x), (-half.trunc(), -half, half), rtol=0, atol=0)


@despina.jit
def switched(a, b, c, TARGET: tl.constexpr):
    tl.store(a if TARGET == "a" else c, tl.load(b))


@pytest.mark.backends("reference")
@pytest.mark.parametrize(
    ("targets", "options", "expected"),
    [
        (["c"], {}, "c"),
        (["a", "c"], {}, "ac"),
        (["a"], {"reset_to_zero": ["b"]}, "ab"),
        (["a"], {"pre_hook": lambda arguments, reset_only=False: None}, "abc"),
    ],
)
def test_the_graph_says_exactly_what_is_written(device, targets, options, expected):
    configs = [despina.Config({"TARGET": target}) for target in targets]
    kernel = despina.autotune(configs, [], **options)(switched)
    recorder = EagerAndRecordGraphs()

    @torch.compile(backend=recorder, fullgraph=True)
    def f(a, b, c):
        kernel[(1,)](a, b, c)

    f(*(torch.zeros(1) for _ in "abc"))
    (launch,) = (node for node in recorder.graphs[0].graph.nodes if "launch" in node.name)
    assert "".join(node.name.split("_")[1] for node in launch.args[2]) == expected


@pytest.mark.backends("reference")
def test_what_cannot_be_traced_breaks_the_graph_and_says_why(device):
    def f(x, out):
        axpy[(1,)](despina.reinterpret(x, tl.int32), out, out, 1, 4)
        return out + 1

    x = torch.arange(4, dtype=torch.int32).view(torch.float32)
    assert torch.compile(f, backend="eager")(x, torch.ones(4)).tolist() == [2, 3, 4, 5]
    torch.compiler.reset()
    with pytest.raises(torch._dynamo.exc.Unsupported, match="Despina traces only"):
        torch.compile(f, backend="eager", fullgraph=True)(x, torch.ones(4))


@pytest.mark.slow
def test_dynamo_may_be_imported_after_despina(tmp_path):
    script = tmp_path / "late.py"
    script.write_text(
        "import despina, despina.language as tl, torch\n"
        "@despina.jit\n"
        "def put(x): tl.store(x, 7)\n"
        "x = torch.zeros(1)\n"
        "torch.compile(lambda: put[(1,)](x), backend='eager', fullgraph=True)()\n"
        "print(x.item())\n"
    )
    assert subprocess.check_output([sys.executable, script], text=True) == "7.0\n"


@despina.autotune([despina.Config({"value": 4}), despina.Config({"value": 4}, num_warps=2)], [])
@despina.jit
def set_by_config(out, value):
    tl.store(out, value)


def test_a_config_may_set_a_run_time_integer(device):
    def function(x):
        out = torch.zeros_like(x)
        set_by_config[(1,)](out)
        return out + x

    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    assert compiled(torch.ones(1, device=device)).item() == 5


SAVES = tl.constexpr(False)


@despina.jit
def may_save(out, extra):
    tl.store(out, 1.0)
    if SAVES:
        tl.store(extra, 5.0)


def test_a_changed_global_may_add_a_write(device, monkeypatch):
    def function(x):
        out, extra = torch.zeros_like(x), torch.zeros_like(x)
        may_save[(1,)](out, extra)
        return out + extra

    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    x = torch.ones(1, device=device)
    assert compiled(x).item() == 1
    monkeypatch.setitem(globals(), "SAVES", tl.constexpr(True))
    assert compiled(x).item() == 6


@pytest.mark.parametrize("program", programs.ON_VIEWS)
def test_writes_through_views(device, compiler, program):
    programs.check(program, torch.compile(program, backend=compiler, fullgraph=True), device)


@pytest.mark.backends("native", "cuda")
@pytest.mark.parametrize("program", programs.THROUGH_POINTERS)
def test_a_kernel_that_may_touch_anything_runs_between_graphs(device, compiler, program):
    programs.check(program, torch.compile(program, backend=compiler), device)
    torch.compiler.reset()
    with pytest.raises(RuntimeError, match="a graph cannot know which tensors it touches"):
        programs.check(program, torch.compile(program, backend=compiler, fullgraph=True), device)


def test_an_integer_may_not_lead_to_another_tensor(device):
    x, other = torch.zeros(4, device=device), torch.zeros(4, device=device)
    compiled = torch.compile(programs.written_by_distance, backend="aot_eager")
    with pytest.raises(RuntimeError, match=r"a graph cannot follow|out-of-bounds store"):
        compiled(x, (other.data_ptr() - x.data_ptr()) // 4)


@pytest.mark.slow
def test_an_input_that_inductor_would_copy_wrongly_is_refused(device):
    program = programs.old_value_of_the_input
    with pytest.raises(RuntimeError, match="Pass the whole tensor"):
        programs.check(program, torch.compile(program, fullgraph=True), device)


def test_a_graph_may_not_overwrite_what_autograd_saved(device, compiler):
    compiled = torch.compile(programs.overwrites_what_autograd_saved, backend=compiler)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        compiled(torch.zeros(16, device=device, requires_grad=True)).backward()


def test_a_read_past_an_input_is_right_or_refused(device):
    programs.check_reads_past_an_input(device)


# Native code checks no loads, so like a GPU it leaves the refusal to the graph.
@pytest.mark.backends("reference", "native", "cuda")
def test_a_loaded_index_past_an_input_is_right_or_refused(device):
    programs.check_loaded_index_past_an_input(device)


def test_each_new_integer_is_checked(device):
    programs.check_a_later_distance(device)
