// ScalarType: the types that a kernel's scalars and tensors can have.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace despina::python {

// clang-format off
enum class ScalarType : uint8_t {
  U1, I8, I16, I32, I64, U8, U16, U32, U64,
  Fp16, Bf16, Fp32, Fp64, Fp8E4nv, Fp8E5, Fp8E4b8, Fp8E5b16, Fp8E4b15,
};
// clang-format on

struct ScalarTypeFacts {
  /// As in a kernel's signature.
  std::string_view name;
  unsigned bytes;
};

inline constexpr auto scalarTypes = std::to_array<ScalarTypeFacts>({{"u1", 1},
                                                                    {"i8", 1},
                                                                    {"i16", 2},
                                                                    {"i32", 4},
                                                                    {"i64", 8},
                                                                    {"u8", 1},
                                                                    {"u16", 2},
                                                                    {"u32", 4},
                                                                    {"u64", 8},
                                                                    {"fp16", 2},
                                                                    {"bf16", 2},
                                                                    {"fp32", 4},
                                                                    {"fp64", 8},
                                                                    {"fp8e4nv", 1},
                                                                    {"fp8e5", 1},
                                                                    {"fp8e4b8", 1},
                                                                    {"fp8e5b16", 1},
                                                                    {"fp8e4b15", 1}});

inline std::string_view nameOf(ScalarType type) { return scalarTypes[size_t(type)].name; }
inline unsigned bytesOf(ScalarType type) { return scalarTypes[size_t(type)].bytes; }
inline bool isFloat(ScalarType type) { return type >= ScalarType::Fp16; }

inline std::optional<ScalarType> parseScalarType(std::string_view name) {
  const auto *found =
      std::ranges::find(scalarTypes, name == "i1" ? "u1" : name, &ScalarTypeFacts::name);
  if (found == scalarTypes.end())
    return std::nullopt;
  return ScalarType(found - scalarTypes.begin());
}

} // namespace despina::python
