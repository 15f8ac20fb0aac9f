"""The language's element types, and the arrays of them that kernels are given."""

import dataclasses
import math
import re

import numpy as np

BOOL = "int1"
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
WORDS = ("int32", "int64", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
FLOAT8 = ("float8e4nv", "float8e5", "float8e4b15")
NUMBERS = INTEGERS + FLOATS
DTYPES = (BOOL, *NUMBERS, *FLOAT8)

#: The bound of a tile that may hold any bits: fractions, infinities and NaN too.
ANY = math.inf
#: Each type holds every whole number up to this size.
EXACT = {
    **{BOOL: 1, "float8e4b15": 1, "float8e5": 8, "float8e4nv": 16, "bfloat16": 256},
    **{"int8": 127, "uint8": 255, "float16": 2048, "int16": 32767, "uint16": 65535},
    **dict.fromkeys(("float32", "float64", *WORDS), 2**24),
}
#: The bits of each float's largest magnitude that is not NaN.
LARGEST = {
    **{"float8e4b15": 0x7F, "float8e4nv": 0x7E, "float8e5": 0x7C, "float16": 0x7C00},
    **{"bfloat16": 0x7F80, "float32": 0xFF << 23, "float64": 0x7FF << 52},
}


def bits(dtype):
    return int(re.search(r"\d+", dtype)[0])


def size_of(dtype):
    return max(bits(dtype) // 8, 1)


def is_float(dtype):
    return "float" in dtype


def is_signed(dtype):
    return dtype != BOOL and dtype not in UNSIGNED


def promoted(left, right):
    """The type of a sum of two tiles, neither of 8-bit floats."""
    for wide in ("float64", "float32", "float16"):
        if wide in (left, right):
            return wide
    if "bfloat16" in (left, right):
        return left if left == right else "float32"
    return max(left, right, key=lambda dtype: (bits(dtype), dtype in UNSIGNED))


def raw_type(dtype):
    return np.dtype(f"u{size_of(dtype)}")


def encode(values, dtype):
    """The bits of `values` in `dtype`. Types that NumPy lacks are truncated."""
    if dtype == "bfloat16":
        return (values.astype("float32").view("u4") >> 16).astype("u2")
    if dtype not in FLOAT8:
        return values.astype(dtype if is_float(dtype) else raw_type(dtype)).view(raw_type(dtype))
    half = values.astype("float16").view("u2").astype("i4")
    magnitude, sign = half & 0x7FFF, half >> 8 & 0x80
    if dtype == "float8e5":
        return (half >> 8).astype("u1")
    rebiased = (magnitude >> 7) - 64 * (dtype == "float8e4nv")
    return (np.clip(rebiased, 0, LARGEST[dtype]) | sign).astype("u1")


def arbitrary(random, dtype, count):
    """Ordinary numbers, mixed with random bits and the values at which arithmetic goes wrong."""
    raw, top = raw_type(dtype), 1 << bits(dtype) - 1
    if is_float(dtype):
        ordinary = encode(np.round(random.normal(0, 4, count) * 64) / 64, dtype)
        sizes = [0, 1, LARGEST[dtype] - 1, LARGEST[dtype], top - 1]
        edges = sizes + [size | top for size in sizes]
    else:
        ordinary = encode(random.integers(-9, 10, count), dtype)
        edges = [0, 1, top - 1, top, top + 1, 2 * top - 1]
    noise = np.frombuffer(random.bytes(count * raw.itemsize), raw)
    choice = random.random(count)
    unusual = np.where(choice < 0.08, random.choice(np.array(edges, raw), count), noise)
    return np.where(choice < (0.25 if is_float(dtype) else 0.6), unusual, ordinary)


@dataclasses.dataclass(frozen=True, eq=False)
class Buffer:
    """Whole numbers from `low` to `high`, or any bits if that is ANY. Parameters may share one."""

    dtype: str
    size: int
    low: int
    high: float
    misalignment: int = 0
    ulps: int = 0  # how far an approximate function's results may be from the reference's

    def contents(self, seed):
        random = np.random.default_rng(seed)
        if self.high == ANY:
            return arbitrary(random, self.dtype, self.size)
        return encode(random.integers(self.low, self.high + 1, self.size), self.dtype)

    def differences(self, actual, expected, loose_zeros):
        """Where two arrays of bits differ. A NaN's sign and payload are never compared."""
        differs = actual != expected
        if not is_float(self.dtype) or not differs.any():
            return np.flatnonzero(differs)
        top = 1 << bits(self.dtype) - 1
        sizes = [(raw & top - 1).astype("i8") for raw in (actual, expected)]
        nans = [size > LARGEST[self.dtype] for size in sizes]
        same_sign = (actual >= top) == (expected >= top)
        close = same_sign & (abs(sizes[0] - sizes[1]) <= self.ulps) & ~nans[0] & ~nans[1]
        zeros = (sizes[0] == 0) & (sizes[1] == 0) & (loose_zeros or self.ulps > 0)
        return np.flatnonzero(~(close | zeros | nans[0] & nans[1]))

    def show(self, raw):
        known = self.dtype in NUMBERS and self.dtype != "bfloat16"
        return f"{raw.view(self.dtype)} ({raw:#x})" if known else f"{raw:#x}"
