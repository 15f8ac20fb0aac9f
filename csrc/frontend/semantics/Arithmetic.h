// Element-wise operations. Operands are promoted to one type, then broadcast to one shape.
#pragma once

#include "frontend/semantics/Session.h"

namespace despina::frontend {

/// One operand may be a pointer, which moves by that many elements.
Value add(const Operand &a, const Operand &b);
Value subtract(const Operand &a, const Operand &b);
Value multiply(const Operand &a, const Operand &b);
/// Integers divide in `float32`.
Value divide(const Operand &a, const Operand &b);
/// `//` and `%` round the quotient toward zero.
Value truncatingDivide(const Operand &a, const Operand &b);
Value remainder(const Operand &a, const Operand &b);
Value multiplyHigh(const Operand &a, const Operand &b);
Value minimum(const Operand &a, const Operand &b, bool propagateNaN);
Value maximum(const Operand &a, const Operand &b, bool propagateNaN);

Value bitwiseAnd(const Operand &a, const Operand &b);
Value bitwiseOr(const Operand &a, const Operand &b);
Value bitwiseXor(const Operand &a, const Operand &b);
Value shiftLeft(const Operand &a, const Operand &b);
/// The signedness of `a` before promotion decides what is shifted in.
Value shiftRight(const Operand &a, const Operand &b);

Value negate(const Value &value);
Value invert(const Value &value);
Value logicalNot(const Value &value);
Value absolute(const Value &value);

enum class Relation { Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual };
Value compare(Relation relation, const Value &a, const Value &b);
Value where(const Value &condition, const Operand &whenTrue, const Operand &whenFalse);

/// The op of the `math` dialect called `name`. Narrow floats are computed in `float32`.
Value mathFunction(const std::string &name, const std::vector<Value> &arguments);
Value libraryCall(const std::string &symbol, const std::vector<Value> &arguments, DType result);
std::vector<Value> inlineAsm(const std::string &text, const std::string &constraints,
                             const std::vector<Value> &arguments, const std::vector<DType> &results,
                             bool isPure, int64_t pack);

} // namespace despina::frontend
