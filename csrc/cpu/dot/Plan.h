// Plan: how one product is cut into blocks, and which operands are packed first.
//
// The inner loop holds a block of the result in registers. Each step loads a row of `b`, and for
// each of the block's rows broadcasts one word of `a` and multiplies. A *word* is what one lane
// multiplies at a time: one `f32` or `f64`, or two or four narrow neighbours along K.
//
//   packed a:  [m][words], or [words][m] if it came by columns
//   packed b:  [panel][words][panelVectors * lanes], zero past the edges
//   biases:    [n], for `Instruction::ByteQuads` only
#pragma once

#include "cpu/dot/Dot.h"

namespace despina::cpu {

enum class Instruction : uint8_t {
  /// A multiply-add of `f32`, `f64` or `i32`.
  Plain,
  /// It takes subnormal operands and sums as zero. No product of 8-bit floats has one. Arm's rounds
  /// its sums to odd, which at most doubles their error, and keeps those that are exact.
  Bf16Pairs,
  /// Bytes, widened to 16 bits.
  ShortPairs,
  /// It takes one operand as unsigned, so 128 is added to `a`, and each column of the result starts
  /// less its *bias*: 128 times the sum of that column of `b`.
  ByteQuads,
  SignedByteQuads,
};

struct DotPlan : DotShape {
  DotPlan(const Target &target, const DotShape &shape);

  /// Whether it needs `exact` beside it, for operands that are tiny.
  bool mayFlush() const { return instruction == Instruction::Bf16Pairs && a.isBF16(); }
  DotPlan exact(Target target) const;

  int64_t panelColumns() const { return panelVectors * lanes; }
  /// Where each part of the scratch area starts, and where the last one ends, in bytes.
  uint64_t packedAOffset() const;
  uint64_t biasesOffset() const;
  uint64_t scratchBytes() const;

  Instruction instruction = Instruction::Plain;
  /// The types that are multiplied and summed.
  mlir::Type factor, sum;
  int64_t factorsPerWord = 1;
  int64_t wordBytes = 4;
  /// K, in words.
  int64_t words = 1;
  int64_t lanes = 1;
  /// The block that registers hold.
  int64_t blockRows = 1;
  int64_t panelVectors = 1;
};

} // namespace despina::cpu
