"""Contexts, captures and pinned memory, where only a real driver will do."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import despina
import despina.language as tl
from exporting import Launcher

pytestmark = pytest.mark.gpu
LONG = 200_000_000  # cycles
GREEN_CONTEXTS = []  # never destroyed, since PyTorch may still hold their streams


@despina.jit
def plus_one(x, out):
    i = tl.arange(0, 128)
    tl.store(out + i, tl.load(x + i) + 1)


@despina.jit
def wait_for(flag, out):
    while tl.load(flag, volatile=True) == 0:
        pass
    tl.store(out, 7)


def on_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def current_context():
    context = ctypes.c_void_p()
    ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context))
    return context.value


@pytest.fixture
def pinned():
    torch.cuda.init()
    return torch.zeros(2, 128).pin_memory()


@pytest.mark.parametrize("as_numpy", [False, True])
def test_pinned_tensors_follow_the_stream_and_may_be_read_at_once(pinned, as_numpy):
    fives, rows = torch.full((128,), 5.0, device="cuda"), pinned.numpy() if as_numpy else pinned
    plus_one[(1,)](*rows)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(LONG)
        pinned[0].copy_(fives, non_blocking=True)
        plus_one[(1,)](*rows)
        assert pinned[1, 0] == 6


def test_a_graph_captures_a_launch_on_pinned_tensors(pinned):
    plus_one[(1,)](*pinned)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        plus_one[(1,)](*pinned)
    pinned[0] = 8
    graph.replay()
    torch.cuda.synchronize()
    assert pinned[1, 0] == 9


def test_a_kernel_may_wait_for_the_host_on_pinned_memory(pinned):
    wait_for[(1,)](*pinned)
    pinned[0] = 1
    torch.cuda.synchronize()
    assert pinned[1, 0] == 7


def test_a_thread_with_no_context_is_left_with_none():
    x, out = torch.zeros(2, 128, device="cuda")
    compiled = plus_one[(1,)](x, out)
    x.fill_(2)

    def launch():
        compiled[(1,)](x, out, stream=0)
        return current_context()

    assert on_new_thread(launch) is None
    assert out[0].item() == 3


def test_dropped_kernels_that_are_still_queued_run_to_their_end():
    x = torch.zeros(128, device="cuda")
    dying = [despina.jit(plus_one.fn) for _ in range(70)]
    for kernel in dying:
        kernel[(1,)](x, x)
    torch.cuda._sleep(10 * LONG)
    for kernel in dying:
        kernel[(1,)](x, x)
    del kernel, dying
    gc.collect()
    despina.jit(plus_one.fn)[(1,)](x, x)
    assert x[0].item() == 141


@pytest.mark.run_last
def test_unloading_leaves_a_global_capture_on_another_thread_alone():
    x, out, y = torch.zeros(3, 128, device="cuda")
    for kernel in [despina.jit(plus_one.fn) for _ in range(70)]:
        kernel[(1,)](x, out)
    gc.collect()
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def load():
        with torch.cuda.stream(side):
            despina.jit(plus_one.fn)[(1,)](x, out)

    y += 0
    with torch.cuda.graph(graph):
        y += 1
        on_new_thread(load)
        y += 1
    graph.replay()
    assert y[0].item() == 2


@despina.jit
def where_am_i(out):
    smid = tl.inline_asm_elementwise("mov.u32 $0, %smid;", "=r", [], tl.int32, False, 1)
    tl.store(out + tl.program_id(0), smid)


@pytest.mark.run_last
@pytest.mark.parametrize("is_exported", [False, True])
def test_each_green_context_keeps_its_processors(is_exported, tmp_path):
    from torch.cuda.green_contexts import GreenContext

    places = torch.zeros(20000, dtype=torch.int32, device="cuda")
    launch = where_am_i[(len(places),)]
    if is_exported:
        exported = Launcher(despina.export(where_am_i, tmp_path, {"out": places}, grid=len(places)))

        def launch(out):
            exported(out, device=0, stream=torch.cuda.current_stream().cuda_stream)

    for processors in (16, 32):
        green = GreenContext.create(processors, 0)
        GREEN_CONTEXTS.append(green)
        green.set_context()
        try:
            launch(places)
            torch.cuda.synchronize()
        finally:
            green.pop_context()
        assert processors // 2 < len(set(places.tolist())) <= processors
    launch(places)
    assert len(set(places.tolist())) > 32
