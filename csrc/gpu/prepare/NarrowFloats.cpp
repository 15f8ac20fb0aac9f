// NarrowFloats: dequantise in 16 bits where that gives the very same bits as float32.
//
//   bf16((f32(w) - 8) * f32(scale))   ==>   bf16(w - 8) * scale          0 <= w < 16
//
// Legal when both factors are exact in the narrow type. Their product is then exact in float32, so
// it is rounded once either way. The narrow form works on two values with each instruction.
//
// Requires: simplified IR; `simplify` afterwards.
#include "gpu/Passes.h"
#include "gpu/ir/Rearranging.h"
#include "tile/analysis/FactAnalysis.h"
#include "tile/passes/Rewriting.h"

#include <llvm/Support/SaveAndRestore.h>

using namespace mlir;

namespace despina::gpu {
namespace {

/// Rebuilds float32 tiles in a 16-bit type. What a failed attempt leaves behind is dead.
class Narrower {
public:
  Narrower(tile::ConvertOp convert, tile::FactAnalysis &facts)
      : builder(convert.getLoc(), convert), facts(facts),
        narrow(cast<FloatType>(getElementTypeOrSelf(convert.getType()))) {}

  /// `value` rounded to the narrow type, or null.
  Value rounded(Value value) {
    auto product = value.getDefiningOp<arith::MulFOp>();
    if (!product)
      return fromInteger(value);
    for (unsigned side : {0, 1})
      if (Value weight = fromInteger(product->getOperand(side)))
        if (Value scale = beforeWidening(product->getOperand(1 - side)))
          return arith::MulFOp::create(builder, weight, scale);
    return {};
  }

private:
  Value fromInteger(Value value) {
    Value integer = asInteger(value);
    if (!integer)
      return {};
    return arith::SIToFPOp::create(builder, tile::withElement(value.getType(), narrow), integer);
  }

  Value beforeWidening(Value value) {
    Operation *op = value.getDefiningOp();
    if (isRearrangement(op))
      return rearranged(op, beforeWidening(op->getOperand(0)));
    auto convert = dyn_cast_if_present<tile::ConvertOp>(op);
    return convert && getElementTypeOrSelf(convert.getSource()) == narrow ? convert.getSource()
                                                                          : Value();
  }

  /// The `i32` tile that `value` equals, if the narrow type holds all its elements exactly.
  Value asInteger(Value value) {
    Value integer = buildInteger(value);
    if (!integer)
      return {};
    facts.include(integer.getDefiningOp());
    Interval range = facts.of(integer).range;
    int64_t limit = int64_t{1} << narrow.getFPMantissaWidth();
    return range.low >= -limit && range.high <= limit ? integer : Value();
  }

  Value buildInteger(Value value) {
    Operation *op = value.getDefiningOp();
    auto type = cast<ShapedType>(tile::withElement(value.getType(), builder.getI32Type()));
    if (APFloat constant(0.0F); matchPattern(value, m_ConstantFloat(&constant))) {
      bool isWhole = constant.isInteger() && !constant.isNegZero() &&
                     std::abs(constant.convertToFloat()) <= INT16_MAX;
      auto whole = [&] { return DenseElementsAttr::get(type, int32_t(constant.convertToFloat())); };
      return isWhole ? arith::ConstantOp::create(builder, whole()) : Value();
    }
    if (isRearrangement(op))
      return rearranged(op, asInteger(op->getOperand(0)));
    if (isa_and_nonnull<arith::SIToFPOp, arith::UIToFPOp>(op))
      return extended(op->getOperand(0), type, isa<arith::SIToFPOp>(op));
    if (!isa_and_nonnull<arith::AddFOp, arith::SubFOp>(op) || depth == DeepestSum)
      return {};
    llvm::SaveAndRestore deeper(depth, depth + 1);
    Value lhs = asInteger(op->getOperand(0)), rhs = lhs ? asInteger(op->getOperand(1)) : Value();
    if (!rhs)
      return {};
    return isa<arith::AddFOp>(op) ? Value(arith::AddIOp::create(builder, lhs, rhs))
                                  : Value(arith::SubIOp::create(builder, lhs, rhs));
  }

  Value extended(Value integer, Type type, bool isSigned) {
    unsigned bits = tile::elementBits(integer.getType());
    if (bits == 32 && integer.getDefiningOp() && (isSigned || facts.of(integer).isNonNegative()))
      return integer;
    // Whole bytes have a faster conversion of their own.
    Interval range = facts.of(integer).range;
    if (bits >= 32 || range.low < 0)
      return {};
    return arith::ExtUIOp::create(builder, type, integer);
  }

  static Value rearranged(Operation *op, Value source) {
    if (!source)
      return {};
    Type type = tile::withElement(op->getResult(0).getType(), getElementTypeOrSelf(source));
    return tile::rebuild(op, source, type)->getResult(0);
  }

  /// A weight and its zero point need one. The limit keeps the search short.
  static constexpr unsigned DeepestSum = 2;

  ImplicitLocOpBuilder builder;
  tile::FactAnalysis &facts;
  FloatType narrow;
  unsigned depth = 0;
};

/// A narrow product that met an addition could be fused with it, and so skip the user's rounding.
bool isOnlyMultipliedOrStored(Value value) {
  return llvm::all_of(value.getUsers(), [](Operation *user) {
    return isRearrangement(user) ? isOnlyMultipliedOrStored(user->getResult(0))
                                 : isa<tile::DotOp, tile::StoreOp, tile::WriteOp>(user);
  });
}

bool isCandidate(tile::ConvertOp convert) {
  Type narrow = getElementTypeOrSelf(convert.getType());
  return isTile(convert) && (narrow.isF16() || narrow.isBF16()) &&
         getElementTypeOrSelf(convert.getSource()).isF32() &&
         convert.getRounding() == tile::Rounding::NearestEven && convert.getSource().hasOneUse() &&
         isOnlyMultipliedOrStored(convert);
}

} // namespace

void narrowFloats(func::FuncOp kernel, Context &context) {
  SmallVector<tile::ConvertOp> candidates;
  bool convertsIntegers = false;
  kernel.walk([&](Operation *op) {
    convertsIntegers |= isa<arith::SIToFPOp, arith::UIToFPOp>(op);
    if (auto convert = dyn_cast<tile::ConvertOp>(op); convert && isCandidate(convert))
      candidates.push_back(convert);
  });
  if (!convertsIntegers || candidates.empty() || !context.allows(fastpath::NarrowFloats))
    return;
  tile::FactAnalysis facts(kernel);
  for (tile::ConvertOp convert : candidates) {
    if (Value narrowed = Narrower(convert, facts).rounded(convert.getSource())) {
      context.remark(convert, fastpath::NarrowFloats, "narrowed",
                     "computed in 16 bits, with the same result");
      convert.replaceAllUsesWith(narrowed);
    }
  }
}

} // namespace despina::gpu
