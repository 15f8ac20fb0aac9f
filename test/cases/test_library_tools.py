"""Triton's helpers for kernels, and the ways in which libraries generate kernels."""

import inspect
import types

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.ragged_tma import (
    atomic_add_ragged,
    create_ragged_descriptor,
    load_ragged,
    store_ragged,
)


@triton.jit
def move_group(source, target, sums, whole, start, size, AXIS: tl.constexpr):
    coords = [1, 0, 0] if AXIS == 1 else [0, 0]
    block = load_ragged(source, start, size, coords, ragged_dim=AXIS)
    tl.store(whole + tl.arange(0, 16 * 32).reshape(block.shape), block)
    store_ragged(target, start, size, coords, block + 1, ragged_dim=AXIS)
    atomic_add_ragged(sums, start, size, coords, block + 1, ragged_dim=AXIS)


@pytest.mark.parametrize("start, size", [(3, 5), (0, 16), (20, 0), (21, 19)])
@pytest.mark.parametrize("axis", [0, 1])
def test_ragged_accesses_stop_at_the_end_of_the_group(device, axis, start, size):
    source = torch.randn([2] * axis + [40, 32], device=device)
    target, sums = torch.zeros_like(source), torch.ones_like(source)
    whole = torch.ones(16, 32, device=device)
    block = [1] * axis + [16, 32]
    descriptors = [create_ragged_descriptor(each, block, -2) for each in (source, target, sums)]
    move_group[(1,)](*descriptors, whole, start, size, axis)

    rows = min(size, 16)
    group = (1,) * axis + (slice(start, start + rows),)
    expected = torch.zeros_like(source)
    expected[group] = source[group] + 1
    assert torch.equal(whole[:rows], source[group]) and not whole[rows:].any()
    assert torch.equal(target, expected) and torch.equal(sums, expected + 1)


def test_the_last_axis_cannot_be_ragged():
    with pytest.raises(ValueError, match="not the last"):
        create_ragged_descriptor(torch.zeros(16, 16), [16, 16], 1)


def test_a_kernel_can_be_specialized_by_rewriting_its_text(device):
    """triton_kernels gives an empty function the text, globals and place of a template."""
    step = tl.constexpr(3)

    @triton.jit
    def template(out):
        tl.static_assert(step < LIMIT, "too large")  # noqa: F821
        tl.store(out, step)

    def specialize(**more):
        fn = types.FunctionType(placeholder.__code__, template.get_capture_scope() | more)
        fn.__signature__ = inspect.signature(template.fn)
        kernel = triton.JITFunction(fn)
        kernel._unsafe_update_src(template.src)
        kernel.raw_src = list(template.raw_src)
        kernel.starting_line_number = template.starting_line_number
        return kernel

    out = torch.zeros(1, device=device)
    specialize(LIMIT=tl.constexpr(4))[(1,)](out)
    assert out.item() == 3
    with pytest.raises(triton.CompilationError, match=f":{template.starting_line_number + 2}:"):
        specialize(LIMIT=tl.constexpr(2))[(1,)](out)


def placeholder():
    pass


def test_a_constant_of_the_core_can_be_a_default(device):
    """flash-linear-attention's sort has this default."""

    @triton.jit
    def put(out, value: tl.constexpr = tl.core.CONSTEXPR_0):
        tl.store(out, value)

    out = torch.ones(1, device=device)
    put[(1,)](out)
    assert out.item() == 0
