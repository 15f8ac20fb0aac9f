"""A user's kernels inside torch.compile, each in one graph."""

import pytest
import torch
import triton
import triton.language as tl
from torch._dynamo.testing import CompileCounter
from torch._inductor.utils import run_and_get_code
from triton.language import load as fetch
from triton.language.extra.libdevice import rsqrt
from triton.tools.tensor_descriptor import TensorDescriptor

SHIFT: tl.constexpr = tl.constexpr(3)


def whole(device, *shape):
    return torch.randint(-9, 10, shape).float().to(device)


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


def added(x, y):
    out = torch.empty_like(x)
    add[(triton.cdiv(x.numel(), 64),)](x, y, out, x.numel(), BLOCK=64, num_warps=2)
    return out


def test_inductor_copies_nothing_around_a_kernel(device):
    x, y = whole(device, 100), whole(device, 100)
    result, (code,) = run_and_get_code(torch.compile(added, fullgraph=True), x, y)
    assert torch.equal(result, x + y)
    assert code.count(".run(") == 1 and "copy_" not in code


@triton.constexpr_function
def halved(size):
    return size // 2


@triton.jit
def shifted(value):
    return value + SHIFT


@triton.heuristics({"BLOCK": lambda args: 2 * triton.next_power_of_2(args["n"])})
@triton.jit
def uses_names(x, bias, out, n, flag, scale, KIND: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.arange(0, halved(BLOCK))
    value = rsqrt(shifted(fetch(x + at, at < n))) * scale
    if bias is not None:
        value += fetch(bias)
    tl.store(out + at, tl.where(flag, value, 0).to(KIND), at < n)


def test_inductor_defines_a_kernel_again_with_all_that_it_names(device):
    tuned = triton.autotune([triton.Config({})], key=[])(uses_names)

    @torch.compile(fullgraph=True)
    def f(x):
        out = torch.empty_like(x)
        tuned[(1,)](x, None, out, x.numel(), True, 0.5, KIND=tl.float16)
        return out

    x = whole(device, 50).abs()
    torch.testing.assert_close(f(x), (0.5 * (x + 3).rsqrt()).half().float(), rtol=1e-3, atol=0)


def test_inductor_can_import_each_function_of_the_language():
    for module in (tl, tl.math, tl.extra.libdevice, tl.extra.cuda):
        for value in (getattr(module, name) for name in module.__all__):
            if getattr(value, "_is_primitive", False):
                scope = {}
                exec(f"from {value.__module__} import {value.__name__} as found", scope)
                assert value.__module__.startswith("triton") and scope["found"] is value


@triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 128)], key=[])
@triton.jit
def accumulate(x, total, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + at, at < n)))


def test_tuning_leaves_no_trace_in_an_input(device):
    @torch.compile(fullgraph=True)
    def f(x, total):
        accumulate[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, total, x.numel())

    x, total = whole(device, 300), torch.ones(1, device=device)
    f(x, total)
    assert total == 1 + x.sum()


@triton.autotune(accumulate.configs, key=[], restore_value=["out"], reset_to_zero=["total"])
@triton.jit
def increment(x, out, total, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, at < n) + 1
    tl.store(out + at, value, at < n)
    tl.atomic_add(total, tl.sum(tl.where(at < n, value, 0)))


@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_restore_value_and_reset_to_zero(device, compiler):
    @torch.compile(backend=compiler, fullgraph=True)
    def f(x):
        total = x.new_zeros(1)
        increment[lambda meta: (triton.cdiv(300, meta["BLOCK"]),)](x, x, total, 300)
        return total

    x = whole(device, 300)
    for _ in range(2):  # only the first call tunes
        expected = x + 1
        assert f(x) == expected.sum() and torch.equal(x, expected)


@pytest.mark.backends("sim:sm_90", "cuda")
def test_a_kernel_that_dynamo_refuses_runs_between_graphs(device, recwarn):
    def clear(arguments):
        arguments["total"].zero_()

    configs = [triton.Config({"BLOCK": size}, pre_hook=clear) for size in (256, 512)]
    hooked = triton.autotune(configs, key=["n"])(triton.jit(accumulate.base_fn))
    counter = CompileCounter()

    @torch.compile(backend=counter)
    def f(x, total):
        hooked[(1,)](x + 1, total, 200)
        return total * 2

    x = whole(device, 200)
    assert f(x, torch.ones(1, device=device)) == 2 * (x + 1).sum()
    assert counter.frame_count <= 2 and not [w for w in recwarn if "Dynamo" in str(w.message)]


class TwiceXPlusY(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, y):
        return added(added(x, y), x)

    @staticmethod
    def backward(ctx, grad):
        grad = grad.contiguous()
        return added(grad, grad), grad


def test_autograd_function(device):
    x, y, weight = (whole(device, 70).requires_grad_() for _ in range(3))
    f = torch.compile(lambda x, y: (TwiceXPlusY.apply(x, y) * weight).sum(), fullgraph=True)
    f(x, y).backward()
    assert torch.equal(x.grad, 2 * weight) and torch.equal(y.grad, weight)
    assert torch.equal(weight.grad, 2 * x + y)


@torch.library.triton_op("despina_test::add", mutates_args=())
def add_op(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    torch.library.wrap_triton(add)[(triton.cdiv(x.numel(), 64),)](x, y, out, x.numel(), BLOCK=64)
    return out


class Adds(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, y):
        return self.function(x, y) * 2


@pytest.mark.parametrize(("function", "strict"), [(added, True), (add_op, False)])
def test_export(device, function, strict):
    x, y = whole(device, 100), whole(device, 100)
    program = torch.export.export(Adds(function), (x, x.clone()), strict=strict)
    assert torch.equal(program.module()(x, y), 2 * (x + y))


@pytest.mark.slow
@pytest.mark.backends("reference")
def test_beside_inductors_cpp_kernels(device):
    x, y = whole(device, 100), whole(device, 100)
    options = {"cpu_backend": "cpp"}
    f = torch.compile(lambda x, y: added(x + 1, y).relu(), fullgraph=True, options=options)
    assert torch.equal(f(x, y), (x + 1 + y).relu())


@pytest.mark.gpu
def test_cuda_graphs():
    f = torch.compile(lambda x, y: added(x + 1, y) * 2, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        x, y = whole("cuda", 1000), whole("cuda", 1000)
        assert torch.equal(f(x, y), 2 * (x + 1 + y))


@triton.jit
def doubles_blocks(source, target):
    at = [tl.program_id(0) * 32, 0]
    target.store(at, 2 * source.load(at))


@pytest.mark.gpu
def test_descriptors_as_arguments():
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("Dynamo traces descriptors only from Hopper on")

    @torch.compile(fullgraph=True)
    def f(x):
        out = torch.empty_like(x)
        source = TensorDescriptor.from_tensor(x + 1, [32, 64])
        doubles_blocks[(4,)](source, TensorDescriptor.from_tensor(out, [32, 64]))
        return out - 1

    x = whole("cuda", 100, 64)
    assert torch.equal(f(x), 2 * x + 1)
