"""A bitonic network that sorts integer keys along one axis, or selects the first few.

A key's position has one bit for each halving of the axis. A *run* is a list of those bits, least
significant first, and its keys are those whose positions differ only in them. Each step of the
network compares the keys that differ in one bit. The order of the input does not matter, so any
bits may form the runs, and the network gives the most work to the bits that are cheapest to cross.

To select `k` keys, only runs of `k` are sorted. Of a rising and a falling run, the better key at
each place gives the better half of both, as a bitonic run. So each round removes one bit.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from despina.language import _semantics
from despina.language._elementwise import maximum, minimum, where
from despina.language._functions import primitive
from despina.language._reductions import reduce, xor_sum
from despina.language._shapes import arange, broadcast_to, gather, permute, positions, reshape
from despina.language._tensor import tensor

#: The integer tiles that make up each key, most significant first.
Words = tuple[tensor, ...]

_VECTOR_BITS, _CACHE_LINE_BITS = 128, 1024
_WARP_SIZE = 32
#: The compiler changes `num_warps` to keep a thread's share of a tile between these.
_FEWEST_PER_THREAD, _MOST_PER_THREAD = 4, 128


class Network:
    """Keys on their way through the network. The extent of their axis is a power of two."""

    def __init__(self, words: Words, axis: int, descending: bool, element_bits: int) -> None:
        self.words, self.axis, self.descending = words, axis, descending
        shape = words[0].shape
        self.outer, self.inner = shape[:axis], shape[axis + 1 :]
        #: The bits that positions still have, lowest first, each under its original number.
        self.bits = list(range(_log2(shape[axis])))
        options = _semantics.options()
        #: The bits that a GPU thread probably holds in its registers. None on the CPU.
        self.local: list[int] | None = None
        if options is not None and options.capability:
            self.local = _register_bits(shape, axis, element_bits, options.num_warps)

    def first(self, count: int) -> Words:
        """The first `count` keys in sorted order, for a power of two."""
        if count == 1:
            return self._best_along(self.words, self.axis, keep_dims=True)
        size = _log2(count)
        if self.local is None:  # A CPU compares a tile's upper half with its lower most cheaply.
            order = self.bits[:size] + self.bits[size:][::-1]
        else:
            order = self.local + [bit for bit in self.bits if bit not in self.local]
        for length in range(1, size + 1):
            self._merge(order[:length], order[length : length + 1])
        run, spare = order[:size], order[size:]
        while spare:
            run = self._halve(run, spare.pop(0))
            self._merge(run, spare[:1])
        return tuple(self._in_order(word, run) for word in self.words)

    def merged(self) -> Words:
        """All the keys in sorted order, if they were bitonic."""
        self._merge(self.bits, [])
        return self.words

    def _merge(self, run: Sequence[int], next_bit: Sequence[int]) -> None:
        """Sorts each bitonic run, backwards where the `next_bit`, if there is one, is set."""
        backwards: tensor | bool = self._has(next_bit[0]) if next_bit else False
        # A choice between minimum and maximum that depends on the thread doubles the cost of a step
        # in registers. Inverted keys sort backwards with no choice.
        inverts = self._crosses_threads(next_bit) and sum(map(self._is_local, run)) > 2
        if inverts:
            inversion = [where(backwards, -1, 0).to(word.dtype) for word in self.words]
            self.words, backwards = _xor(self.words, inversion), False
        for bit in reversed(run):
            partners = tuple(self._across(word, bit) for word in self.words)
            self.words = _pick(self._has(bit) ^ backwards ^ self.descending, self.words, partners)
        if inverts:
            self.words = _xor(self.words, inversion)

    def _halve(self, run: list[int], bit: int) -> list[int]:
        """Keeps the better half of each two runs that differ in `bit`, and gives its bits."""
        local = [each for each in run if self._is_local(each)]
        if not local or self._is_local(bit):
            self.words = self._without(bit, lambda pairs: self._best_along(pairs, self.axis + 1))
            return run
        # Two threads would compute the same result. Instead each takes half of the run.
        shared = local[-1]
        is_upper = self._has(shared)
        either = [(where(is_upper, 0, word), where(is_upper, word, 0)) for word in self.words]
        self.words = tuple(word for pair in either for word in pair)
        halves = self._without(shared, lambda pairs: [xor_sum(p, self.axis + 1) for p in pairs])
        keeps_upper, both = self._has(bit), list(zip(halves[::2], halves[1::2], strict=True))
        kept = tuple(where(keeps_upper, upper, lower) for lower, upper in both)
        sent = (where(keeps_upper, lower, upper) for lower, upper in both)
        self.words = _pick(self.descending, kept, tuple(self._across(word, bit) for word in sent))
        return [bit if each == shared else each for each in run]

    def _without(self, bit: int, combine: Callable[[Words], Sequence[tensor]]) -> Words:
        """Removes `bit` from the positions, by combining each two keys that differ in it."""
        combined = combine(tuple(self._pairs(word, bit) for word in self.words))
        self.bits.remove(bit)
        return tuple(reshape(word, self._shape()) for word in combined)

    def _best_along(self, words: Words, axis: int, keep_dims: bool = False) -> Words:
        def better(*both: tensor) -> Words:
            return _pick(self.descending, both[: len(words)], both[len(words) :])

        return tuple(reduce(words, axis, primitive(better), keep_dims))

    def _across(self, word: tensor, bit: int) -> tensor:
        """At each position, what is at the position that differs in `bit`."""
        if self.local is None:
            partners = positions(word.shape, self.axis) ^ self._mask(bit)
            return gather(word, broadcast_to(partners, word.shape), self.axis)
        pairs = self._pairs(word, bit)
        return reshape(pairs ^ xor_sum(pairs, self.axis + 1, keep_dims=True), word.shape)

    def _in_order(self, word: tensor, run: list[int]) -> tensor:
        """`word`, with the bits of its positions in the order that they have in `run`."""
        if run == self.bits:
            return word
        last = self.axis + len(run) - 1
        cube = reshape(word, *self.outer, *[2] * len(run), *self.inner)
        axes = list(range(len(cube.shape)))
        axes[self.axis : last + 1] = [last - self.bits.index(bit) for bit in reversed(run)]
        return reshape(permute(cube, axes), word.shape)

    def _pairs(self, word: tensor, bit: int) -> tensor:
        below = self._mask(bit)
        above = word.shape[self.axis] // (2 * below)
        return reshape(word, *self.outer, above, 2, below, *self.inner)

    def _shape(self) -> tuple[int, ...]:
        return (*self.outer, 1 << len(self.bits), *self.inner)

    def _mask(self, bit: int) -> int:
        return 1 << self.bits.index(bit)

    def _has(self, bit: int) -> tensor:
        """Whether each position has `bit`."""
        places, below = positions(self._shape(), self.axis), self._mask(bit)
        if self.local is None:
            return (places & below) != 0
        # Spelt this way, it is plainly a constant or one value for all of a thread's registers.
        pairs = broadcast_to(arange(0, 2)[:, None], places.numel // (2 * below), 2, below)
        return reshape(pairs, places.shape) != 0

    def _is_local(self, bit: int) -> bool:
        return self.local is not None and bit in self.local

    def _crosses_threads(self, bits: Sequence[int]) -> bool:
        return not all(map(self._is_local, bits))


def _register_bits(shape: Sequence[int], axis: int, element_bits: int, num_warps: int) -> list[int]:
    """The bits of `axis` that lie in a thread's registers when the tile is loaded row by row.

    A thread holds one vector of neighbours, and another wherever the block's threads run out.
    Layouts are chosen later, so this is a forecast, with the surest bits first. A wrong one only
    costs time.
    """
    total, below = sum(map(_log2, shape)), sum(map(_log2, shape[axis + 1 :]))
    own = total - _log2(_WARP_SIZE * num_warps)
    own = min(max(own, _log2(_FEWEST_PER_THREAD)), _log2(_MOST_PER_THREAD))
    own = max(min(own, total - _log2(_WARP_SIZE)), 0)
    vector = min(own, _log2(_VECTOR_BITS // element_bits))
    # Past a cache line of the last axis, threads go to other rows first.
    further = range(_log2(_CACHE_LINE_BITS // element_bits), _log2(shape[axis]) * (below == 0))
    order = sorted(range(total), key=further.__contains__)
    held = order[:vector] + order[::-1][: own - vector]
    return [bit - below for bit in held if 0 <= bit - below < _log2(shape[axis])]


def _pick(takes_greater: tensor | bool, first: Words, second: Words) -> Words:
    """The greater of two keys where `takes_greater`, and the lesser elsewhere."""
    if len(first) == 1 and isinstance(takes_greater, bool):
        return ((maximum if takes_greater else minimum)(first[0], second[0]),)
    if len(first) == 1 and first[0].dtype.int_bitwidth <= 32:
        return (where(takes_greater, maximum(first[0], second[0]), minimum(first[0], second[0])),)
    is_less = first[-1] < second[-1]
    for a, b in zip(first[-2::-1], second[-2::-1], strict=True):
        is_less = (a < b) | ((a == b) & is_less)
    return tuple(where(is_less ^ takes_greater, a, b) for a, b in zip(first, second, strict=True))


def _xor(words: Words, masks: Sequence[tensor]) -> Words:
    return tuple(word ^ mask for word, mask in zip(words, masks, strict=True))


def _log2(extent: int) -> int:
    """Rounded up, as a GPU pads an extent."""
    return (extent - 1).bit_length()
