"""Times kernels, compares results and draws performance reports."""

from __future__ import annotations

import contextlib
import gc
import importlib
import statistics
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from despina._base.unavailable import unavailable
from despina._device.driver import CudaDriver, driver
from despina._device.tensors import default_device, element_bytes, type_spelling
from despina._device.timer import Run, Timer
from despina._perf_report import Benchmark, Mark, perf_report

__all__ = [
    "Benchmark",
    "Mark",
    "assert_close",
    "cublas",
    "cuda_graph_without_gc",
    "do_bench",
    "do_bench_cudagraph",
    "do_bench_cudagraph_proton",
    "do_bench_proton",
    "get_dram_gbps",
    "get_max_simd_tflops",
    "get_max_tensorcore_tflops",
    "nvsmi",
    "perf_report",
]

cublas = unavailable("testing.cublas", "call torch.matmul, which uses cuBLAS")

_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
    "all": list,
}
#: Each run also spends about this many milliseconds on emptying the L2.
_RUN_OVERHEAD_MS = 0.05


def _summarizer(quantiles: Sequence[float] | None, mode: str) -> Callable[[list[float]], Any]:
    if mode not in _SUMMARIES:
        raise ValueError(f"return_mode must be one of {', '.join(_SUMMARIES)}, got {mode!r}")
    if quantiles is None:
        return _SUMMARIES[mode]
    if not all(0 <= quantile <= 1 for quantile in quantiles):
        raise ValueError(f"quantiles must be from 0 to 1, got {quantiles}")

    def summarize(times: list[float]) -> Any:
        values = [_quantile(sorted(times), quantile) for quantile in quantiles]
        return values[0] if len(values) == 1 else values

    return summarize


def _summarize_statistics(
    times: list[float], quantiles: Sequence[float] | None, return_mode: str
) -> Any:
    return _summarizer(quantiles, return_mode)(times)


def _quantile(ordered: list[float], fraction: float) -> float:
    index, weight = divmod(fraction * (len(ordered) - 1), 1)
    low, high = ordered[int(index)], ordered[min(int(index) + 1, len(ordered) - 1)]
    return low + (high - low) * weight


def _clear_gradients(tensors: Iterable[Any] | None) -> None:
    for tensor in tensors or ():
        tensor.grad = None


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """The time of `fn()` in milliseconds: on the current GPU with a cold L2, or else on the CPU.

    It runs for about `warmup` milliseconds, and is then timed for about `rep`. The result is the
    `quantiles` of the times, or else their "min", "max", "mean" or "median", or "all" of them.
    The gradients of `grad_to_none` are cleared before each run.
    """
    summarize = _summarizer(quantiles, return_mode)
    timer = Timer(default_device())
    leaves = list(grad_to_none or ())
    run = Run(fn, before=lambda: _clear_gradients(leaves))
    fn()
    estimate = min(timer.time([run] * 3)) + _RUN_OVERHEAD_MS
    timer.time([run] * int(warmup / estimate))
    return summarize(timer.time([run] * max(1, int(rep / estimate))))


def do_bench_cudagraph(
    fn: Callable[[], object],
    rep: float = 20,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """Like `do_bench`, but replays about `rep` milliseconds of calls as one CUDA graph.

    That leaves out the gaps between launches, and the L2 stays warm.
    """
    summarize = _summarizer(quantiles, return_mode)
    torch: Any = importlib.import_module("torch")
    leaves = list(grad_to_none or ())
    timer = Timer(torch.cuda.current_device())
    fn()
    count = max(1, min(1000, int(rep / max(min(timer.time([Run(fn)] * 3)), 1e-3))))
    graph = torch.cuda.CUDAGraph()
    with cuda_graph_without_gc(graph):
        for _ in range(count):
            _clear_gradients(leaves)
            fn()
    return summarize([time / count for time in timer.time([Run(graph.replay)] * 10)])


# Triton has these to leave out the host's time, which the two above never count.
do_bench_proton = do_bench
do_bench_cudagraph_proton = do_bench_cudagraph


@contextlib.contextmanager
def cuda_graph_without_gc(*args: Any, **kwargs: Any) -> Iterator[Any]:
    """`torch.cuda.graph`, with the garbage collector off, since a finaliser may spoil a capture."""
    with contextlib.ExitStack() as stack:
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        yield stack.enter_context(importlib.import_module("torch").cuda.graph(*args, **kwargs))


def nvsmi(attrs: Sequence[str]) -> list[int]:
    """What `nvidia-smi` says of the first GPU for each of `attrs`, such as "clocks.max.sm"."""
    query = ["--id=0", f"--query-gpu={','.join(attrs)}", "--format=csv,noheader,nounits"]
    answer = subprocess.check_output(["nvidia-smi", *query], text=True)
    return [int(float(number)) for number in answer.split(",")]


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    """Raises AssertionError unless `|x - y| <= atol + rtol * |y|`, with NaN equal to NaN.

    The tolerances default to 0.01 and 0. Either may be a function of the dtype of `x`.
    """
    torch: Any = importlib.import_module("torch")
    x, y = torch.as_tensor(x), torch.as_tensor(y)
    atol, rtol = (value(x.dtype) if callable(value) else value for value in (atol, rtol))
    actual, expected = torch.broadcast_tensors(x.cpu().double(), y.cpu().double())
    torch.testing.assert_close(
        actual,
        expected,
        atol=1e-2 if atol is None else atol,
        rtol=rtol or 0.0,
        equal_nan=True,
        msg=lambda report: f"{err_msg}\n{report}".strip(),
    )


def _card(device: int | None) -> tuple[dict[str, int], int]:
    """A GPU's properties, and its compute capability times ten."""
    cards: Any = driver.active if hasattr(driver.active, "get_device_capability") else CudaDriver()
    index = cards.get_current_device() if device is None else device
    major, minor = cards.get_device_capability(index)
    return cards.get_device_properties(index), major * 10 + minor


def get_dram_gbps(device: int | None = None) -> float:
    """A GPU's peak memory bandwidth, in GB/s."""
    properties, _ = _card(device)
    transfers_per_second = 2 * properties["mem_clock_rate"] * 1e3
    return transfers_per_second * properties["mem_bus_width"] / 8 / 1e9


def get_max_tensorcore_tflops(dtype: Any, clock_rate: float, device: int | None = None) -> float:
    """A GPU's dense peak on its tensor cores, in TFLOP/s, at `clock_rate` in kHz."""
    properties, capability = _card(device)
    # Multiply-adds of 16-bit numbers by one processor in one cycle.
    rate = {80: 1024, 90: 2048, 100: 4096, 103: 4096}.get(capability, 512)
    rate = rate * 2 // element_bytes(dtype)
    return 2 * rate * properties["multiprocessor_count"] * clock_rate / 1e9


def get_max_simd_tflops(dtype: Any, clock_rate: float, device: int | None = None) -> float:
    """A GPU's peak without its tensor cores, in TFLOP/s, at `clock_rate` in kHz."""
    properties, capability = _card(device)
    spelling = type_spelling(dtype)
    if spelling not in ("fp32", "fp16", "bf16"):
        raise ValueError(f"the peak is known for float32, float16 and bfloat16, got {dtype}")
    rates = {80: {"fp32": 64, "fp16": 256}, 90: {"fp16": 256, "bf16": 256}}
    rate = rates.get(capability, {}).get(spelling, 128)
    return 2 * rate * properties["multiprocessor_count"] * clock_rate / 1e9
