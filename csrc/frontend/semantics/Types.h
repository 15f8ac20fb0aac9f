// The language's types and values. Unlike the IR's, its integers are signed or unsigned.
#pragma once

#include "support/Scalar.h"
#include "tile/Builder.h"

#include <sstream>
#include <variant>

namespace despina::frontend {

using tile::Builder;

/// The type of one element: a number, or a pointer to one through `pointerDepth` levels.
struct DType {
  constexpr DType(Scalar scalar = Scalar::Void, uint8_t pointerDepth = 0, bool isConst = false)
      : scalar(scalar), pointerDepth(pointerDepth), isConst(isConst) {}
  bool operator==(const DType &) const = default;

  /// Reads a signature's spelling, such as `i32` or `*kfp16`.
  static DType parse(std::string_view spelling);
  std::string spelling() const;
  static DType integer(unsigned bits, bool isSigned);

  bool isPointer() const { return pointerDepth > 0; }
  /// A boolean is an unsigned integer of one bit.
  bool isInteger() const { return isBetween(Scalar::Bool, Scalar::UInt64); }
  bool isSigned() const { return isBetween(Scalar::Int8, Scalar::Int64); }
  bool isFloat() const { return !isPointer() && despina::isFloat(scalar); }
  bool isFloat8() const { return !isPointer() && despina::isFloat8(scalar); }
  unsigned bits() const;
  DType pointee() const { return {scalar, static_cast<uint8_t>(pointerDepth - 1)}; }
  /// How memory holds this type: a boolean as a byte, and a pointer as an integer.
  DType inMemory() const;

  Scalar scalar;
  uint8_t pointerDepth;
  /// Nothing may be stored through the pointer.
  bool isConst;

private:
  bool isBetween(Scalar first, Scalar last) const {
    return !isPointer() && first <= scalar && scalar <= last;
  }
};

/// Empty for a scalar.
using Shape = std::vector<int64_t>;
int64_t elementCount(const Shape &shape);

/// A scalar or a tile that the kernel computes at run time: the inside of a `tl.tensor`.
struct Value {
  Builder::Value handle;
  DType dtype;
  Shape shape;

  bool isScalar() const { return shape.empty(); }
  bool hasTypeOf(const Value &other) const { return dtype == other.dtype && shape == other.shape; }
};

/// A Python number. It has no type of its own until it meets a tensor, or is assigned.
struct Literal {
  /// In the order of promotion.
  enum class Kind { Bool, Integer, Float };

  static Literal ofInteger(__int128 value) {
    return {Kind::Integer, value, static_cast<double>(value)};
  }
  static Literal ofBool(bool value) { return {Kind::Bool, value, value ? 1.0 : 0.0}; }
  static Literal ofFloat(double value) { return {Kind::Float, 0, value}; }

  Kind kind = Kind::Integer;
  __int128 integer = 0;
  double real = 0;
};

struct Operand : std::variant<Value, Literal> {
  using variant::variant;
  const Literal *literal() const { return std::get_if<Literal>(this); }
};

// As a kernel's author would write them: `float16`, `[32, 64]`, `float16[32, 64]`.
std::ostream &operator<<(std::ostream &out, DType dtype);
std::ostream &operator<<(std::ostream &out, const Shape &shape);
std::ostream &operator<<(std::ostream &out, const Value &value);
std::ostream &operator<<(std::ostream &out, const Literal &literal);

template <typename... Parts>
std::string sentence(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// A mistake in the kernel. The walker adds where it is; Python code sees a ValueError.
class Mistake : public std::invalid_argument {
public:
  template <typename... Parts>
  explicit Mistake(const Parts &...parts) : std::invalid_argument(sentence(parts...)) {}
};

} // namespace despina::frontend
