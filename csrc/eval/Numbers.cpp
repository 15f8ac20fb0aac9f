#include "eval/Numbers.h"

#include <cmath>

using namespace mlir;

namespace despina::eval {

uint64_t Integer::saturate(double value, bool isSigned) const {
  if (std::isnan(value))
    return 0;
  unsigned magnitudeBits = isSigned ? bits - 1 : bits;
  double limit = std::ldexp(1.0, static_cast<int>(magnitudeBits));
  if (value >= limit)
    return llvm::maskTrailingOnes<uint64_t>(magnitudeBits);
  if (!isSigned)
    return value > 0 ? static_cast<uint64_t>(value) : 0;
  return wrap(static_cast<int64_t>(std::max(value, -limit)));
}

Float::Float(Type type) : bits(tile::elementBits(type)) {
  Type element = getElementTypeOrSelf(type);
  if (element.isF16())
    format = formatF16;
  else if (element.isBF16())
    format = formatBf16;
  else if (isa<Float8E5M2Type>(element))
    format = formatE5M2;
  else if (isa<Float8E4M3FNType>(element))
    format = formatE4M3;
  else
    require(element.isF32() || element.isF64(), "the evaluator knows every float type");
}

uint64_t Float::encodeInteger(uint64_t cell, Integer from, bool isSigned) const {
  bool negative = isSigned && from.asSigned(cell) < 0;
  uint64_t magnitude = negative ? from.wrap(-cell) : cell;
  if (bits != 64)
    return encode(integerForEncoding(magnitude, negative));
  auto rounded = static_cast<double>(magnitude);
  return encode(negative ? -rounded : rounded);
}

uint64_t Float::fusedMultiplyAdd(uint64_t a, uint64_t b, uint64_t c) const {
  if (bits == 64)
    return encode(std::fma(decode(a), decode(b), decode(c)));
  // The product is exact. Rounding the sum to odd keeps the second rounding from meeting a tie
  // that only the first one made.
  double product = decode(a) * decode(b), addend = decode(c);
  double sum = product + addend;
  double absorbed = sum - product;
  double error = (product - (sum - absorbed)) + (addend - absorbed);
  if (std::isfinite(sum) && error != 0 && std::bit_cast<uint64_t>(sum) % 2 == 0)
    sum = std::nextafter(sum, std::copysign(HUGE_VAL, error));
  return encode(sum);
}

double minNumber(double a, double b) {
  return std::isnan(a) || b < a || (a == b && std::signbit(b)) ? b : a;
}

double maxNumber(double a, double b) {
  return std::isnan(a) || b > a || (a == b && std::signbit(a)) ? b : a;
}

} // namespace despina::eval
