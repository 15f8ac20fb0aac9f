// The operations of atomics, which bulk reductions share (ISA 9.7.13.5).
#pragma once

#include "sim/instructions/Decoder.h"

namespace despina::sim {

enum class Atomic { Add, Min, Max, Exchange, CompareAndSwap, And, Or, Xor, Increment, Decrement };

Atomic takeAtomic(Decoder &decoder);

/// Applies `operation` to each element in `bytes` of `memory`, with the matching one of `operands`.
/// A compare-and-swap stores `swapped`.
void combine(Atomic operation, Type element, Space space, std::byte *memory,
             const std::byte *operands, unsigned bytes, uint64_t swapped = 0);

} // namespace despina::sim
