"""PyTorch learns exactly which tensors a kernel writes: too few is wrong, and too many is slow."""

import pytest
import torch
import triton
import triton.language as tl
from torch._higher_order_ops import triton_kernel_wrap
from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table


def identify_mutated_tensors(*call):
    if hasattr(triton_kernel_wrap, "identify_mutated_tensors"):  # until PyTorch 2.12
        return triton_kernel_wrap.identify_mutated_tensors(*call)
    accesses = triton_kernel_wrap.identify_accessed_tensors(*call)
    return [each.name for each in accesses.read_writes.writes]


def written(kernel, **scalars):
    tensors = {name: torch.zeros(16) for name in "abc"}
    return "".join(identify_mutated_tensors(kernel, tensors | scalars, {}))


@triton.jit
def put(where, value):
    tl.store(where, value)


@triton.jit
def through_a_call(a, n, b, c):
    put(b + n, tl.load(a) + tl.load(c))


@triton.jit
def atomic(a, n, b, c):
    tl.atomic_add(c + tl.load(a).to(tl.int32), 1.0)


@triton.jit
def chosen_at_launch(a, n, b, c):
    if n == 2:  # what PyTorch puts in the place of a symbolic size
        tl.store(a, 1.0)
    else:
        tl.store(c, tl.load(b))


@triton.jit
def swapped_in_a_loop(a, n, b, c):
    source, target = a, b
    for _ in range(n):
        tl.store(target, tl.load(source) + tl.load(c))
        source, target = target, source


@triton.jit
def block_pointer(a, n, b, c):
    block = tl.make_block_ptr(c, (16,), (1,), (0,), (16,), (0,))
    tl.store(block, tl.load(a + tl.arange(0, 16)))


@triton.jit
def descriptor_made_inside(a, n, b, c):
    tl.make_tensor_descriptor(b, [16], [1], [16]).store([0], tl.load(a + tl.arange(0, 16)))


@triton.jit
def loaded_address(a, n, b, c):
    address = tl.load(a.to(tl.pointer_type(tl.int64)))
    tl.store(address.to(tl.pointer_type(tl.float32)), 1.0)


@triton.jit
def assembly(a, n, b, c):
    tl.inline_asm_elementwise(
        "st.global.u32 [$1], 0; mov.u32 $0, 0;", "=r,l", [b], tl.int32, is_pure=False, pack=1
    )


@triton.jit
def only_reads(a, n, b, c):
    tl.device_print("sum", tl.load(a) + tl.load(b))


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (through_a_call, "b"),
        (atomic, "c"),
        (chosen_at_launch, "ac"),
        (swapped_in_a_loop, "ab"),
        (block_pointer, "c"),
        (descriptor_made_inside, "b"),
        (loaded_address, "abc"),
        (only_reads, ""),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
@pytest.mark.parametrize("n", [1, 2])
def test_a_kernel_writes_what_its_stores_reach(kernel, expected, n):
    assert written(kernel, n=n) == expected


def test_assembly_with_side_effects_may_write_its_operand():
    assert "b" in written(assembly, n=3)


@triton.jit
def switched(a, b, c, TARGET: tl.constexpr):
    tl.static_assert(TARGET != "refused")
    if TARGET == "a":
        tl.store(a, 1.0)
    elif TARGET == "b":
        tl.store(b, 1.0)
    else:
        tl.store(c, 1.0)


def test_a_constexpr_picks_one_branch():
    assert [written(switched, TARGET=name) for name in "abc"] == ["a", "b", "c"]


def test_every_config_counts(monkeypatch):
    monkeypatch.setattr(kernel_side_table, "id_to_kernel", {})
    monkeypatch.setattr(kernel_side_table, "kernel_to_id", {})
    configs = [triton.Config({"TARGET": name}) for name in ("a", "refused", "c")]
    tuned = triton.autotune(configs, key=[])(switched)
    kernel_side_table.add_kernel(tuned)
    assert written(tuned) == "ac"
    assert written(switched, TARGET="b") == "b"


@triton.jit
def defaulted(a, b, c, FIRST: tl.constexpr = False):
    tl.store(a if FIRST else b, 1.0)


def test_a_config_that_leaves_a_default_counts(monkeypatch):
    monkeypatch.setattr(kernel_side_table, "id_to_kernel", {})
    monkeypatch.setattr(kernel_side_table, "kernel_to_id", {})
    tuned = triton.autotune([triton.Config({"FIRST": True}), triton.Config({})], key=[])(defaulted)
    kernel_side_table.add_kernel(tuned)
    assert written(tuned) == "ab"


@triton.jit
def optional(a, absent, b, pair, c):
    if absent is not None:
        tl.store(a, 1.0)
    tl.store(c + pair[0], tl.load(b + pair[1]))


def test_none_and_tuples_shift_no_parameter():
    assert written(optional, absent=None, pair=(3, 1)) == "c"


@triton.jit
def between_descriptors(a, b, c):
    b.store([0, 0], a.load([0, 0]) + tl.load(c))


def test_descriptors_shift_no_parameter(monkeypatch):
    monkeypatch.setattr("torch.utils._triton.has_triton_tensor_descriptor_host_tma", lambda: True)
    tensors = {name: torch.zeros(16, 16) for name in "abc"}
    describe = triton_kernel_wrap.create_tma_stable_metadata
    # Later releases of PyTorch also take the descriptor's class.
    facts = [16, 16], "triton.tools.tensor_descriptor", "TensorDescriptor"
    described = dict.fromkeys("ab", describe(*facts[: describe.__code__.co_argcount]))
    assert identify_mutated_tensors(between_descriptors, tensors, described) == ["b"]


@triton.jit
def overwrite(target):
    tl.store(target + tl.arange(0, 16), 7.0)


class Overwrite(torch.autograd.Function):
    @staticmethod
    def forward(context, x, target):
        overwrite[(1,)](target)
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient, None


@pytest.mark.filterwarnings("ignore:Error detected in")
@pytest.mark.parametrize("size", [16, 32])
def test_a_function_may_not_overwrite_a_saved_factor(size):
    def step(x):
        factor = torch.ones(size)[:16]
        return Overwrite.apply(x * factor, factor).sum()

    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        torch.compile(step, fullgraph=True)(torch.ones(16, requires_grad=True)).backward()
