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
      {"e5m2", {Float, 8, 1, formatE5M2}}};
  const bool packed = name.ends_with("x2");
  name.remove_suffix(packed ? 2 : 0);
  for (const auto &[candidate, type] : types)
    if (candidate == name && (!packed || type.bits <= 16))
      return Type{type.kind, type.bits, packed ? 2u : 1u, type.format};
  return std::nullopt;
}

uint64_t fromDouble(double value, Type type, RoundingMode rounding, OnOverflow overflow) {
  if (type.bits == 64)
    return std::bit_cast<uint64_t>(value);
  const uint32_t bits = encodeFloat(value, type.format, rounding, overflow);
  return type == tf32 ? bits << 13 : bits;
}

double flushSubnormal(double value, Type type) {
  const int bias = type.bits == 64 ? 1023 : (1 << (type.format.exponentBits - 1)) - 1;
  const double leastNormal = std::bit_cast<double>(uint64_t(1024 - bias) << 52);
  return std::fabs(value) < leastNormal ? std::copysign(0.0, value) : value;
}

} // namespace despina::sim
