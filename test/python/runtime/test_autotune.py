"""The autotuner and heuristics. A `do_bench` of the test's own makes trials run on the CPU."""

import math
import random

import hypothesis
import pytest
import torch
from hypothesis import strategies as st

import despina
import despina.language as tl
from despina import _C
from despina._launch.tuning.search import find_fastest
from despina.runtime.errors import AutotunerError
from host_array import HostArray


@despina.jit
def accumulate(x, total, scratch, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK <= 64)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i, mask=i < n)
    tl.store(x + i, values + 1, mask=i < n)
    tl.atomic_add(total, tl.sum(values))
    tl.store(scratch + tl.program_id(0), BLOCK)


class Bench:
    """Runs each trial twice, and says that a block of `best` is the fastest."""

    def __init__(self, best=32):
        self.best = best
        self.blocks = []

    def grid(self, meta):
        self.block = meta["BLOCK"]
        return (despina.cdiv(meta["n"], meta["BLOCK"]),)

    def __call__(self, call, quantiles):
        call()
        call()
        self.blocks.append(self.block)
        return [abs(self.block - self.best)] * len(quantiles)


def configs(*blocks, **options):
    return [despina.Config({"BLOCK": block}, **options) for block in blocks or (16, 32, 64)]


def tensors(device="cpu", dtype=torch.float32):
    x, total, scratch = torch.ones(64, dtype=dtype), torch.full((1,), 100.0), torch.zeros(4)
    return [tensor.to(device) for tensor in (x, total, scratch)]


@pytest.fixture(autouse=True)
def forgetful(monkeypatch):
    monkeypatch.setenv("DESPINA_CACHE_AUTOTUNING", "0")


def test_trials_leave_no_trace(device):
    bench = Bench()
    kernel = despina.autotune(configs(), ["n"], do_bench=bench)(accumulate)
    x, total, scratch = tensors(device)
    kernel[bench.grid](x, total, scratch, 64)
    assert bench.blocks == [16, 32, 64]
    assert kernel.best_config.kwargs == {"BLOCK": 32}
    assert (x.tolist(), total.item(), scratch.tolist()) == ([2] * 64, 164, [32, 32, 0, 0])
    assert x._version == 1


def test_each_trial_reads_the_real_inputs():
    bench, seen = Bench(), []
    kernel = despina.autotune(
        configs(),
        ["n"],
        reset_to_zero=["total"],
        do_bench=bench,
        post_hook=lambda named, exception: seen.append(named["total"].item()),
    )(accumulate)
    x, total, scratch = tensors()
    kernel[bench.grid](x, total=total, scratch=scratch, n=64)
    assert seen == [64] * 6
    assert total.item() == 64


def test_an_interrupt_leaves_the_tensors_intact():
    class Interrupted(Bench):
        def __call__(self, call, quantiles):
            super().__call__(call, quantiles)
            raise KeyboardInterrupt

    bench = Interrupted()
    kernel = despina.autotune(configs(), ["n"], reset_to_zero=["total"], do_bench=bench)(accumulate)
    arguments = tensors()
    with pytest.raises(KeyboardInterrupt):
        kernel[bench.grid](*arguments, 64)
    assert all(map(torch.equal, arguments, tensors()))
    assert not kernel.cache


def test_a_tensor_that_cannot_be_copied_gets_no_trial():
    bench, x = Bench(), HostArray(64)
    kernel = despina.autotune(configs(), ["n"], do_bench=bench)(accumulate)
    with pytest.warns(RuntimeWarning, match="a HostArray cannot be copied"):
        kernel[bench.grid](x, HostArray(1), HostArray(4), 64)
    assert (list(x), bench.blocks) == ([1] * 64, [])


def test_a_choice_is_made_once_for_each_key_and_type():
    bench = Bench()
    kernel = despina.autotune(configs(16, 32), ["n"], do_bench=bench)(accumulate)
    for n, dtype in [(64, torch.float32), (48, torch.float32), (64, torch.int32)] * 2:
        kernel[bench.grid](*tensors(dtype=dtype), n)
    assert len(bench.blocks) == 6
    assert [key[:2] for key in kernel.cache] == [
        (64, "torch.float32"),
        (48, "torch.float32"),
        (64, "torch.int32"),
    ]
    kernel.cache[next(iter(kernel.cache))] = configs(64)[0]
    kernel[bench.grid](*tensors(), 64)
    assert bench.block == 64


def test_configs_that_do_not_fit_are_skipped(device):
    unfit = [*configs(128), *configs(16, num_warps=64)]
    kernel = despina.autotune([*unfit, *configs(32)], ["n"])(accumulate)
    x, total, scratch = tensors(device)
    kernel[Bench().grid](x, total, scratch, 64)
    assert (total.item(), scratch.tolist()) == (164, [32, 32, 0, 0])
    with pytest.raises(despina.compiler.errors.CompileTimeAssertionFailure):
        despina.autotune(unfit, ["n"])(accumulate)[Bench().grid](x, total, scratch, 64)


def test_a_mistake_in_one_config_is_not_hidden():
    bench = Bench()
    kernel = despina.autotune(configs(32, -1), ["n"], do_bench=bench)(accumulate)
    with pytest.raises(despina.CompilationError, match="arange") as caught:
        kernel[bench.grid](*tensors(), 64)
    assert "note: in the autotuner's config BLOCK=-1, num_warps=4" in str(caught.value)
    assert str(caught.value).count("config") == 1


def test_a_fault_in_one_trial_names_its_config():
    @despina.jit
    def fill(x, BLOCK: tl.constexpr):
        tl.store(x, tl.arange(0, 32)[tl.program_id(0) + BLOCK])

    with pytest.raises(despina.runtime.errors.ExecutionError) as caught:
        despina.autotune(configs(8, 4096, 16), [])(fill)[(1,)](torch.zeros(16))
    (note,) = caught.value.__notes__
    assert "config BLOCK=4096," in note


def test_pruning():
    def early(candidates, positional, **keywords):
        assert (list(positional), keywords["n"]) == (["x", "total", "scratch"], 64)
        return [config for config in candidates if config.kwargs["BLOCK"] != 8]

    bench = Bench()
    pruning = {"early_config_prune": early, "perf_model": lambda BLOCK, **_: BLOCK, "top_k": 2}
    kernel = despina.autotune(configs(64, 32, 16, 8), ["n"], pruning, do_bench=bench)(accumulate)
    kernel[bench.grid](*tensors(), n=64)
    assert bench.blocks == [16, 32]

    kernel = despina.autotune(configs(), ["n"], {"early_config_prune": lambda *_, **__: []})
    with pytest.raises(AutotunerError, match="No valid autotuner configs"):
        kernel(accumulate)[bench.grid](*tensors(), 64)


def test_a_lone_config_is_not_timed_and_its_hook_precedes_each_launch():
    bench, seen = Bench(), []
    lone = configs(32, pre_hook=lambda named: seen.append((named["n"], named["num_warps"])))
    kernel = despina.autotune(lone, ["n"], do_bench=bench)(accumulate)
    kernel[bench.grid](*tensors(), 64)
    kernel.run(*tensors(), n=48, grid=bench.grid, warmup=False)
    assert (bench.blocks, seen) == ([], [(64, 4), (48, 4)])


def test_setting_a_tuned_argument_is_an_error():
    kernel = despina.autotune(configs(), ["n"])(accumulate)
    with pytest.raises(ValueError, match="is given BLOCK, which its autotuner sets"):
        kernel[(1,)](*tensors(), 64, BLOCK=64)


@pytest.mark.parametrize("is_outside", [False, True])
def test_heuristics_compose_with_tuning(device, is_outside):
    tune = despina.autotune(configs(32), ["n"])
    derive = despina.heuristics({"n": lambda a: len(a["x"]) // 2, "total": lambda a: a["x"][-1:]})
    kernel = derive(tune(accumulate)) if is_outside else tune(derive(accumulate))
    for launch in (kernel[(1,)], lambda *a, **k: kernel.run(*a, **k, grid=(1,), warmup=False)):
        x, _, scratch = tensors(device)
        launch(x, scratch=scratch, n=5)
        assert x.tolist() == [2] * 32 + [1] * 31 + [33]


def test_warmup_compiles_every_config_and_runs_none(device):
    arguments = tensors(device)
    kernels = despina.autotune(configs(), ["n"])(accumulate).warmup(*arguments, 64, grid=None)
    assert [kernel.src.constants[(4,)] for kernel in kernels] == [16, 32, 64]
    assert all(torch.equal(a.cpu(), b) for a, b in zip(arguments, tensors(), strict=True))


def test_a_choice_is_remembered_on_disk(cache, monkeypatch, capsys):
    def tune(best, *blocks, n=64):
        bench = Bench(best)
        despina.autotune(configs(*blocks), ["n"], do_bench=bench)(accumulate)[bench.grid](
            *tensors(), n
        )
        return bench.block, bool(bench.blocks)

    monkeypatch.setenv("DESPINA_BACKEND", "reference")
    monkeypatch.setenv("DESPINA_CACHE_AUTOTUNING", "1")
    monkeypatch.setenv("DESPINA_PRINT_AUTOTUNING", "1")
    assert tune(32, 16, 32, 128) == (32, True)
    report = capsys.readouterr().out.splitlines()
    assert "tuned accumulate" in report[0]
    assert [line.split()[0] for line in report[1:]] == ["0.00", "16000.00", "skipped"]
    assert tune(16, 16, 32, 128) == (32, False)
    assert tune(16, 16, 32) == (16, True)
    assert tune(16, 16, 32, 128, n=48) == (16, True)
    monkeypatch.setenv("DESPINA_CACHE_AUTOTUNING", "0")
    assert tune(16, 16, 32, 128) == (16, True)


@despina.jit
def triangle(out, n, TYPE: tl.constexpr, BLOCK: tl.constexpr):
    tl.store(out, tl.sum(tl.arange(0, BLOCK).to(TYPE)) + n)


def test_a_stored_choice_opens_in_every_later_build(cache, monkeypatch):
    """The key and the record are format 2 as it was first written. Never update them."""
    monkeypatch.setenv("DESPINA_BACKEND", "reference")
    monkeypatch.setenv("DESPINA_CACHE_AUTOTUNING", "1")
    _C.cache_store("b2038c745ead565c82638e1bd36438b8161c685b", b'{"format": 2, "choice": 1}')
    tuned = despina.autotune(configs(2, 4, 8), ["n"], do_bench=lambda *_, **__: 0.0)(triangle)
    out = torch.zeros(1)
    tuned[(1,)](out, 100, tl.float32)
    assert out.item() == 106


@hypothesis.given(
    st.lists(st.floats(1, 3), min_size=1, max_size=20), st.floats(0.01, 3), st.integers()
)
def test_the_search_sees_through_noise_stalls_and_drift(factors, scale, seed):
    noise = random.Random(seed)
    runs = []

    def measure(candidates):
        times = []
        for candidate in candidates:
            runs.append(candidate)
            drift = 1 + min(len(runs) / 500, 0.12)
            stall = 3 if len(runs) % 17 == 0 else 1
            times.append(factors[candidate] * scale * drift * stall * noise.uniform(1, 1.015))
        return times

    ranking = find_fastest(range(len(factors)), measure)
    assert sorted(candidate for candidate, _ in ranking) == list(range(len(factors)))
    assert factors[ranking[0][0]] <= min(factors) * 1.02
    slow = [candidate for candidate, factor in enumerate(factors) if factor > 1.5 * min(factors)]
    assert all(runs.count(candidate) <= 6 for candidate in slow)


def test_hooks_hear_of_a_config_that_does_not_fit():
    bench, events = Bench(), []
    kernel = despina.autotune(
        [*configs(16, num_warps=64), *configs(32)],
        ["n"],
        pre_hook=lambda named, reset_only=False: events.append((named["BLOCK"], reset_only)),
        post_hook=lambda named, exception: events.append(type(exception).__name__),
        do_bench=bench,
    )(accumulate)
    kernel[bench.grid](*tensors(), 64)
    trial = [(32, False), "NoneType"]
    assert events == [*trial, *trial, (16, False), "OutOfResources", (32, True)]


def test_warmup_calls_no_hook_that_could_write():
    arguments = tensors()
    clearing = configs(pre_hook=lambda named: named["total"].zero_())
    despina.autotune(clearing, ["n"])(accumulate).warmup(*arguments, 64, grid=None)
    assert arguments[1].item() == 100


def test_a_fractional_top_k_is_a_share_of_what_early_pruning_keeps():
    bench = Bench()
    pruning = {
        "early_config_prune": lambda candidates, *_, **__: candidates[:4],
        "perf_model": lambda BLOCK, **_: -BLOCK,
        "top_k": 0.5,
    }
    kernel = despina.autotune(configs(1, 2, 16, 32, 4, 8, 64), ["n"], pruning, do_bench=bench)
    kernel(accumulate)[bench.grid](*tensors(), 64)
    assert bench.blocks == [32, 16]


def test_a_subclass_times_each_config_itself(device):
    kernel = despina.autotune(configs(), ["n"])(accumulate)
    arguments, meta = tensors(device), {"grid": Bench().grid, "warmup": False}
    kernel.nargs = named = dict(zip(kernel.arg_names, arguments, strict=False))
    median, low, high = kernel._bench(*arguments, config=configs(32)[0], n=64, **meta)
    assert 0 < low <= median <= high < math.inf
    assert kernel._bench(*arguments, config=configs(128)[0], n=64, **meta) == [math.inf] * 3
    assert all(torch.equal(a.cpu(), b) for a, b in zip(arguments, tensors(), strict=True))
    assert kernel.nargs is named


def test_a_subclass_that_replaces_the_timing_is_asked(device):
    class Sloppy(despina.runtime.Autotuner):
        def _bench(self, *args, config, **meta):
            assert self.nargs["x"] is args[0]
            self.fn.run(*args, **meta, **config.all_kwargs())
            return [abs(config.kwargs["BLOCK"] - 32)] * 3

    x, total, scratch = tensors(device)
    Sloppy(accumulate, accumulate.arg_names, configs(), ["n"], None, None)[Bench().grid](
        x, total, scratch, 64
    )
    assert (total.item(), scratch.tolist()) == (164, [32, 32, 0, 0])


def test_a_listener_hears_of_each_search_and_each_recollection(cache, monkeypatch):
    heard, bench = [], Bench()
    monkeypatch.setenv("DESPINA_CACHE_AUTOTUNING", "1")
    monkeypatch.setattr(despina.knobs.autotuning, "listener", lambda **facts: heard.append(facts))
    kernel = despina.autotune(configs(16, 32, 128), ["n"], do_bench=bench)(accumulate)
    for _ in range(2):
        kernel.cache.clear()
        kernel[bench.grid](*tensors(), 64)
        kernel[bench.grid](*tensors(), 64)
    despina.autotune(configs(32), ["n"])(accumulate)[bench.grid](*tensors(), 64)
    searched, recalled = heard
    assert searched == recalled | {"duration": kernel.bench_time, "cache_hit": False}
    assert recalled == {
        "fn": accumulate,
        "key": next(iter(kernel.cache)),
        "best_config": configs(32)[0],
        "configs_timings": dict(
            zip(kernel.configs, ([16] * 3, [0] * 3, [math.inf] * 3), strict=True)
        ),
        "duration": None,
        "cache_hit": True,
    }
