// Exact conversions to and from the floating-point formats that C++ lacks.
//
// A float converts to double exactly, so encoding from double rounds once whatever the source.
#pragma once

#include <bit>
#include <cstdint>

namespace despina {

/// A binary format of at most 32 bits: a sign, an exponent and a fraction, with subnormals.
struct FloatFormat {
  unsigned exponentBits;
  unsigned fractionBits;
  /// Without infinities, only the pattern of all ones is NaN.
  bool hasInfinity = true;

  bool operator==(const FloatFormat &) const = default;
};

inline constexpr FloatFormat formatF32{8, 23};
inline constexpr FloatFormat formatTf32{8, 10}; ///< the top 19 bits of a float
inline constexpr FloatFormat formatF16{5, 10};
inline constexpr FloatFormat formatBf16{8, 7};
inline constexpr FloatFormat formatE5M2{5, 2};
inline constexpr FloatFormat formatE4M3{4, 3, false};

enum class RoundingMode : uint8_t { NearestEven, TowardZero, Down, Up, NearestAway };

/// What becomes of a value too large for the format.
enum class OnOverflow : uint8_t {
  Infinity, ///< as IEEE 754 says; NaN stands in where the format has no infinity
  Saturate, ///< the largest finite value of that sign, for infinities too
};

/// The bits of `value` in `format`. Every NaN becomes all ones with a clear sign, as on a GPU.
uint32_t encodeFloat(double value, FloatFormat format,
                     RoundingMode rounding = RoundingMode::NearestEven,
                     OnOverflow overflow = OnOverflow::Infinity);

/// The value of `bits` in `format`, which a float always holds exactly.
inline float decodeFloat(uint32_t bits, FloatFormat format) {
  const unsigned width = format.exponentBits + format.fractionBits;
  const uint32_t ones = (1u << width) - 1;
  const uint32_t sign = (bits >> width) << 31;
  const uint32_t widened = (bits & ones) << (23 - format.fractionBits);
  if (format.exponentBits == 8)
    return std::bit_cast<float>(sign | widened);

  const uint32_t rebias = (128 - (1u << (format.exponentBits - 1))) << 23;
  const uint32_t topExponent = (1u << format.exponentBits) - 1;
  const bool special = format.hasInfinity ? widened >> 23 == topExponent : (bits & ones) == ones;
  // A subnormal is the normal number with the same fraction, less its implicit one.
  const float leastNormal = std::bit_cast<float>(rebias + (1u << 23));
  const float subnormal = std::bit_cast<float>(widened + rebias + (1u << 23)) - leastNormal;
  const uint32_t finite = widened >> 23 ? widened + rebias : std::bit_cast<uint32_t>(subnormal);
  return std::bit_cast<float>(sign | (special ? widened | 0x7f800000 : finite));
}

/// What a tensor core makes of a float when it multiplies in tf32.
inline float truncateToTf32(float value) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & 0xffffe000);
}

/// A double that encodes as the integer itself would: bits that do not fit set its last bit, so
/// that rounding twice equals rounding once.
double integerForEncoding(uint64_t magnitude, bool negative);

} // namespace despina
