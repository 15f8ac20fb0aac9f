#include "sim/instructions/Atomic.h"

#include <cmath>
#include <cstring>

namespace despina::sim {

Atomic takeAtomic(Decoder &decoder) {
  return Atomic(
      decoder.choose({"add", "min", "max", "exch", "cas", "and", "or", "xor", "inc", "dec"}));
}

static uint64_t combineFloats(Atomic operation, Type type, Space space, uint64_t oldBits,
                              uint64_t bits) {
  // The adder in front of global memory flushes subnormal floats; shared memory's does not.
  const auto flush = [flushes = type == f32 && space == Space::Global](double value) {
    return flushes ? flushSubnormal(value, f32) : value;
  };
  const double old = flush(toDouble(oldBits, type)), value = flush(toDouble(bits, type));
  return fromDouble(operation == Atomic::Add   ? flush(old + value)
                    : operation == Atomic::Min ? std::fmin(old, value)
                                               : std::fmax(old, value),
                    type);
}

static uint64_t combineIntegers(Atomic operation, Type type, uint64_t old, uint64_t b, uint64_t c) {
  const bool less = type.isSigned() ? int64_t(old) < int64_t(b) : old < b;
  switch (operation) {
  case Atomic::Add:
    return old + b;
  case Atomic::Min:
    return less ? old : b;
  case Atomic::Max:
    return less ? b : old;
  case Atomic::Exchange:
    return b;
  case Atomic::CompareAndSwap:
    return old == b ? c : old;
  case Atomic::And:
    return old & b;
  case Atomic::Or:
    return old | b;
  case Atomic::Xor:
    return old ^ b;
  case Atomic::Increment:
    return less ? old + 1 : 0;
  case Atomic::Decrement:
    return old == 0 || old > b ? b : old - 1;
  }
  throw CompilerBug("unknown atomic operation");
}

void combine(Atomic operation, Type element, Space space, std::byte *memory,
             const std::byte *operands, unsigned bytes, uint64_t swapped) {
  const auto valueAt = [&](const std::byte *place) {
    uint64_t bits = 0;
    std::memcpy(&bits, place, element.bytes());
    return Source{noSlot, uint8_t(element.bits), element.isSigned()}.extract(bits);
  };
  for (unsigned at = 0; at < bytes; at += element.bytes()) {
    const uint64_t old = valueAt(memory + at), operand = valueAt(operands + at);
    const uint64_t combined = element.isFloat()
                                  ? combineFloats(operation, element, space, old, operand)
                                  : combineIntegers(operation, element, old, operand, swapped);
    std::memcpy(memory + at, &combined, element.bytes());
  }
}

} // namespace despina::sim
