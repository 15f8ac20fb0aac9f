#include "sim/instructions/SharedOperand.h"

namespace despina::sim {

static uint32_t offsetAt(uint64_t bits, unsigned position) {
  return (bits >> position & 0x3fff) << 4;
}

MatrixDescriptor::MatrixDescriptor(uint64_t bits, unsigned width)
    : start(offsetAt(bits, 0)), leading(offsetAt(bits, 16)), stride(offsetAt(bits, 32)),
      width(width) {
  // The base offset says where a swizzle's pattern starts.
  if (width && (bits >> 49 & 7))
    violate(Check::IllegalInstruction, "the simulator does not model a descriptor's base offset");
}

MatrixDescriptor MatrixDescriptor::ofWgmma(uint64_t bits) {
  return {bits, std::array{0u, 128u, 64u, 32u}[bits >> 62]};
}

/// ISA 9.7.16.4.1. ptxas checks none of this.
MatrixDescriptor MatrixDescriptor::ofTcgen05(uint64_t bits) {
  const auto demand = [&](bool holds, const char *complaint) {
    if (!holds)
      violate(Check::IllegalInstruction, "the matrix descriptor ", Hex{bits}, " ", complaint);
  };
  demand((bits >> 46 & 7) == 1, "does not have 1 in bits 46 to 48");
  demand((bits >> 53 & 0xff) == 0, "has reserved bits set");
  demand((bits >> 52 & 1) == 0, "has an absolute address, which the simulator does not model");
  demand(bits >> 61 != 1, "swizzles 32 bytes at a time, which the simulator does not model");
  demand((bits >> 61 & 1) == 0, "has no valid swizzle");
  return ofWgmma(bits);
}

} // namespace despina::sim
