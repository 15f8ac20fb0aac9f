// Each function reduces its argument to a short interval and evaluates a polynomial there. The
// coefficients are minimax fits for relative error (Lawson's iteration), rounded to `f32` one at a
// time from the lowest, with the rest fitted again. Each fit is within 0.08 ulp, so what error
// remains is that of the arithmetic.
#include "cpu/math/Elementary.h"

#include "cpu/emit/Loops.h"
#include "cpu/math/Library.h"

#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/MDBuilder.h>

#include <cmath>
#include <numbers>

using namespace llvm;

namespace despina::cpu {

namespace {

using std::numbers::ln2, std::numbers::log2e, std::numbers::log10e, std::numbers::pi;

/// The logarithm of 2 in two parts. The first has so few bits that its products are exact.
constexpr double Ln2High = 0x1.62e4p-1;
constexpr double Ln2Low = ln2 - Ln2High;

/// The coefficients start with the constant one.
Lanes polynomial(Lanes x, std::initializer_list<double> coefficients) {
  Lanes sum = x.like(*std::rbegin(coefficients));
  for (const double coefficient : drop_begin(reverse(coefficients)))
    sum = sum.timesPlus(x, coefficient);
  return sum;
}

/// A whole number, both as a float and as an `i32`.
struct Whole {
  Lanes real;
  Lanes integer;
};

/// `x * factor`, rounded. Adding a large constant pushes its fraction out of the significand.
Whole nearest(Lanes x, double factor) {
  const Lanes large = x.like(x.bits() == 64 ? 0x1.8p52 : 0x1.8p23);
  const Lanes sum = factor == 1 ? x + large : x.timesPlus(factor, large);
  return {sum - large, (sum.asBits() - large.asBits()).toSigned(32)};
}

Lanes powerOfTwo(Lanes exponent) { return ((exponent + 127) << 23).asFloat(); }

/// `x * 2^n`, rounded once, for an `x` near 1 and an `n` from -250 to 250. The lanes that `vanish`
/// may hold anything, and give zero. Intel's processors take over 100 cycles for each underflow,
/// and the masked-off scores of softmax and attention would all be one.
Lanes scale(const Target &target, Lanes x, Whole n, Lanes vanish) {
  IRBuilder<> &builder = *x.builder;
  if (target.has("avx512f") && x.type() == FixedVectorType::get(builder.getFloatTy(), 16)) {
    Value *kept = builder.CreateBitCast(builder.CreateNot(vanish.value), builder.getInt16Ty());
    Value *currentRounding = builder.getInt32(4);
    return x.with(
        builder.CreateIntrinsic(Intrinsic::x86_avx512_mask_scalef_ps_512,
                                {x.value, n.real.value, x.like(0).value, kept, currentRounding}));
  }
  const Lanes exponent = n.integer.unless(vanish, 0), half = exponent >> 1;
  return x.unless(vanish, 0) * powerOfTwo(half) * powerOfTwo(exponent - half);
}

/// `x - n * ln(2)`
Lanes lessMultipleOfLn2(Lanes x, Whole n) {
  return n.real.timesPlus(-Ln2Low, n.real.timesPlus(-Ln2High, x));
}

/// `2^fraction`, from -1/2 to 1/2.
Lanes exp2OfFraction(Lanes fraction) {
  return polynomial(
      fraction, {1, 0.6931472, 0.24022648, 0.0555036, 0.009618506, 0.0013390806, 0.00015326461});
}

Lanes exp(const Target &target, Lanes x) {
  const Lanes vanish = x < -104;
  x = x.atMost(170);
  const Whole n = nearest(x, log2e);
  return scale(target,
               polynomial(lessMultipleOfLn2(x, n),
                          {1, 1, 0.49999994, 0.16666521, 0.041668277, 0.008368687, 0.0013819826}),
               n, vanish);
}

/// `x` may be an `f64`, to carry the bits that a large exponent needs.
Lanes exp2(const Target &target, Lanes x) {
  const Lanes vanish = x < -151;
  x = x.atMost(250);
  const Whole n = nearest(x, 1);
  return scale(target, exp2OfFraction((x - n.real).toFloat(32)), {n.real.toFloat(32), n.integer},
               vanish);
}

Lanes expm1(Lanes x) {
  const Lanes bounded = x.atLeast(-20).atMost(89);
  const Whole n = nearest(bounded, log2e);
  const Lanes r = lessMultipleOfLn2(bounded, n);
  const Lanes small = (r * r).timesPlus(
      polynomial(r, {0.5, 0.16666666, 0.041666493, 0.008333543, 0.0013932342, 0.00019764248}), r);
  // Half of the power, since the whole may overflow when the result does not.
  const Lanes power = powerOfTwo(n.integer - 1);
  return (power.timesPlus(small, power - 0.5) * 2)
      .unless(n.integer.equals(0), small)
      .unless(x.equals(0), x);
}

/// A positive number as `(1 + fraction) * 2^exponent`, where `1 + fraction` is within a factor of
/// the square root of 2 from 1.
struct Split {
  Lanes exponent;
  Lanes fraction;
};

Split split(Lanes x) {
  const uint32_t rootOfHalf = std::bit_cast<uint32_t>(std::numbers::sqrt2_v<float> / 2);
  const Lanes isSubnormal = x < 0x1p-126;
  const Lanes offset = x.unless(isSubnormal, x * 0x1p23).asBits() - rootOfHalf;
  const Lanes exponent = (offset >> 23).toFloat(32);
  return {exponent.unless(isSubnormal, exponent - 23),
          ((offset & 0x7fffff) + rootOfHalf).asFloat() - 1};
}

/// `log(1 + fraction) - fraction`
Lanes logRemainder(Lanes fraction) {
  return fraction * fraction *
         polynomial(fraction, {-0.49999988, 0.33333325, -0.2500161, 0.20002013, -0.1660843,
                               0.14180596, -0.132475, 0.12914729, -0.0762317});
}

/// `logarithm`, with what every logarithm gives where `x` is not positive and finite.
Lanes withLogarithmLimits(Lanes logarithm, Lanes x) {
  return x.unless(x < HUGE_VAL, logarithm).unless(x < 0, NAN).unless(x.equals(0), -HUGE_VAL);
}

/// `log(x) + correction`, for a correction that is far smaller.
Lanes log(Lanes x, std::optional<Lanes> correction = std::nullopt) {
  const auto [exponent, fraction] = split(x);
  Lanes low = exponent.timesPlus(Ln2Low, logRemainder(fraction));
  if (correction)
    low = low + *correction;
  return withLogarithmLimits(exponent.timesPlus(Ln2High, fraction + low), x);
}

Lanes log2(Lanes x) {
  constexpr double high = std::numbers::log2e_v<float>;
  const auto [exponent, fraction] = split(x);
  const Lanes low = fraction.timesPlus(log2e - high, logRemainder(fraction) * high);
  return withLogarithmLimits(fraction.timesPlus(high, low) + exponent, x);
}

Lanes log1p(Lanes x) {
  const Lanes sum = x + 1;
  return log(sum, (x - (sum - 1)) / sum).unless(x.abs() < 0x1p-25, x);
}

/// The base-2 logarithm of an `f32` as an `f64`, good to 39 bits, by the series for `atanh`.
Lanes wideLog2(Lanes x) {
  const auto [exponent, fraction] = split(x);
  const Lanes wide = fraction.toFloat(64), ratio = wide / (wide + 2);
  const Lanes series =
      polynomial(ratio * ratio, {1, 1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11, 1. / 13});
  return withLogarithmLimits((ratio * series).timesPlus(2 * log2e, exponent.toFloat(64)),
                             x.toFloat(64));
}

Lanes pow(const Target &target, Lanes x, Lanes y) {
  const Lanes magnitude = exp2(target, wideLog2(x.abs()) * y.toFloat(64));
  const Lanes isFractional = y.apply(Intrinsic::trunc).differsFrom(y);
  const Lanes half = y * 0.5;
  const Lanes isOdd = (half - half.apply(Intrinsic::trunc)).abs().equals(0.5);
  const Lanes isOne = y.equals(0) | x.equals(1) | (x.equals(-1) & y.abs().equals(HUGE_VAL));
  return magnitude.unless(isOdd, magnitude.withSignOf(x))
      .unless(isFractional & (x < 0) & (x > -HUGE_VAL), NAN)
      .unless(isOne, 1);
}

Lanes tanh(const Target &target, Lanes x) {
  const Lanes magnitude = x.abs(), square = x * x;
  const Lanes small = (magnitude * square)
                          .timesPlus(polynomial(square, {-0.3333328, 0.13331406, -0.053736515,
                                                         0.020628167, -0.005692296}),
                                     magnitude);
  const Lanes large = x.like(1) - x.like(2) / (exp(target, magnitude.atMost(10) * 2) + 1);
  return large.unless(magnitude < 0.625, small).withSignOf(x);
}

Lanes erf(const Target &target, Lanes x) {
  const Lanes magnitude = x.abs();
  const Lanes small =
      magnitude.timesPlus(polynomial(x * x, {0.12837917, -0.37612626, 0.11283579, -0.026853347,
                                             0.005187162, -0.0007997853, 7.806903e-05}),
                          magnitude);
  const Lanes log2OfErfc =
      polynomial(magnitude.atMost(4) - 1, {-2.6684167, -3.8072214, -1.2164017, -0.05969886,
                                           0.013946487, -0.002377394, 0.00019578385});
  return (x.like(1) - exp2(target, log2OfErfc)).unless(magnitude < 1, small).withSignOf(x);
}

/// The largest angle whose multiple of a quarter turn `trigonometric` subtracts exactly.
constexpr double LargestAngle = 0x1p20;

Lanes trigonometric(StringRef name, Lanes x) {
  constexpr double quarterHigh = 0x1.921fb544p0, quarterLow = 0x1.0b4611a626331p-34;
  const Lanes wide = x.abs().toFloat(64);
  const Whole quarters = nearest(wide, 2 / pi);
  const Lanes r =
      quarters.real.timesPlus(-quarterLow, quarters.real.timesPlus(-quarterHigh, wide)).toFloat(32);
  const Lanes square = r * r;
  const Lanes sine =
      (r * square).timesPlus(polynomial(square, {-0.16666655, 0.008332191, -0.000195186}), r);
  const Lanes cosine = polynomial(square, {1, -0.5, 0.041666646, -0.0013887311, 2.4432553e-05});

  const Lanes quadrant = quarters.integer + int(name == "cos");
  const Lanes isOdd = (quadrant & 1).equals(1);
  Lanes value = sine.unless(isOdd, cosine), sign = quadrant << 30;
  if (name == "tan") {
    value = value / cosine.unless(isOdd, sine);
    sign = quadrant << 31;
  }
  if (name != "cos")
    sign = sign ^ x.asBits();
  return (value.asBits() ^ (sign & 0x80000000)).asFloat();
}

/// Huge angles are rare, and are left to the C library.
Lanes anyAngle(StringRef name, Lanes angle) {
  IRBuilder<> &builder = *angle.builder;
  auto define = [&](ArrayRef<Value *> parameters) {
    const Lanes x(builder, parameters[0]), isHuge = x.abs() > LargestAngle;
    Value *usual = trigonometric(name, x).value;
    BasicBlock *start = builder.GetInsertBlock();
    start->getParent()->addFnAttr(Attribute::AlwaysInline);
    BasicBlock *huge = BasicBlock::Create(builder.getContext(), "huge", start->getParent());
    BasicBlock *done = BasicBlock::Create(builder.getContext(), "done", start->getParent());
    builder.CreateCondBr(x.type()->isVectorTy() ? builder.CreateOrReduce(isHuge.value)
                                                : isHuge.value,
                         huge, done, MDBuilder(builder.getContext()).createUnlikelyBranchWeights());
    builder.SetInsertPoint(huge);
    Value *mixed = builder.CreateSelect(
        isHuge.value, callLibrary(builder, (name + "f").str(), x.type(), x.value), usual);
    builder.CreateBr(done);
    builder.SetInsertPoint(done);
    PHINode *result = builder.CreatePHI(x.type(), 2);
    result->addIncoming(usual, start);
    result->addIncoming(mixed, huge);
    return result;
  };
  return angle.with(callHelper(builder, (name + "." + Twine(laneCount(angle.type()))).str(),
                               angle.type(), angle.value, define));
}

} // namespace

std::optional<Lanes> emitElementary(const Target &target, StringRef name,
                                    ArrayRef<Lanes> operands) {
  const Lanes x = operands[0];
  if (operands.size() != 1)
    return operands.size() == 2 && name == "pow" ? std::optional(pow(target, x, operands[1]))
                                                 : std::nullopt;
  if (name == "exp")
    return exp(target, x);
  if (name == "exp2")
    return exp2(target, x);
  if (name == "exp10")
    return exp2(target, x.toFloat(64) * (log2e / log10e));
  if (name == "expm1")
    return expm1(x);
  if (name == "log")
    return log(x);
  if (name == "log2")
    return log2(x);
  if (name == "log10")
    return (wideLog2(x) * (log10e / log2e)).toFloat(32);
  if (name == "log1p")
    return log1p(x);
  if (name == "tanh")
    return tanh(target, x);
  if (name == "erf")
    return erf(target, x);
  if (name == "sin" || name == "cos" || name == "tan")
    return anyAngle(name, x);
  return std::nullopt;
}

} // namespace despina::cpu
