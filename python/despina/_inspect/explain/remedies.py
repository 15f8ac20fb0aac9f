"""What would allow a fast path, for each reason that the passes give when they decline one."""

from __future__ import annotations

ALIGN = (
    "pad the rows so that 16 divides each stride, or promise an offset's alignment with "
    "tl.multiple_of"
)
_FIXED = "make it an argument of the kernel, so that one tensor map serves every program"
_SMALLER = "use smaller blocks, or fewer stages"

#: A phrase of the reason, and the remedy. The first that matches counts.
REMEDIES = {
    # Dots
    "need input_precision": 'pass input_precision="tf32" or "tf32x3" to tl.dot',
    "the operands are float64": "convert the operands to float32 or a narrower type",
    "K is shorter than 32 bytes": "make the block along K at least 32 bytes long",
    "the dot has a batch axis": "give each program one matrix of the batch",
    "num_warps is less than 4": "launch with num_warps=4 or 8",
    "smaller than 64 by 8": "use a block of at least 64 rows and 8 columns, or swap the operands",
    "is disabled": "take it out of DESPINA_DISABLE",
    "maxnreg is too low": "raise maxnreg, or leave it out",
    # The producer
    "num_warps is not 4 or 8": "launch with num_warps=4 or 8",
    "maxnreg fixes": "leave maxnreg out",
    "num_stages is 1": "launch with num_stages=2 or more",
    "has only one stage": "launch with num_stages=2 or more, and blocks so small that two fit",
    "one warpgroup per processor": (
        "launch with num_warps=8 or smaller blocks, or insist with tl.range(warp_specialize=True)"
    ),
    "too few registers for a producer": "use a smaller block for the result",
    "synchronises with other threads": (
        'remove its barriers and volatile loads, and give its atomics sem="relaxed"'
    ),
    "may write what it reads": "write the results through another argument than the one read",
    "depends on more than address arithmetic": (
        "compute its indices and the loop's bounds from scalars, without reducing a tile"
    ),
    "is not a 'for' loop": "write it as a `for` over a range",
    "depends on the loop's results": "compute the address from the loop's index alone",
    "4 aligned bytes at a time": ALIGN,
    # Boxes and tensor maps
    "multiple of 16 bytes": ALIGN,
    "multiples of 16 bytes": ALIGN,
    "rows are shorter than 16 bytes": "make the block at least 16 bytes long in its dense axis",
    "a stride of one element": "pass a tensor that is dense along one of the tile's axes",
    "a stride differs between programs": _FIXED,
    "an extent differs between programs": _FIXED,
    "its mask is not a bound on each index": (
        "mask only with bounds, as in (row < M) & (column < N), and apply the rest with tl.where"
    ),
    "not a stride times each index": "address it as base + row * stride + column, with no lookup",
    "two bounds on one index": "combine them into one bound, outside the kernel",
    "an index wraps around": "mask the index with a bound, in place of `%`",
    "may start at a negative coordinate": "add `index >= 0` to the mask",
    "depend on loaded values, and might overflow": "convert the loaded value with .to(tl.int64)",
    "pads with NaN": "pad with zeros, and put in NaN with tl.where",
    "more than five axes": "use a tile of lower rank",
    # The CPU
    "its stride is not known to be 1": "pass a tensor that is dense along one of the tile's axes",
    # Shared memory and persistence
    "fewer stages than num_stages": "use smaller blocks",
    "shared memory is too small": _SMALLER,
    "can see the hardware's own program number": "remove them",
}


def remedy_for(reason: str) -> str:
    """Empty where the choice is for the best, or nothing would change it."""
    return next((remedy for phrase, remedy in REMEDIES.items() if phrase in reason), "")
