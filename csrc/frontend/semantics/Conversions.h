// Constants, casts, and the promotion of two operands to one type.
//
// The rules are Triton's, irregular as they are, because results depend on them. docs/language.md
// states them.
#pragma once

#include "frontend/semantics/Session.h"

namespace despina::frontend {

/// `literal` as a scalar of `dtype`. An integer that does not fit wraps.
Value constant(const Literal &literal, DType dtype);
inline Value integerConstant(int64_t value, DType dtype) {
  return constant(Literal::ofInteger(value), dtype);
}
/// Whether `literal` can adopt `dtype`: it is of no higher kind, and in range.
bool canHold(DType dtype, const Literal &literal);
/// A literal becomes `int32` or `float32`, or the next type that can hold it.
Value toValue(const Operand &operand);
/// The value of an integer scalar that is a constant.
std::optional<Literal> knownValue(const Value &value);

Value cast(const Value &value, DType dtype, bool towardZero = false);
Value bitcast(const Value &value, DType dtype);

/// The wider type; at equal width, the unsigned one.
DType promoteIntegers(DType a, DType b);
/// Both operands in the type that arithmetic on them is done in. `divides` is for `/`, `//` and
/// `%`, which widen 16-bit floats and refuse mixed signedness.
std::pair<Value, Value> promote(const Operand &a, const Operand &b, bool divides = false);

} // namespace despina::frontend
