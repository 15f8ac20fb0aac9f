#include "frontend/semantics/Conversions.h"

#include "frontend/semantics/Arithmetic.h"
#include "frontend/semantics/Widening.h"

#include <cfloat>
#include <cmath>

namespace despina::frontend {

namespace {

bool fits(__int128 value, DType dtype) {
  __int128 span = __int128{1} << dtype.bits();
  return dtype.isSigned() ? -span / 2 <= value && value < span / 2 : 0 <= value && value < span;
}

DType naturalType(const Operand &operand) {
  const Literal *literal = operand.literal();
  if (!literal)
    return std::get<Value>(operand).dtype;
  if (literal->kind == Literal::Kind::Bool)
    return Scalar::Bool;
  if (literal->kind == Literal::Kind::Float) {
    double size = std::abs(literal->real);
    bool isSingle = size == 0 || !std::isfinite(size) || (FLT_MIN <= size && size <= FLT_MAX);
    return isSingle ? Scalar::Float32 : Scalar::Float64;
  }
  for (Scalar candidate : {Scalar::Int32, Scalar::UInt32, Scalar::Int64})
    if (fits(literal->integer, candidate))
      return candidate;
  return Scalar::UInt64;
}

Literal::Kind kindOf(DType dtype) {
  if (dtype == Scalar::Bool)
    return Literal::Kind::Bool;
  return dtype.isInteger() ? Literal::Kind::Integer : Literal::Kind::Float;
}

Value retyped(const Value &value, DType dtype) { return {value.handle, dtype, value.shape}; }

Value convertWith(std::string_view op, const Value &value, DType dtype) {
  return apply(op, {value.handle}, dtype, value.shape);
}

// float8e4b15 is float16 without its top exponent bit and its low seven mantissa bits.
Value widenE4B15(const Value &value) {
  auto number = Literal::ofInteger;
  Value bits = cast(retyped(value, Scalar::UInt8), Scalar::UInt16);
  Value sign = shiftLeft(bitwiseAnd(bits, number(0x80)), number(8));
  Value magnitude = shiftLeft(bitwiseAnd(bits, number(0x7f)), number(7));
  return bitcast(bitwiseOr(sign, magnitude), Scalar::Float16);
}

Value narrowToE4B15(const Value &value) {
  auto number = Literal::ofInteger;
  constexpr int Largest = 0x3f00, HalfStep = 0x40;
  Value bits = bitcast(cast(value, Scalar::Float16, /*towardZero=*/true), Scalar::UInt16);
  Value sign = shiftRight(bitwiseAnd(bits, number(0x8000)), number(8));
  Value clamped = minimum(bitwiseAnd(bits, number(0x7fff)), number(Largest), false);
  Value magnitude = shiftRight(add(clamped, number(HalfStep)), number(7));
  return retyped(cast(bitwiseOr(sign, magnitude), Scalar::UInt8), Scalar::Float8E4B15);
}

Value castPointer(const Value &value, DType dtype) {
  if (value.dtype.isPointer() && dtype.isPointer())
    return irType(value.dtype) == irType(dtype) ? retyped(value, dtype)
                                                : convertWith("tile.pointer_cast", value, dtype);
  if (dtype.isInteger())
    return cast(convertWith("tile.pointer_cast", value, Scalar::Int64), dtype);
  if (value.dtype.isInteger())
    return convertWith("tile.pointer_cast", cast(value, Scalar::Int64), dtype);
  throw Mistake("cannot cast ", value, " to ", dtype);
}

Value castInteger(const Value &value, DType dtype) {
  bool isSigned = value.dtype.isSigned();
  if (dtype.isFloat8())
    return cast(cast(value, Scalar::Float32), dtype);
  if (dtype.isFloat())
    return convertWith(isSigned ? "arith.sitofp" : "arith.uitofp", value, dtype);
  if (dtype.bits() == value.dtype.bits())
    return retyped(value.dtype == Scalar::UInt32 ? sealed(value) : value, dtype);
  if (dtype.bits() < value.dtype.bits())
    return convertWith("arith.trunci", value, dtype);
  return convertWith(isSigned ? "arith.extsi" : "arith.extui", value, dtype);
}

Value castFloat(const Value &value, DType dtype, bool towardZero) {
  if (value.dtype == Scalar::Float8E4B15)
    return cast(widenE4B15(value), dtype);
  if (dtype == Scalar::Float8E4B15)
    return narrowToE4B15(value);
  if (dtype.isFloat())
    return {builder().convert(value.handle, irType(dtype, value.shape), towardZero), dtype,
            value.shape};
  Value wide = value.dtype.bits() < 32 ? cast(value, Scalar::Float32) : value;
  return convertWith(dtype.isSigned() ? "arith.fptosi" : "arith.fptoui", wide, dtype);
}

DType promoteTensors(DType a, DType b, bool divides) {
  auto either = [&](Scalar scalar) { return a == scalar || b == scalar; };
  if (either(Scalar::Float64))
    return Scalar::Float64;
  if (either(Scalar::Float32))
    return Scalar::Float32;
  if (either(Scalar::Float16))
    return divides ? Scalar::Float32 : Scalar::Float16;
  if (either(Scalar::BFloat16))
    return a == b && !divides ? Scalar::BFloat16 : Scalar::Float32;
  if (a.isFloat8() && b.isFloat8())
    return a == b ? a : Scalar::Float16;
  if (!a.isInteger() || !b.isInteger())
    throw Mistake("invalid operands of type ", a, " and ", b);
  if (divides && a.isSigned() != b.isSigned())
    throw Mistake("Cannot use /, // or % with ", a, " and ", b,
                  " because they have different signedness\nhelp: cast one of them with .to()");
  return promoteIntegers(a, b);
}

/// A large tensor's compile-time stride acts as a run-time one would, where it could only be
/// refused.
bool needsInt64(const Operand &number, const Operand &other) {
  const Literal *literal = number.literal();
  return literal && !other.literal() && naturalType(other) == Scalar::Int32 &&
         !fits(literal->integer, Scalar::Int32) && Session::current().options.widensAddresses();
}

DType commonType(const Operand &a, const Operand &b, bool divides) {
  DType left = naturalType(a), right = naturalType(b);
  if (left.isPointer() || right.isPointer())
    throw Mistake("invalid operands of type ", left, " and ", right);
  if (needsInt64(a, b) || needsInt64(b, a))
    return Scalar::Int64;
  if (a.literal() && !b.literal() && kindOf(left) <= kindOf(right))
    left = right;
  if (b.literal() && !a.literal() && kindOf(right) <= kindOf(left))
    right = left;
  return promoteTensors(left, right, divides);
}

Value inType(const Operand &operand, DType dtype) {
  const Literal *literal = operand.literal();
  if (!literal)
    return cast(std::get<Value>(operand), dtype);
  if (dtype.isInteger() && !fits(literal->integer, dtype))
    throw Mistake("the constant ", *literal, " is out of range for ", dtype,
                  "\nhelp: cast the other operand with .to()");
  return constant(*literal, dtype);
}

} // namespace

Value constant(const Literal &literal, DType dtype) {
  Builder &ir = builder();
  if (dtype.isPointer())
    return cast(constant(literal, Scalar::Int64), dtype);
  if (dtype.isFloat8())
    return cast(constant(literal, Scalar::Float32), dtype);
  if (dtype.isFloat())
    return {ir.floatConstant(irType(dtype), literal.real), dtype, {}};
  if (dtype == Scalar::Bool)
    return {ir.integerConstant(irType(dtype), literal.real != 0), dtype, {}};
  __int128 integer = literal.integer;
  if (literal.kind == Literal::Kind::Float) {
    if (!(std::abs(literal.real) < 0x1p64))
      throw Mistake("the constant ", literal, " is out of range for ", dtype);
    integer = static_cast<__int128>(literal.real);
  }
  return {ir.integerConstant(irType(dtype), static_cast<uint64_t>(integer)), dtype, {}};
}

bool canHold(DType dtype, const Literal &literal) {
  return dtype.isFloat() ||
         (dtype.isInteger() && literal.kind <= kindOf(dtype) && fits(literal.integer, dtype));
}

Value toValue(const Operand &operand) { return inType(operand, naturalType(operand)); }

std::optional<Literal> knownValue(const Value &value) {
  std::optional<int64_t> bits = builder().knownInteger(value.handle);
  if (!bits || !value.dtype.isInteger())
    return std::nullopt;
  if (value.dtype == Scalar::Bool)
    return Literal::ofBool(*bits != 0);
  bool wrapped = *bits < 0 && !value.dtype.isSigned();
  return Literal::ofInteger(*bits + (wrapped ? __int128{1} << value.dtype.bits() : 0));
}

Value cast(const Value &value, DType dtype, bool towardZero) {
  if (value.dtype == dtype)
    return value;
  if (value.dtype.isPointer() || dtype.isPointer())
    return castPointer(value, dtype);
  if (dtype == Scalar::Bool)
    return compare(Relation::NotEqual, value, integerConstant(0, value.dtype));
  return value.dtype.isInteger() ? castInteger(value, dtype) : castFloat(value, dtype, towardZero);
}

Value bitcast(const Value &value, DType dtype) {
  if (value.dtype.isPointer() || dtype.isPointer())
    return cast(value, dtype);
  if (value.dtype.bits() != dtype.bits())
    throw Mistake("cannot bitcast ", value.dtype, ", of ", value.dtype.bits(), " bits, to ", dtype,
                  ", of ", dtype.bits());
  if (irType(value.dtype) == irType(dtype))
    return retyped(value, dtype);
  return convertWith("arith.bitcast", value, dtype);
}

DType promoteIntegers(DType a, DType b) {
  if (a.bits() != b.bits())
    return a.bits() > b.bits() ? a : b;
  return a.isSigned() ? b : a;
}

std::pair<Value, Value> promote(const Operand &a, const Operand &b, bool divides) {
  DType dtype = commonType(a, b, divides);
  auto promoted = [&](const Operand &operand) {
    Value value = inType(operand, dtype);
    bool wasUnsigned = operand.literal() || naturalType(operand) == Scalar::UInt32;
    return wasUnsigned && !mayBeWidened(value) ? markedIfUnsigned(value) : value;
  };
  return {promoted(a), promoted(b)};
}

} // namespace despina::frontend
