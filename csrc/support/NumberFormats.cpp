#include "support/NumberFormats.h"

#include <algorithm>
#include <cmath>

namespace despina {

/// Whether a directed rounding moves a value of this sign toward zero.
static bool truncates(RoundingMode rounding, bool negative) {
  return rounding == RoundingMode::TowardZero ||
         rounding == (negative ? RoundingMode::Up : RoundingMode::Down);
}

/// `significand` divided by 2^`shift` and rounded, for a shift from 1 to 62.
static uint64_t roundOff(uint64_t significand, int shift, RoundingMode rounding, bool negative) {
  const uint64_t half = uint64_t{1} << (shift - 1);
  if (rounding == RoundingMode::NearestEven)
    return (significand + half - 1 + (significand >> shift & 1)) >> shift;
  if (rounding == RoundingMode::NearestAway)
    return (significand + half) >> shift;
  return (significand + (truncates(rounding, negative) ? 0 : 2 * half - 1)) >> shift;
}

uint32_t encodeFloat(double value, FloatFormat format, RoundingMode rounding, OnOverflow overflow) {
  const unsigned width = format.exponentBits + format.fractionBits;
  const uint32_t nan = (1u << width) - 1;
  if (std::isnan(value))
    return nan;

  const bool negative = std::signbit(value);
  const uint32_t sign = uint32_t{negative} << width;
  const uint32_t infinity =
      format.hasInfinity ? nan >> format.fractionBits << format.fractionBits : nan;
  const uint32_t largest = infinity - 1;
  const bool saturate = overflow == OnOverflow::Saturate;
  if (std::isinf(value))
    return sign | (saturate ? largest : infinity);

  const uint64_t bits = std::bit_cast<uint64_t>(std::fabs(value));
  const uint64_t implicitOne = uint64_t{1} << 52;
  const uint64_t significand = bits < implicitOne ? bits : bits % implicitOne + implicitOne;
  const int exponent = int(bits >> 52) - 1024 + (1 << (format.exponentBits - 1));
  const int shift = std::min(62, 52 - int(format.fractionBits) + std::max(0, 1 - exponent));
  // The implicit one, and any carry out of the fraction, add themselves to the exponent.
  const uint64_t magnitude = (uint64_t(std::max(0, exponent - 1)) << format.fractionBits) +
                             roundOff(significand, shift, rounding, negative);
  if (magnitude > largest)
    return sign | (saturate || truncates(rounding, negative) ? largest : infinity);
  return sign | uint32_t(magnitude);
}

double integerForEncoding(uint64_t magnitude, bool negative) {
  const int excess = std::max(0, int(std::bit_width(magnitude)) - 53);
  const uint64_t kept = magnitude >> excess;
  const double value = double((kept | (kept << excess != magnitude)) << excess);
  return negative ? -value : value;
}

} // namespace despina
