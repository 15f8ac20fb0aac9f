"""Counter-based random numbers: Philox (Salmon et al., SC 2011), with the seed as its key.

The same seed and offset give the same bits on every back end, and under Triton.
"""

from __future__ import annotations

from typing import TypeAlias

from despina.language import _types
from despina.language._constexpr import constexpr, static_int
from despina.language._elementwise import maximum, where
from despina.language._functions import primitive
from despina.language._shapes import full
from despina.language._tensor import Operand, tensor, to_tensor
from despina.language.math import cos, log, sin, sqrt, umulhi

_Four: TypeAlias = "tuple[tensor, tensor, tensor, tensor]"

_ROUNDS = 10
N_ROUNDS_DEFAULT = constexpr(_ROUNDS)

# By word size: the two multipliers, and the two increments of the key.
_CONSTANTS = {
    _types.uint32: (0xD2511F53, 0xCD9E8D57, 0x9E3779B9, 0xBB67AE85),
    _types.uint64: (0xD2E7470EE14C6C93, 0xCA5A826395121157, 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B),
}
# By word size: the largest float32 that keeps the largest signed word's product below 1.
_UNIT_SCALES = {32: 4.6566127342e-10, 64: 1.0842020432385337e-19}


@primitive
def philox_impl(
    c0: tensor,
    c1: tensor,
    c2: tensor,
    c3: tensor,
    k0: Operand,
    k1: Operand,
    n_rounds: int = _ROUNDS,
) -> _Four:
    """Philox's rounds on the counter `c0..c3` and the key `k0, k1`, all `uint32` or `uint64`."""
    if c0.dtype not in _CONSTANTS:
        raise TypeError(f"Philox needs words of uint32 or uint64, got {c0}")
    first, second, step0, step1 = _CONSTANTS[c0.dtype]
    for _ in range(static_int(n_rounds, "n_rounds")):
        c0, c1, c2, c3 = (
            umulhi(c2, second) ^ c1 ^ k0,
            c2 * second,
            umulhi(c0, first) ^ c3 ^ k1,
            c0 * first,
        )
        k0, k1 = k0 + step0, k1 + step1
    return c0, c1, c2, c3


@primitive
def philox(
    seed: Operand, c0: Operand, c1: Operand, c2: Operand, c3: Operand, n_rounds: int = _ROUNDS
) -> _Four:
    """Four random words for an integer `seed` and a counter of four words of 32 or 64 bits."""
    seed = to_tensor(seed)
    if not seed.dtype.is_int():
        raise TypeError(f"a seed must be an integer, got {seed}")
    key = seed.to(_types.uint64)
    word = _types.uint64 if to_tensor(c0).dtype.primitive_bitwidth == 64 else _types.uint32
    high = full((), 0, word) if word is _types.uint64 else (key >> 32).to(word)
    c0, c1, c2, c3 = (to_tensor(part).to(word, bitcast=True) for part in (c0, c1, c2, c3))
    return philox_impl(c0, c1, c2, c3, key.to(word), high, n_rounds)


@primitive
def randint4x(seed: Operand, offset: Operand, n_rounds: int = _ROUNDS) -> _Four:
    """Four random `uint32` for each `offset`."""
    offset = to_tensor(offset)
    zero = full(offset.shape, 0, _types.uint32)
    high = (offset >> 32).to(_types.uint32) if offset.dtype.primitive_bitwidth > 32 else zero
    return philox(seed, offset.to(_types.uint32), high, zero, zero, n_rounds)


@primitive
def randint(seed: Operand, offset: Operand, n_rounds: int = _ROUNDS) -> tensor:
    """One random `uint32` for each `offset`."""
    return randint4x(seed, offset, n_rounds)[0]


@primitive
def uint_to_uniform_float(x: tensor) -> tensor:
    """Maps random words of 32 or 64 bits to `float32` in [0, 1)."""
    width = x.dtype.primitive_bitwidth
    if not x.dtype.is_int() or width not in _UNIT_SCALES:
        raise TypeError(f"expected integers of 32 or 64 bits, got {x}")
    signed = x.to(_types.get_int_dtype(width, signed=True))
    return where(signed < 0, ~signed, signed) * _UNIT_SCALES[width]


@primitive
def rand(seed: Operand, offset: Operand, n_rounds: int = _ROUNDS) -> tensor:
    """One `float32` for each `offset`, uniform in [0, 1)."""
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


@primitive
def rand4x(seed: Operand, offsets: Operand, n_rounds: int = _ROUNDS) -> _Four:
    """Four `float32` for each of `offsets`, uniform in [0, 1)."""
    a, b, c, d = map(uint_to_uniform_float, randint4x(seed, offsets, n_rounds))
    return a, b, c, d


@primitive
def pair_uniform_to_normal(u1: tensor, u2: tensor) -> tuple[tensor, tensor]:
    """Two standard normal numbers from two uniform ones, by the Box-Muller transform."""
    radius = sqrt(-2.0 * log(maximum(1e-7, u1)))
    angle = 6.283185307179586 * u2
    return radius * cos(angle), radius * sin(angle)


@primitive
def randn(seed: Operand, offset: Operand, n_rounds: int = _ROUNDS) -> tensor:
    """One standard normal `float32` for each `offset`."""
    return pair_uniform_to_normal(*rand4x(seed, offset, n_rounds)[:2])[0]


@primitive
def randn4x(seed: Operand, offset: Operand, n_rounds: int = _ROUNDS) -> _Four:
    """Four standard normal `float32` for each `offset`."""
    a, b, c, d = rand4x(seed, offset, n_rounds)
    return *pair_uniform_to_normal(a, b), *pair_uniform_to_normal(c, d)
