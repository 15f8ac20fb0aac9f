// How the bits in a cell are read as numbers.
#pragma once

#include "support/NumberFormats.h"
#include "tile/ir/Tile.h"

namespace despina::eval {

/// Integers of one width. Pointers count as 64-bit ones.
class Integer {
public:
  explicit Integer(unsigned bits) : bits(bits) {}
  explicit Integer(mlir::Type type) : bits(tile::elementBits(type)) {}

  int64_t asSigned(uint64_t cell) const {
    return static_cast<int64_t>(cell << (64 - bits)) >> (64 - bits);
  }
  uint64_t wrap(uint64_t value) const { return value & (~uint64_t{0} >> (64 - bits)); }
  /// `value`, rounded toward zero and clamped to the type's range. NaN gives zero.
  uint64_t saturate(double value, bool isSigned) const;

  unsigned bits;
};

/// Floats of one format. A double holds each of them exactly. For `+ - * /` and square roots,
/// rounding to double and then to a narrower format equals rounding once.
class Float {
public:
  explicit Float(mlir::Type type);

  double decode(uint64_t cell) const {
    if (bits == 64)
      return std::bit_cast<double>(cell);
    auto narrow = static_cast<uint32_t>(cell);
    return bits == 32 ? std::bit_cast<float>(narrow) : decodeFloat(narrow, format);
  }

  uint64_t encode(double value, RoundingMode rounding = RoundingMode::NearestEven) const {
    if (bits == 64)
      return std::bit_cast<uint64_t>(value);
    if (bits == 32 && rounding == RoundingMode::NearestEven)
      return std::bit_cast<uint32_t>(static_cast<float>(value));
    return encodeFloat(value, format, rounding,
                       bits == 8 ? OnOverflow::Saturate : OnOverflow::Infinity);
  }

  /// The integer in `cell`, rounded once.
  uint64_t encodeInteger(uint64_t cell, Integer from, bool isSigned) const;
  /// `a * b + c`, rounded once.
  uint64_t fusedMultiplyAdd(uint64_t a, uint64_t b, uint64_t c) const;

  uint64_t signBit() const { return uint64_t{1} << (bits - 1); }

  unsigned bits;

private:
  FloatFormat format = formatF32;
};

/// The lesser or greater operand. It ignores a NaN, and puts -0 below +0, as a GPU does.
double minNumber(double a, double b);
double maxNumber(double a, double b);

} // namespace despina::eval
