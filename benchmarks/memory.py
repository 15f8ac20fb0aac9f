"""Show that launching, and compiling and dropping kernels, leave the process's memory flat."""

import argparse
import ctypes
import gc
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

import despina
import despina.language as tl

STAGES = 5
# The first stage fills caches and arenas that then stay as they are.
MOST_GROWTH_MIB = 8


def add_constant(x_ptr, n, VALUE: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x_ptr + offsets, tl.load(x_ptr + offsets, mask=offsets < n) + VALUE, mask=offsets < n)


def resident_mib() -> float:
    """Return the memory in use, after handing back what is free."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 2**20


def is_flat(title: str, count: int, step: Callable[[int], object]) -> bool:
    """Take `count` steps, and print the memory after each fifth of them."""
    sizes = []
    for stage in range(STAGES):
        for index in range(count * stage // STAGES, count * (stage + 1) // STAGES):
            step(index)
        sizes.append(resident_mib())
    growth = sizes[-1] - sizes[0]
    columns = "".join(f"{size:9.1f}" for size in sizes)
    print(f"{f'{count:,} {title}':<36}{columns} MiB, growth {growth:+.1f}", flush=True)
    return growth <= MOST_GROWTH_MIB


def main() -> int:
    """Measure both; the exit status is 1 if memory grew."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--launches", type=int, default=1_000_000)
    parser.add_argument("--kernels", type=int, default=1000)
    args = parser.parse_args()

    x = torch.zeros(16, device=args.device)
    configs = [despina.Config({"BLOCK": block}) for block in (16, 32)]
    tuned = despina.autotune(configs, key=["n"])(despina.jit(add_constant))

    def launch(_: int) -> None:
        tuned[lambda meta: (despina.cdiv(16, meta["BLOCK"]),)](x, 16, VALUE=1)

    def compile_and_drop(index: int) -> None:
        despina.jit(add_constant)[(1,)](x, 16, VALUE=index, BLOCK=16)

    with tempfile.TemporaryDirectory(prefix="bench-") as cache:
        os.environ["DESPINA_CACHE_DIR"] = cache
        launches = is_flat("launches", args.launches, launch)
        kernels = is_flat("kernels compiled and dropped", args.kernels, compile_and_drop)
    return int(not (launches and kernels))


if __name__ == "__main__":
    sys.exit(main())
