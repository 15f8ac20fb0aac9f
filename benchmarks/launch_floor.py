"""Time Despina's launch of an empty kernel beside the bare driver calls that would launch it."""

import ctypes
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

import despina
import despina.language as tl
from harness.probe import BATCH_LAUNCHES

ROUNDS = 100
MOST_OVERHEAD_US = 1.0
FLOOR = "cuLaunchKernel, from C"
OURS = "Despina"

# Each function launches `count` times, and is given the driver's entry point.
LOOPS = """
#include <stddef.h>
typedef int Launch(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   void *, void **, void **);
typedef struct { unsigned grid[3], block[3], shared; void *stream, *attributes; unsigned n; } Shape;
typedef int LaunchEx(const Shape *, void *, void **, void **);

static struct { void *x, *y, *z; int n; } values;
static void *parameters[] = {&values.x, &values.y, &values.z, &values.n};
static size_t size = 3 * sizeof(void *) + sizeof(int);
static void *buffer[] = {(void *)1, &values, (void *)2, &size, 0};

#define REPEAT(call) int failed = 0; while (count--) failed |= call; return failed
int plain(Launch *launch, void *kernel, int count) {
  REPEAT(launch(kernel, 1, 1, 1, 128, 1, 1, 0, 0, parameters, 0));
}
int packed(Launch *launch, void *kernel, int count) {
  REPEAT(launch(kernel, 1, 1, 1, 128, 1, 1, 0, 0, 0, buffer));
}
int extended(LaunchEx *launch, void *kernel, int count) {
  const Shape shape = {{1, 1, 1}, {128, 1, 1}};
  REPEAT(launch(&shape, kernel, parameters, 0));
}
"""


@despina.jit
def empty_kernel(x_ptr, y_ptr, z_ptr, n, BLOCK: tl.constexpr):
    pass


def build_loops() -> ctypes.CDLL:
    """Compile and load LOOPS."""
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        library = Path(folder) / "loops.so"
        command = ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", str(library)]
        subprocess.run(command, input=LOOPS, text=True, check=True)
        return ctypes.CDLL(str(library))


def batches() -> dict[str, Callable[[], object]]:
    """Return, for each way of launching, a call that makes one batch of launches."""
    x, y, z = (torch.zeros(16, device="cuda") for _ in range(3))
    function = ctypes.c_void_p(empty_kernel[(1,)](x, y, z, 16, BLOCK=16).function)
    loops, driver = build_loops(), ctypes.CDLL("libcuda.so.1")

    def from_c(loop: Callable[..., int], entry: object) -> Callable[[], None]:
        def batch() -> None:
            if status := loop(entry, function, BATCH_LAUNCHES):
                sys.exit(f"the driver refused a launch, with error {status}")

        return batch

    def from_python(grid: tuple[int]) -> Callable[[], None]:
        def batch() -> None:
            for _ in range(BATCH_LAUNCHES):
                empty_kernel[grid](x, y, z, 16, BLOCK=16)

        return batch

    return {
        FLOOR: from_c(loops.plain, driver.cuLaunchKernel),
        "the same, one parameter buffer": from_c(loops.packed, driver.cuLaunchKernel),
        "cuLaunchKernelEx, from C": from_c(loops.extended, driver.cuLaunchKernelEx),
        OURS: from_python((1,)),
        "Despina, empty grid: no driver call": from_python((0,)),
    }


def main() -> int:
    """Time each in turn; the exit status is 1 if Despina adds more than a microsecond."""
    calls = batches()
    samples: dict[str, list[float]] = {title: [] for title in calls}
    for _ in range(ROUNDS):
        for title, batch in calls.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            batch()
            samples[title].append((time.perf_counter() - start) / BATCH_LAUNCHES * 1e6)
    medians = {title: statistics.median(taken) for title, taken in samples.items()}
    for title, median in medians.items():
        print(f"{title:<40}{median:6.2f} us")
    overhead = medians[OURS] - medians[FLOOR]
    print(f"{'Despina adds':<40}{overhead:6.2f} us")
    return int(overhead > MOST_OVERHEAD_US)


if __name__ == "__main__":
    sys.exit(main())
