"""Debugging: three mistakes, and the tool that finds each of them.

A wrong kernel seldom says so on a GPU: it reads a neighbour's memory, and carries on. Despina has
slow ways to run a kernel that watch what it does, and none of them needs a GPU. From a shell you
would choose one with an environment variable, as in `DESPINA_BACKEND=reference python script.py`.
This script sets the same variables for itself.

The kernel takes the mean of each row. `MISTAKE` plants one fault at a time.
"""

import os
import timeit
from unittest import mock

import torch

import despina
import despina.language as tl
from common import DEVICE, report
from despina.runtime.errors import ExecutionError


def setting(**variables):
    return mock.patch.dict(os.environ, variables)


def mean_source(x, out, width, BLOCK: tl.constexpr, MISTAKE: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, BLOCK)
    start = row * width
    if MISTAKE == "hint":
        start = tl.multiple_of(start, 16)
    inside = column < (BLOCK if MISTAKE == "mask" else width)
    values = tl.load(x + start + column, mask=inside, other=1.0 if MISTAKE == "other" else 0.0)
    if MISTAKE == "other":
        print(f"row {row} loaded {values}")  # or `breakpoint()`, for pdb on this line
    tl.store(out + row, tl.sum(values) / width)


mean_kernel = despina.jit(mean_source)
# This setting is read when `jit` runs. The others are read at every launch.
with setting(DESPINA_INTERPRET="1"):
    interpreted_kernel = despina.jit(mean_source)


def mean(x, mistake=None, kernel=mean_kernel):
    height, width = x.shape
    out = x.new_empty(height)
    kernel[(height,)](x, out, width, despina.next_power_of_2(width), mistake)
    return out


def show_fault(x, mistake, backend):
    print(f"\nA wrong {mistake}, with DESPINA_BACKEND={backend}:")
    try:
        with setting(DESPINA_BACKEND=backend):
            mean(x, mistake)
    except ExecutionError as error:
        print(error)
        return error
    raise AssertionError("the mistake went unnoticed")


def milliseconds(rows, backend):
    x = torch.randn(rows, 1024)
    with setting(DESPINA_BACKEND=backend):
        return 1e3 * min(timeit.repeat(lambda: mean(x), number=1, repeat=3))


if __name__ == "__main__":
    # 1. The result is wrong, but no access is. In the interpreter, `print` is Python's own and
    # shows whole tiles. Here it shows ones in the padding. Tensors on a GPU work too.
    x = torch.arange(12.0, device=DEVICE).reshape(2, 6)
    print("A wrong `other`, with DESPINA_INTERPRET=1:")
    assert not torch.allclose(mean(x, "other", interpreted_kernel), x.mean(dim=1))

    # 2. The mask lets the last row's tile run off the tensor. The reference evaluator checks
    # every address, and names the line.
    show_fault(torch.randn(3, 100), "mask", "reference")

    # 3. Rows of 1001 elements do not start at multiples of 16. Believing the hint, the compiler
    # loads 16 bytes at a time, which a GPU refuses at such an address. That fault exists only in
    # the GPU code, so it takes the simulator, which runs the real PTX.
    assert show_fault(torch.randn(3, 1001), "hint", "sim:sm_90").check == "misaligned"

    x = torch.randn(37, 1001, device=DEVICE)
    torch.testing.assert_close(mean(x), x.mean(dim=1))
    print(f"\nWith no mistake, the mean matches PyTorch's on {DEVICE}.")

    # Watching has its price, so debug on the smallest input that shows the fault.
    sizes = [4, 32, 256]
    backends = ["native", "reference", "sim:sm_90"]
    lines = {name: [milliseconds(rows, name) for rows in sizes] for name in backends}
    report("debugging", "milliseconds on the CPU", "rows", sizes, lines, y_scale="log")
