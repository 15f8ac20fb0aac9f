// The types and state spaces of PTX (ISA 5.1, 5.2).
#pragma once

#include "support/NumberFormats.h"

#include <algorithm>
#include <optional>
#include <string_view>

namespace despina::sim {

/// `Cluster` is the shared memory of all the cluster's blocks. Only operands have that space.
enum class Space : uint8_t { Generic, Global, Shared, Local, Parameter, Cluster };

constexpr uint64_t lowBits(uint64_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

struct Type {
  enum Kind : uint8_t { Bits, Unsigned, Signed, Float, Predicate };

  Kind kind = Bits;
  unsigned bits = 0;    ///< of one element
  unsigned count = 1;   ///< elements packed in one register
  FloatFormat format{}; ///< of a float narrower than a double

  bool operator==(const Type &) const = default;
  bool isFloat() const { return kind == Float; }
  bool isSigned() const { return kind == Signed; }
  unsigned bytes() const { return bits * count / 8; }
  /// The floats of 4 and 6 bits and the scale ue8m0 have no infinity, and the former no NaN.
  bool isMicroscaling() const {
    return isFloat() && bits <= 8 && (significantBits() < 8 || !format.fractionBits);
  }
  /// A float of 6 bits occupies a byte, whose upper bits are padding.
  unsigned significantBits() const {
    return isFloat() && bits == 8 ? std::min(8u, 1 + format.exponentBits + format.fractionBits)
                                  : bits;
  }
  /// How a tensor core reads the type from a byte of its own.
  Type inByte() const;
  Type element() const { return {kind, bits, 1, format}; }
  /// The same register, as plain bits.
  Type raw() const { return {Bits, bits * count}; }

  /// The type that a modifier such as "f16x2" names.
  static std::optional<Type> named(std::string_view name);
};

inline constexpr Type pred{Type::Predicate, 1};
inline constexpr Type u32{Type::Unsigned, 32};
inline constexpr Type s32{Type::Signed, 32};
inline constexpr Type u64{Type::Unsigned, 64};
inline constexpr Type f16{Type::Float, 16, 1, formatF16};
inline constexpr Type bf16{Type::Float, 16, 1, formatBf16};
inline constexpr Type tf32{Type::Float, 32, 1, formatTf32};
inline constexpr Type f32{Type::Float, 32, 1, formatF32};
inline constexpr Type f64{Type::Float, 64};
inline constexpr Type e2m1{Type::Float, 4, 1, {2, 1, false}};
inline constexpr Type e2m3{Type::Float, 8, 1, {2, 3, false}};
inline constexpr Type ue8m0{Type::Float, 8, 1, {8, 0, false}};
/// The sign bit of such a scale is padding, and must be zero.
inline constexpr Type ue4m3{Type::Float, 8, 1, formatE4M3};

double decodeMicroscaling(uint64_t bits, Type type);

/// The value of one element of a float type.
inline double toDouble(uint64_t bits, Type type) {
  if (type.bits == 64)
    return std::bit_cast<double>(bits);
  if (type.bits == 32)
    return std::bit_cast<float>(uint32_t(bits));
  if (type.isMicroscaling())
    return decodeMicroscaling(bits, type);
  return decodeFloat(uint32_t(bits & lowBits(type.bits)), type.format);
}

/// The bits of one element of a float type.
uint64_t fromDouble(double value, Type type, RoundingMode rounding = RoundingMode::NearestEven,
                    OnOverflow overflow = OnOverflow::Infinity);

/// Zero of the same sign if `value` is below the type's normal range, else `value`.
double flushSubnormal(double value, Type type);

} // namespace despina::sim
