#include "cpu/dot/Subnormals.h"

#include "cpu/dot/Packing.h"
#include "cpu/emit/Loops.h"

using namespace llvm;

namespace despina::cpu {

/// A `bf16` whose biased exponent is `e` is a multiple of 2^(e - 134). If two exponents add up to
/// this, each product and so each sum is a multiple of 2^-126, the least normal `f32`.
constexpr int LeastSafeExponentSum = 142;

/// The least biased exponent among the elements that are not zero, as an `i32`.
static Lanes leastExponent(IRBuilder<> &builder, const DotPlan &plan, const Matrix &matrix,
                           Value *batch, int64_t lineCount, int64_t length) {
  Type *element = builder.getInt16Ty();
  const Lines lines{
      builder.CreateGEP(element, matrix.base, builder.CreateMul(batch, matrix.batchStride)),
      matrix.lineStride, element};
  const int64_t width = plan.lanes * plan.factorsPerWord;
  // Of magnitudes that are doubled, which drops the sign, and then less 1, which puts zero last.
  Values least = {Constant::getAllOnesValue(FixedVectorType::get(element, width))};
  auto scanLine = [&](Value *line, int64_t) {
    auto scanVector = [&](Value *start, int64_t count) {
      const Lanes bits(builder, lines.load({builder, line}, {builder, start}, count, width));
      least[0] = (bits + bits - 1).apply(Intrinsic::umin, bits.with(least[0])).value;
    };
    forEachBlock(builder, length, width, scanVector, least);
  };
  forEachBlock(builder, lineCount, 1, scanLine, least);
  return (Lanes(builder, builder.CreateIntMinReduce(least[0])).toUnsigned(32) + 1) >> 8;
}

Value *emitMayMeetSubnormals(IRBuilder<> &builder, const DotPlan &plan, const DotOperands &operands,
                             Value *batch) {
  auto leastOf = [&](const Matrix &matrix, bool isTransposed, int64_t rows, int64_t columns) {
    return leastExponent(builder, plan, matrix, batch, isTransposed ? columns : rows,
                         isTransposed ? rows : columns);
  };
  const Lanes a = leastOf(operands.a, plan.aIsTransposed, plan.m, plan.k);
  const Lanes b = leastOf(operands.b, plan.bIsTransposed, plan.k, plan.n);
  return (a.equals(0) | b.equals(0) | (a + b < LeastSafeExponentSum)).value;
}

} // namespace despina::cpu
