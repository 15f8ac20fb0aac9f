"""The kernel that `selection.py` times."""

import triton
import triton.language as tl


@triton.jit
def top_of_each_row(x_ptr, out_ptr, LENGTH: tl.constexpr, K: tl.constexpr):
    row = tl.program_id(0)
    x = tl.load(x_ptr + row * LENGTH + tl.arange(0, LENGTH))
    tl.store(out_ptr + row * K + tl.arange(0, K), tl.topk(x, K))
