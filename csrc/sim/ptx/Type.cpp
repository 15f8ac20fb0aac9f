#include "sim/ptx/Type.h"

#include <cmath>
#include <utility>

namespace despina::sim {

std::optional<Type> Type::named(std::string_view name) {
  static constexpr std::pair<std::string_view, Type> types[] = {
      {"b32", {Bits, 32}},
      {"f32", f32},
      {"s32", s32},
      {"u32", u32},
      {"b64", {Bits, 64}},
      {"f64", f64},
      {"s64", {Signed, 64}},
      {"u64", u64},
      {"b16", {Bits, 16}},
      {"f16", f16},
      {"s16", {Signed, 16}},
      {"u16", {Unsigned, 16}},
      {"b8", {Bits, 8}},
      {"s8", {Signed, 8}},
      {"u8", {Unsigned, 8}},
      {"pred", pred},
      {"bf16", bf16},
      {"tf32", tf32},
      {"e4m3", {Float, 8, 1, formatE4M3}},
      {"e5m2", {Float, 8, 1, formatE5M2}},
      {"e2m1", e2m1},
      {"e2m3", e2m3},
      {"e3m2", {Float, 8, 1, {3, 2, false}}},
      {"ue8m0", ue8m0},
      {"ue4m3", ue4m3}};
  const bool packed = name.ends_with("x2");
  name.remove_suffix(packed ? 2 : 0);
  for (const auto &[candidate, type] : types)
    if (candidate == name && (!packed || type.bits <= 16 || type == f32))
      return Type{type.kind, type.bits, packed ? 2u : 1u, type.format};
  return std::nullopt;
}

/// e2m1 lies in bits 2 to 5, where it reads as e2m3 if the padding below it is zero.
Type Type::inByte() const { return *this == e2m1 ? e2m3 : *this; }

double decodeMicroscaling(uint64_t bits, Type type) {
  const auto [exponentBits, fractionBits, hasInfinity] = type.format;
  const int exponent = int(bits >> fractionBits & lowBits(exponentBits));
  if (!fractionBits)
    return exponent == 255 ? NAN : std::ldexp(1.0, exponent - 127);
  const int significand = int(bits & lowBits(fractionBits)) | (exponent > 0) << fractionBits;
  const int bias = (1 << (exponentBits - 1)) - 1;
  const double size = double(significand << std::max(exponent, 1)) / (1 << (bias + fractionBits));
  return bits >> (exponentBits + fractionBits) & 1 ? -size : size;
}

/// Rounds toward zero or up, and ignores the sign.
static uint64_t encodeScale(double value, RoundingMode rounding, OnOverflow overflow) {
  if (std::isnan(value))
    return 255;
  const double size = std::clamp(std::fabs(value), 0x1p-127, 0x1p128);
  const int below = std::ilogb(size);
  const int exponent = below + (rounding == RoundingMode::Up && size > std::ldexp(1.0, below));
  return std::min(exponent + 127, overflow == OnOverflow::Saturate ? 254 : 255);
}

/// Rounds to the nearest and saturates. NaN becomes the greatest value.
static uint64_t encodeTiny(double value, Type type) {
  const uint64_t sign = uint64_t{1} << (type.significantBits() - 1);
  if (std::isnan(value))
    return sign - 1;
  uint64_t code = 0;
  for (; code + 1 < sign; ++code) {
    const double middle = (decodeMicroscaling(code, type) + decodeMicroscaling(code + 1, type)) / 2;
    if (std::fabs(value) < middle || (std::fabs(value) == middle && code % 2 == 0))
      break;
  }
  return std::signbit(value) ? sign | code : code;
}

uint64_t fromDouble(double value, Type type, RoundingMode rounding, OnOverflow overflow) {
  if (type.bits == 64)
    return std::bit_cast<uint64_t>(value);
  if (type.isMicroscaling())
    return type.format.fractionBits ? encodeTiny(value, type)
                                    : encodeScale(value, rounding, overflow);
  const uint32_t bits = encodeFloat(value, type.format, rounding, overflow);
  return type == tf32 ? bits << 13 : bits;
}

double flushSubnormal(double value, Type type) {
  const int bias = type.bits == 64 ? 1023 : (1 << (type.format.exponentBits - 1)) - 1;
  const double leastNormal = std::bit_cast<double>(uint64_t(1024 - bias) << 52);
  return std::fabs(value) < leastNormal ? std::copysign(0.0, value) : value;
}

} // namespace despina::sim
