// Scalar: the one table of the language's scalar types, which Python reads too.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace despina {

/// Each kind is a run, in order of width.
enum class Scalar : uint8_t {
  Void,
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float8E4B15,
  Float8E4,
  Float8E4B8,
  Float8E5,
  Float8E5B16,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

struct ScalarFacts {
  /// What a kernel's signature, `tl`, PyTorch and tile IR call it. The IR holds an 8-bit float that
  /// no NVIDIA GPU has as its bits.
  std::string_view spelling, name, torchName, irName;
  unsigned bits;
  /// Zero unless it is a float.
  unsigned fractionBits = 0, exponentBias = 0;
};

/// In the order of `Scalar`.
inline constexpr auto scalarTypes = std::to_array<ScalarFacts>({
    {"void", "void", "", "()", 8},
    {"u1", "int1", "bool", "i1", 1},
    {"i8", "int8", "int8", "i8", 8},
    {"i16", "int16", "int16", "i16", 16},
    {"i32", "int32", "int32", "i32", 32},
    {"i64", "int64", "int64", "i64", 64},
    {"u8", "uint8", "uint8", "i8", 8},
    {"u16", "uint16", "uint16", "i16", 16},
    {"u32", "uint32", "uint32", "i32", 32},
    {"u64", "uint64", "uint64", "i64", 64},
    {"fp8e4b15", "float8e4b15", "float8_e4b15", "i8", 8, 3, 15},
    {"fp8e4nv", "float8e4nv", "float8_e4m3fn", "f8E4M3FN", 8, 3, 7},
    {"fp8e4b8", "float8e4b8", "float8_e4m3fnuz", "i8", 8, 3, 8},
    {"fp8e5", "float8e5", "float8_e5m2", "f8E5M2", 8, 2, 15},
    {"fp8e5b16", "float8e5b16", "float8_e5m2fnuz", "i8", 8, 2, 16},
    {"fp16", "float16", "float16", "f16", 16, 10, 15},
    {"bf16", "bfloat16", "bfloat16", "bf16", 16, 7, 127},
    {"fp32", "float32", "float32", "f32", 32, 23, 127},
    {"fp64", "float64", "float64", "f64", 64, 52, 1023},
});
static_assert(scalarTypes.size() == size_t(Scalar::Float64) + 1);

constexpr const ScalarFacts &factsOf(Scalar type) { return scalarTypes[size_t(type)]; }
constexpr std::string_view spellingOf(Scalar type) { return factsOf(type).spelling; }
constexpr unsigned bytesOf(Scalar type) { return (factsOf(type).bits + 7) / 8; }
constexpr bool isFloat(Scalar type) { return type >= Scalar::Float8E4B15; }
constexpr bool isFloat8(Scalar type) { return isFloat(type) && type < Scalar::Float16; }

/// Reads a signature's spelling, such as `i32`.
inline std::optional<Scalar> parseScalar(std::string_view spelling) {
  const auto *found =
      std::ranges::find(scalarTypes, spelling == "i1" ? "u1" : spelling, &ScalarFacts::spelling);
  if (found == scalarTypes.end())
    return std::nullopt;
  return Scalar(found - scalarTypes.begin());
}

} // namespace despina
