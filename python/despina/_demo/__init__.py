"""`python -m despina demo`: three kernels, checked against PyTorch and timed beside it."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

import despina
from despina._demo.attention import attention
from despina._demo.matmul import matmul
from despina._demo.softmax import softmax

# On the norm of the error over the norm of the result: a few roundings to float16.
TOLERANCE = 1e-3
ROW = "{:<11}{:<19}{:>12}{:>12}{:>12}{:>10}  {}"


@dataclass(frozen=True)
class Example:
    """A kernel, PyTorch's equivalent, and the one shape that all of their operands have."""

    name: str
    ours: Callable[..., torch.Tensor]
    theirs: Callable[..., torch.Tensor]
    operands: int
    gpu_shape: tuple[int, ...]
    cpu_shape: tuple[int, ...]


EXAMPLES = (
    Example("softmax", softmax, partial(torch.softmax, dim=1), 1, (16384, 4096), (256, 1000)),
    Example("matmul", matmul, torch.matmul, 2, (4096, 4096), (320, 320)),
    Example(
        "attention",
        attention,
        torch.nn.functional.scaled_dot_product_attention,
        3,
        (4, 16, 4096, 128),
        (1, 2, 256, 64),
    ),
)


def wall_milliseconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return (time.perf_counter() - started) * 1e3


def warm_milliseconds(call: Callable[[], object], device: str) -> float:
    if device == "cpu":
        return min(wall_milliseconds(call) for _ in range(3))
    # The calls queue up, so that the time is the card's and not the host's.
    repeats = 50
    call()
    torch.cuda.synchronize()
    total = wall_milliseconds(lambda: [call() for _ in range(repeats)])
    return (total + wall_milliseconds(torch.cuda.synchronize)) / repeats


def show(example: Example, device: str, dtype: torch.dtype) -> bool:
    """Print the example's row of the table, and return whether its result was right."""
    shape = example.gpu_shape if device == "cuda" else example.cpu_shape
    inputs = [torch.randn(shape, device=device).to(dtype) for _ in range(example.operands)]
    ours, theirs = partial(example.ours, *inputs), partial(example.theirs, *inputs)

    first_call = wall_milliseconds(ours)
    expected = example.theirs(*(x.float() for x in inputs))
    error = float((ours().float() - expected).norm() / expected.norm())
    right = error <= TOLERANCE
    print(
        ROW.format(
            example.name,
            "x".join(map(str, shape)),
            f"{first_call:.0f} ms",
            f"{warm_milliseconds(ours, device):.3f} ms",
            f"{warm_milliseconds(theirs, device):.3f} ms",
            f"{error:.1e}",
            "ok" if right else "WRONG",
        ),
        flush=True,
    )
    return right


def main() -> int:
    """Run every example, on a card if there is one. The result is the process's exit status."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    backend = "cuda" if device == "cuda" else os.environ.get("DESPINA_BACKEND") or "native"
    place = torch.cuda.get_device_name() if device == "cuda" else f"the CPU ({backend} back end)"
    # Most CPUs have no float16 arithmetic, so PyTorch would be no fair rival in it.
    dtype = "float32" if backend == "native" else "float16"
    print(f"Despina {despina.__version__} on {place}, in {dtype}\n")
    print(ROW.format("kernel", "shape", "first call", "Despina", "PyTorch", "error", "").rstrip())
    torch.manual_seed(0)
    results = [show(example, device, getattr(torch, dtype)) for example in EXAMPLES]
    print("\nThe first call compiles and tunes, unless the kernel is in the disk cache.")
    if backend not in ("cuda", "native"):
        print("This back end is there to check kernels, and is slow.")
    return int(not all(results))
