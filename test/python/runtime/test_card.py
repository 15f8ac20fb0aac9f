"""What only a real card can show: streams, graphs, contexts and timing."""

import threading

import pytest
import torch

import despina
import despina.language as tl
import despina.testing

pytestmark = pytest.mark.gpu


@despina.jit
def increment(x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, mask=i < n) + 1, mask=i < n)


def cover(meta):
    return (despina.cdiv(meta["n"], meta["BLOCK"]),)


def tuned(*blocks):
    return despina.autotune([despina.Config({"BLOCK": b}) for b in blocks], ["n"])(increment)


def test_a_launch_follows_the_current_stream():
    x = torch.zeros(64, device="cuda")
    increment[(1,)](x, 64, 64)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)
        x.fill_(10)
        increment[(1,)](x, 64, 64)
    torch.cuda.synchronize()
    assert x.tolist() == [11] * 64


def test_a_graph_captures_a_first_launch_and_an_untuned_one():
    x = torch.zeros(64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with pytest.warns(RuntimeWarning, match="cannot be tuned"), torch.cuda.graph(graph):
        despina.jit(increment.fn)[(2,)](x, 64, 32)
        tuned(16, 128)[cover](x, 64)
    for _ in range(3):
        graph.replay()
    assert x.tolist() == [6] * 64


def test_a_thread_that_has_never_used_cuda_can_launch():
    x = torch.zeros(64, device="cuda")
    thread = threading.Thread(target=lambda: despina.jit(increment.fn)[(1,)](x, 64, 64))
    thread.start()
    thread.join()
    assert x.tolist() == [1] * 64


def test_pinned_memory_may_join_tensors_on_a_card():
    @despina.jit
    def copy(source, target):
        tl.store(target, tl.load(source))

    out = torch.zeros(1, device="cuda")
    pinned = torch.full((1,), 5.0).pin_memory()
    copy[(1,)](pinned, out)
    assert out.item() == 5
    with pytest.raises(ValueError, match="is on cpu"):
        copy[(1,)](torch.ones(1), out)


@pytest.mark.parametrize("assembler", ["ptxas", "driver"])
def test_each_assembler_makes_code_that_runs(monkeypatch, assembler):
    monkeypatch.setenv("DESPINA_ASSEMBLER", assembler)
    x = torch.zeros(64, device="cuda")
    compiled = increment[(1,)](x, 64, 64)
    assert x.tolist() == [1] * 64
    assert compiled.n_regs > 0


def test_tuning_finds_the_clear_winner_and_leaves_no_trace():
    x = torch.zeros(1 << 22, device="cuda")
    kernel = tuned(4, 2048, 16)
    kernel[cover](x, len(x))
    assert kernel.best_config.kwargs == {"BLOCK": 2048}
    assert torch.equal(x, torch.ones_like(x))


@pytest.mark.parametrize("bench", [despina.testing.do_bench, despina.testing.do_bench_cudagraph])
def test_a_benchmark_sees_more_work_take_longer(bench):
    x = torch.zeros(1 << 26, device="cuda")
    small, large = (bench(lambda n=n: increment[cover](x, n, 1024), rep=2) for n in (1024, len(x)))
    assert 0 < small < large
