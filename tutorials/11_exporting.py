"""Exporting: a kernel compiled ahead of time, for a C program and for PyTorch.

`despina.export` writes a kernel's machine code with a launcher in C, and the source of a PyTorch
operator. Neither needs Despina to be installed, and nothing is compiled just in time. Exporting for
a GPU needs no GPU.

In return you name every variant beforehand: the types, the constants, and when each one applies.
This script needs a C++ compiler, and spends most of its time building the operator.
"""

import subprocess
import tempfile
from pathlib import Path

import torch

import despina
import despina.language as tl
from common import DEVICE, GB_PER_SECOND, ON_GPU, benchmark


@despina.jit
def normalize(x, out, height, width, BLOCK: tl.constexpr):
    """Scale each row to a length of 1. The launcher needs `height`, to work out the grid."""
    column = tl.arange(0, BLOCK)
    element = tl.program_id(0) * width + column
    row = tl.load(x + element, mask=column < width)
    tl.store(out + element, row * tl.rsqrt(tl.sum(row * row)), mask=column < width)


# A call runs the first variant that fits. ":16" promises that 16 divides an address or a number,
# which allows wide loads. The launcher checks it, and the last variant serves calls that break it.
ALIGNED = {"x": "*fp32:16", "out": "*fp32:16", "height": "i32", "width": "i32:16"}
UNALIGNED = {"x": "*fp32", "out": "*fp32", "height": "i32", "width": "i32"}
VARIANTS = [
    {**ALIGNED, "BLOCK": 1024, "when": "width <= BLOCK"},
    {**UNALIGNED, "BLOCK": 4096, "num_warps": 8, "when": "width <= BLOCK"},
]

PROGRAM = r"""
#include <stdio.h>
#include "normalize.h"

int main(void) {
  float row[2] = {3, 4}, unit[2];
  despina_tensor x = {row, sizeof row, DESPINA_FLOAT32}, out = {unit, sizeof unit, DESPINA_FLOAT32};
  if (normalize_launch(DESPINA_CPU, NULL, x, out, 1, 2)) {
    puts(normalize_error());
    return 1;
  }
  printf("%.2f %.2f", unit[0], unit[1]);
}
"""


def run_from_c(folder):
    export = despina.export(normalize, folder, VARIANTS, grid="height", target="cpu")
    (folder / "main.c").write_text(PROGRAM)
    command = ["cc", "main.c", *export.sources, "-lm", "-ldl", "-pthread", "-o", "main"]
    subprocess.run(command, cwd=folder, check=True)
    return subprocess.check_output(folder / "main", text=True)


def make_operator(folder):
    # No target means the current device. A list such as ["cpu", "sm_80", "sm_90"] serves several.
    target = None if ON_GPU else "cpu"
    export = despina.export(normalize, folder, VARIANTS, grid="height", target=target)
    # On a machine without Despina, `import normalize_operator` from that folder does the same.
    return export.load()


def exported(x):
    out = torch.empty_like(x)
    torch.ops.exported.normalize(x, out, *x.shape)
    return out


def just_in_time(x):
    out = torch.empty_like(x)
    normalize[(len(x),)](x, out, *x.shape, BLOCK=despina.next_power_of_2(x.shape[1]))
    return out


def contenders(rows):
    x = torch.randn(rows, 1024, device=DEVICE)
    yield "Exported", lambda: exported(x)
    yield "Just in time", lambda: just_in_time(x)
    yield "PyTorch", lambda: torch.nn.functional.normalize(x)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        printed = run_from_c(Path(folder, "c"))
        assert printed == "0.60 0.80"
        print(f"The C program turns 3 4 into {printed}.")
        make_operator(Path(folder, "operator"))

    for width in (1024, 3001):  # one for each variant
        x = torch.randn(10, width, device=DEVICE)
        torch.testing.assert_close(exported(x), torch.nn.functional.normalize(x))
    print(f"The exported operator matches PyTorch's on {DEVICE}.")

    try:
        exported(torch.randn(10, 5000, device=DEVICE))
    except ValueError as error:
        print(f"A call that fits no variant is refused: {error}")
    else:
        raise AssertionError("rows of 5000 were accepted")

    benchmark(
        "exporting",
        contenders,
        axis="rows",
        sizes=[1024, 8192, 65536] if ON_GPU else [64, 512, 4096],
        work=lambda rows: 8 * rows * 1024,
        unit=GB_PER_SECOND,
    )
