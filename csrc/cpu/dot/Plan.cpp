#include "cpu/dot/Plan.h"

#include "cpu/Abi.h"

#include <mlir/IR/Builders.h>

using namespace llvm;

namespace despina::cpu {

/// An estimate: each row of `a` takes an address register, and one of the 8 or more places in a set
/// of the first cache.
constexpr int64_t MostBlockRows = 8;

static Instruction chooseInstruction(const Target &target, const DotShape &shape) {
  if (shape.a.isInteger() && target.hasInt8Dot && target.isArm())
    return Instruction::SignedByteQuads;
  if (shape.a.isInteger())
    return target.hasInt8Dot    ? Instruction::ByteQuads
           : target.has("avx2") ? Instruction::ShortPairs
                                : Instruction::Plain;
  // `bf16` holds every 8-bit float.
  const bool fitsBf16 = shape.a.isBF16() || shape.a.getIntOrFloatBitWidth() == 8;
  return fitsBf16 && target.hasBf16Dot ? Instruction::Bf16Pairs : Instruction::Plain;
}

DotPlan::DotPlan(const Target &target, const DotShape &shape)
    : DotShape(shape), instruction(chooseInstruction(target, shape)) {
  mlir::Builder types(result.getContext());
  sum = result.isF16() ? types.getF32Type() : result;
  factor = instruction == Instruction::Bf16Pairs    ? types.getBF16Type()
           : instruction == Instruction::ShortPairs ? types.getI16Type()
           : instruction == Instruction::Plain      ? sum
                                                    : types.getI8Type();
  wordBytes = sum.getIntOrFloatBitWidth() / 8;
  factorsPerWord = sum.getIntOrFloatBitWidth() / factor.getIntOrFloatBitWidth();
  words = divideCeilSigned(k, factorsPerWord);
  lanes = target.vectorBytes / wordBytes;

  // Few rows can afford more columns, and need them to hide the latency of a multiply-add.
  const int64_t widest = target.vectorRegisters / (m <= 2 ? 4 : 8);
  const int64_t vectors = divideCeilSigned(n, lanes);
  panelVectors = divideCeilSigned(vectors, divideCeilSigned(vectors, widest));
  // Beside the sums live a row of `b`, a word of `a`, and perhaps a product.
  const int64_t room = (target.vectorRegisters - panelVectors - 2) / panelVectors;
  const int64_t tallest = std::min(room, MostBlockRows);
  blockRows = divideCeilSigned(m, divideCeilSigned(m, tallest));
}

DotPlan DotPlan::exact(Target target) const {
  target.hasBf16Dot = false;
  return {target, *this};
}

uint64_t DotPlan::packedAOffset() const {
  return alignTo(alignTo(n, panelColumns()) * words * wordBytes, ScratchAlignment);
}

uint64_t DotPlan::biasesOffset() const {
  const int64_t count = aIsTransposed ? words * alignTo(m, lanes) : m * alignTo(words, lanes);
  return packedAOffset() + alignTo(count * wordBytes, ScratchAlignment);
}

uint64_t DotPlan::scratchBytes() const {
  return biasesOffset() +
         (instruction == Instruction::ByteQuads ? alignTo(n, lanes) * wordBytes : 0);
}

} // namespace despina::cpu
