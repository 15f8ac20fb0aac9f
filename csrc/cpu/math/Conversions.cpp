#include "cpu/math/Conversions.h"

#include "cpu/math/Lanes.h"
#include "support/NumberFormats.h"
#include "tile/ir/Tile.h"

#include <cmath>

using namespace llvm;

namespace despina::cpu {

namespace {

constexpr uint32_t SignBit = 0x80000000;
constexpr uint32_t Infinity = 0x7f800000;

/// A format narrower than `f32`.
struct Narrow : FloatFormat {
  explicit Narrow(mlir::Type type)
      : FloatFormat(type.isF16()                      ? formatF16
                    : type.isBF16()                   ? formatBf16
                    : isa<mlir::Float8E5M2Type>(type) ? formatE5M2
                                                      : formatE4M3) {}

  bool is(FloatFormat format) const { return format == *this; }
  unsigned bits() const { return 1 + exponentBits + fractionBits; }
  int bias() const { return (1 << (exponentBits - 1)) - 1; }
  /// How many more fraction bits an `f32` has.
  unsigned shift() const { return 23 - fractionBits; }
  /// What must be added to the exponent field to make that of an `f32`.
  uint32_t rebias() const { return (127 - bias()) << 23; }
  double leastSubnormal() const { return std::ldexp(1.0, 1 - bias() - int(fractionBits)); }
  uint32_t nan() const { return (1u << (bits() - 1)) - 1; }
  /// The first magnitude that is not finite.
  uint32_t overflow() const { return hasInfinity ? nan() >> fractionBits << fractionBits : nan(); }
};

Type *halves(Lanes value) { return value.type()->getWithNewType(value.builder->getHalfTy()); }

Lanes widen(const Target &target, Lanes stored, Narrow format) {
  if (format.is(formatBf16))
    return (stored.toUnsigned(32) << 16).asFloat();
  if (target.convertsHalves && format.exponentBits == formatF16.exponentBits) {
    const Lanes half = stored.toUnsigned(16) << (16 - format.bits());
    return half.with(half.builder->CreateBitCast(half.value, halves(half))).toFloat(32);
  }
  const Lanes word = stored.toUnsigned(32), magnitude = word & format.nan();
  const Lanes aligned = magnitude << format.shift();
  const Lanes subnormal = (magnitude.toFloat(32) * format.leastSubnormal()).asBits();
  const Lanes widened = (aligned + format.rebias())
                            .unless(magnitude < (1 << format.fractionBits), subnormal)
                            .unless(magnitude > format.overflow() - 1, aligned | Infinity);
  return (widened | ((word << (32 - format.bits())) & SignBit)).asFloat();
}

/// `word` without its low `shift` bits.
Lanes roundOff(Lanes word, unsigned shift, bool towardZero) {
  if (towardZero)
    return word >> shift;
  return (word + ((1u << (shift - 1)) - 1) + ((word >> shift) & 1)) >> shift;
}

Lanes narrow(const Target &target, Lanes value, Narrow format, bool towardZero) {
  IRBuilder<> &builder = *value.builder;
  if (format.is(formatBf16)) {
    const Lanes rounded = roundOff(value.asBits(), 16, towardZero);
    return rounded.unless(value.isNaN(), format.nan()).toUnsigned(16);
  }
  if (format.is(formatF16) && target.convertsHalves && !towardZero)
    return value.with(builder.CreateFPTrunc(value.value, halves(value))).asBits();

  const Lanes magnitude = value.abs();
  // Adding 2^23 leaves a whole number in the low bits.
  const Lanes units = magnitude * (1 / format.leastSubnormal());
  const Lanes wholeUnits = towardZero ? units.apply(Intrinsic::trunc) : units;
  const Lanes subnormal = (wholeUnits + 0x1p23).asBits() & 0xffff;
  Lanes result = roundOff(magnitude.asBits() - format.rebias(), format.shift(), towardZero)
                     .unless(units < (1 << format.fractionBits), subnormal);
  const bool saturates = format.bits() == 8;
  result = result.atMost(format.overflow() - (saturates || towardZero));
  if (towardZero && !saturates)
    result = result.unless(magnitude.equals(HUGE_VAL), format.overflow());
  result = result | ((value.asBits() >> 31) & (format.nan() + 1));
  return result.unless(value.isNaN(), format.nan()).toUnsigned(format.bits());
}

/// From `f64` to `f32`, toward zero. With `marksLoss` an inexact result is made odd, after which
/// rounding to a narrower format gives what rounding once would.
Lanes truncateDouble(Lanes value, bool marksLoss) {
  const Lanes nearest = value.toFloat(32), back = nearest.toFloat(64);
  const Lanes truncated = nearest.asBits() - (back.abs() > value.abs()).toUnsigned(32);
  return (marksLoss ? truncated | back.differsFrom(value).toUnsigned(32) : truncated).asFloat();
}

} // namespace

Type *storageType(LLVMContext &context, mlir::Type element) {
  if (isa<tile::PointerType>(element))
    return PointerType::getUnqual(context);
  if (element.isF32())
    return Type::getFloatTy(context);
  if (element.isF64())
    return Type::getDoubleTy(context);
  return Type::getIntNTy(context, element.getIntOrFloatBitWidth());
}

Value *emitConvert(IRBuilder<> &builder, const Target &target, Value *value, mlir::Type from,
                   mlir::Type to, bool towardZero) {
  if (from == to)
    return value;
  const ExactArithmetic exact(builder);
  Lanes number(builder, value);
  if (from.isF64())
    number = to.isF32() && !towardZero ? number.toFloat(32) : truncateDouble(number, !to.isF32());
  else if (!from.isF32())
    number = widen(target, number, Narrow(from));
  if (to.isF32() || to.isF64())
    return number.toFloat(to.getIntOrFloatBitWidth()).value;
  return narrow(target, number, Narrow(to), towardZero).value;
}

Value *emitIntegerToFloat(IRBuilder<> &builder, const Target &target, Value *value, bool isSigned,
                          mlir::Type to) {
  auto convert = [&](Lanes integer, mlir::Type type) {
    Type *floats = integer.floats(type.getIntOrFloatBitWidth());
    return isSigned ? builder.CreateSIToFP(integer.value, floats)
                    : builder.CreateUIToFP(integer.value, floats);
  };
  Lanes integer(builder, value);
  if (to.isF32() || to.isF64())
    return convert(integer, to);
  // An integer that `f32` must round overflows every narrower format but `bf16`.
  mlir::Builder types(to.getContext());
  const mlir::Type wide =
      to.isBF16() && integer.bits() > 16 ? types.getF64Type() : types.getF32Type();
  if (wide.isF64() && integer.bits() == 64) {
    // The low bits, which `f64` may lack room for, set the one above them.
    const Lanes odd = (integer | ((integer & 0x7ff) + 0x7ff)) & ~int64_t{0x7ff};
    const Lanes top = integer >> 53;
    integer = odd.unless(isSigned ? top.equals(0) | top.equals(-1) : top.equals(0), integer);
  }
  return emitConvert(builder, target, convert(integer, wide), wide, to);
}

} // namespace despina::cpu
