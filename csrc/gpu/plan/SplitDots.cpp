// SplitDots: compute a float32 dot on tensor cores, as several products of its operands' parts.
//
//   a = a0 + a1, b = b0 + b1
//   dot(a, b, acc)   ==>   acc + dot(a0, b0, finite(dot(a0, b1, dot(a1, b0))))
//
// Each part holds what the ones before it could not, and products too small to count are left out.
// The smallest come first, and `acc` last and apart, because tensor cores truncate as they add. An
// infinity has no second part, only a NaN, so the small terms count only where they are finite.
//
// Legal when `input_precision` has asked for it.
//
// Requires: accumulators fused, as that would undo the last addition.
#include "gpu/Passes.h"
#include "gpu/layout/Fragments.h"
#include "tile/analysis/Values.h"
#include "tile/ir/DotAttributes.h"
#include "tile/passes/Rewriting.h"

using namespace mlir;

namespace despina::gpu {
namespace {

struct Scheme {
  StringLiteral name;
  bool isBfloat16;
  unsigned parts;
};

constexpr Scheme Schemes[] = {{"tf32x3", false, 2}, {"bf16x3", true, 2}, {"bf16x6", true, 3}};

class Splitter {
public:
  Splitter(tile::DotOp dot, const Scheme &scheme)
      : dot(dot), scheme(scheme), builder(dot.getLoc(), dot) {}

  Value product() {
    SmallVector<Value> a = partsOf(dot.getA()), b = partsOf(dot.getB());
    Value zero = real(dot, 0), sum = zero;
    for (unsigned order = scheme.parts; order--;) {
      if (!order)
        sum = arith::SelectOp::create(builder, isSmallerThan(sum, INFINITY), sum, zero);
      for (unsigned part = 0; part <= order; ++part)
        sum = tile::DotOp::create(
            builder, dot.getType(), a[order - part], b[part], sum, ValueRange(),
            scheme.isBfloat16 ? tile::Precision::IEEE : tile::Precision::TF32, nullptr);
    }
    return tile::isAllZeroBits(dot.getAcc()) ? sum
                                             : arith::AddFOp::create(builder, dot.getAcc(), sum);
  }

private:
  /// They are made beside the operand, so one that a loop does not change is split once.
  SmallVector<Value> partsOf(Value operand) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointAfterValue(operand);
    Value first = leadingBits(operand), rest = arith::SubFOp::create(builder, operand, first);
    if (!scheme.isBfloat16)
      return {first, rest};
    SmallVector<Value> parts{convert(first, builder.getBF16Type()),
                             convert(rest, builder.getBF16Type())};
    while (parts.size() < scheme.parts) {
      rest = arith::SubFOp::create(builder, rest, convert(parts.back(), builder.getF32Type()));
      parts.push_back(convert(rest, builder.getBF16Type()));
    }
    return parts;
  }

  /// Rounds to the nearest value of a part's precision, but never up to infinity.
  Value leadingBits(Value x) {
    uint32_t unit = 1U << (scheme.isBfloat16 ? 16 : 13);
    auto words = cast<ShapedType>(tile::withElement(x.getType(), builder.getI32Type()));
    auto bits = [&](Value real) { return arith::BitcastOp::create(builder, words, real); };
    auto word = [&](uint32_t value) {
      return arith::ConstantOp::create(builder, DenseElementsAttr::get(words, value));
    };
    Value rounded = arith::AddIOp::create(builder, bits(x), word(unit / 2));
    // The product keeps an infinity, and gives a NaN the leading bit that makes it stay one.
    Value truncated = bits(arith::MulFOp::create(builder, x, real(x, std::nextafter(1.0F, 0.0F))));
    Value chosen = arith::SelectOp::create(
        builder, isSmallerThan(x, std::bit_cast<float>(0x7f800000 - unit)), rounded, truncated);
    return arith::BitcastOp::create(builder, x.getType(),
                                    arith::AndIOp::create(builder, chosen, word(-unit)));
  }

  Value isSmallerThan(Value x, float bound) {
    return arith::CmpFOp::create(builder, arith::CmpFPredicate::OLT,
                                 math::AbsFOp::create(builder, x), real(x, bound));
  }

  Value real(Value like, float value) {
    return arith::ConstantOp::create(
        builder, DenseElementsAttr::get(cast<ShapedType>(like.getType()), value));
  }

  Value convert(Value x, Type element) {
    return tile::ConvertOp::create(builder, tile::withElement(x.getType(), element), x);
  }

  tile::DotOp dot;
  const Scheme &scheme;
  ImplicitLocOpBuilder builder;
};

const Reason *whyNotSplit(tile::DotOp dot, const Scheme &scheme, const Context &context) {
  if (!context.allows(fastpath::SplitDots) || !context.allows(fastpath::Mma))
    return &reason::SplitDisabled;

  if (dot.getA().getType().getShape().back() * (scheme.isBfloat16 ? 2 : 4) < FragmentBytes)
    return &reason::ShortSplitK;
  return nullptr;
}

} // namespace

void splitDots(func::FuncOp kernel, Context &context) {
  kernel.walk([&](tile::DotOp dot) {
    auto name = dot->getAttrOfType<StringAttr>(tile::SplitAttr);
    const Scheme *scheme = std::ranges::find(Schemes, name ? name.getValue() : "", &Scheme::name);
    if (scheme == std::end(Schemes))
      return;
    if (const Reason *why = whyNotSplit(dot, *scheme, context))
      return context.decline(dot, fastpath::SplitDots, scheme->name + " uses plain float32", *why);
    context.remark(dot, fastpath::SplitDots, "split",
                   scheme->name + " is " + Twine(scheme->parts * (scheme->parts + 1) / 2) +
                       " dots on tensor cores");
    tile::replace(dot, Splitter(dot, *scheme).product());
  });
}

} // namespace despina::gpu
