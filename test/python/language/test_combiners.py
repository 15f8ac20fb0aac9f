"""Combiners that do more than arithmetic on scalars. A GPU's threads each run one on their own."""

import pytest
import torch

import despina
import despina.language as tl
from kernels import expect, kernel_of, whole


@despina.jit
def after_a_barrier(a, b):
    tl.debug_barrier()
    return a + b


@despina.jit
def with_a_barrier_in_a_branch(a, b):
    if a > b:
        tl.debug_barrier()
    return a + b


@despina.jit
def with_an_unused_tile(a, b):
    _unused = a + tl.arange(0, 8)
    return a + b


@despina.jit
def with_a_constant_tile(a, b):
    total = a + b
    if a > b:
        total += tl.sum(tl.arange(0, 256)) - 255 * 128
    return total


@despina.jit
def through_a_tile(a, b):
    return tl.sum(tl.where(tl.arange(0, 2) == 0, a, b))


@despina.jit
def after_an_atomic(a, pointer, b, _):
    tl.atomic_max(pointer, tl.maximum(a, b))
    return tl.maximum(a, b), pointer


@despina.jit
def by_volatile_loads(a, pointer, b, _):
    is_greater = tl.load(pointer + a, volatile=True) > tl.load(pointer + b, volatile=True)
    return tl.where(is_greater, a, b), pointer


@despina.jit
def after_a_store(a, pointer, b, _):
    if (a == 200) | (b == 200):
        tl.store(pointer, -1)
    return tl.maximum(a, b), pointer


@despina.jit
def through_one_element(a, b):
    return tl.sum(tl.flip(tl.full([1], a, tl.int32), 0)) + b


def check_sums(device, combine, length):
    x = whole(length, dtype=torch.int32)
    sums = x.sum(dtype=torch.int32), x.cumsum(0, dtype=torch.int32)
    expression = "tl.reduce(x, 0, combine), tl.associative_scan(x, 0, combine)"
    expect(device, expression, sums, names={"combine": combine}, x=x)


@pytest.mark.parametrize(
    ("combine", "length"),
    [
        (after_a_barrier, 100),
        (with_a_barrier_in_a_branch, 256),
        (with_an_unused_tile, 256),
        (with_a_constant_tile, 100),
    ],
)
def test_what_does_not_differ_between_threads_works_everywhere(device, combine, length):
    check_sums(device, combine, length)


def test_a_lambda_may_reduce_a_tile_from_outside(device):
    x, y = whole(64), whole(256)
    expression = "tl.reduce(x, 0, lambda a, b: a + b + y.sum())"
    expect(device, expression, x.sum() + 63 * y.sum(), x=x, y=y)


def greatest_index(combine, memory):
    body = """
    i = tl.arange(0, 256)
    tl.store(out, tl.reduce((i, p + 0 * i), 0, combine)[0])
    """
    out = torch.zeros(1, dtype=torch.int32, device=memory.device)
    kernel_of("out, p", body, combine=combine)[(1,)](out, memory)
    return out.item()


@pytest.mark.backends("reference", "native")
def test_a_cpu_runs_any_combiner(device):
    check_sums(device, through_a_tile, 100)
    memory = torch.randperm(256, dtype=torch.int32)
    assert greatest_index(by_volatile_loads, memory) == memory.argmax()
    assert greatest_index(after_an_atomic, memory) == memory[0] == 255
    assert (greatest_index(after_a_store, memory), memory[0]) == (255, -1)
    check_sums(device, through_one_element, 100)


@pytest.mark.backends("sim:sm_90", "cuda")
def test_a_gpu_refuses_what_would_mix_up_its_threads(device):
    memory = torch.randperm(256, dtype=torch.int32).to(device)
    with pytest.raises(despina.CompilationError, match=r"test_combiners.py:\d+.*cannot use a tile"):
        check_sums(device, through_a_tile, 100)
    with pytest.raises(despina.CompilationError, match="cannot use an atomic"):
        greatest_index(after_an_atomic, memory)
    with pytest.raises(despina.CompilationError, match="cannot use a volatile load"):
        greatest_index(by_volatile_loads, memory)
    with pytest.raises(despina.CompilationError, match="cannot use a store"):
        greatest_index(after_a_store, memory)
    with pytest.raises(despina.CompilationError, match="cannot use a tile"):
        check_sums(device, through_one_element, 100)


@pytest.mark.backends("native", "sim:sm_80", "sim:sm_90", "cuda")
@pytest.mark.parametrize("function", ["reduce", "associative_scan"])
def test_a_later_store_waits_for_a_combiners_loads(device, function):
    body = f"""
    i = tl.arange(0, 1024)
    sums = tl.{function}(tl.load(x + i), 0, lambda a, b: tl.load(table + (a + b) % 64))
    tl.store(table + tl.arange(0, 64), 0)
    tl.store(x + i, sums + 0 * i)
    """
    x = torch.randint(64, (1024,), dtype=torch.int32)
    got, table = x.to(device, copy=True), torch.arange(64, dtype=torch.int32, device=device)
    kernel_of("x, table", body)[(1,)](got, table, num_warps=8)
    want = x.sum().expand(1024) if function == "reduce" else x.cumsum(0)
    assert got.tolist() == (want % 64).tolist()
