#include "frontend/semantics/Arithmetic.h"

#include "frontend/semantics/Conversions.h"
#include "frontend/semantics/Shapes.h"
#include "frontend/semantics/Widening.h"

#include <array>

namespace despina::frontend {

namespace {

/// An operator's op for each family of types; empty where it has no meaning.
struct Ops {
  std::string_view onSigned, onUnsigned, onFloat;

  std::string_view on(DType dtype) const {
    return dtype.isFloat() ? onFloat : dtype.isSigned() ? onSigned : onUnsigned;
  }
};

/// The IR does no arithmetic on 8-bit floats.
Value computable(const Value &value) {
  return value.dtype.isFloat8() ? cast(value, Scalar::Float32) : value;
}

Value binary(std::string_view symbol, const Ops &ops, const Operand &a, const Operand &b,
             bool divides = false) {
  auto [left, right] = promote(a, b, divides);
  std::string_view op = ops.on(left.dtype);
  if (op.empty())
    throw Mistake("invalid operands of type ", toValue(a).dtype, " and ", toValue(b).dtype, ": ",
                  symbol, " needs integers");
  if (ops.onSigned != ops.onUnsigned)
    std::tie(left, right) = std::pair(markedIfUnsigned(left), markedIfUnsigned(right));
  left = keptFromWrapping(op, left, right);
  std::vector<Value> both = broadcastTogether({computable(left), computable(right)});
  return cast(apply(op, handlesOf(both), both[0].dtype, both[0].shape), left.dtype);
}

bool isPointer(const Operand &operand) {
  return !operand.literal() && std::get<Value>(operand).dtype.isPointer();
}

/// `count` in the narrowest type that `tile.offset` takes and that keeps its value.
Value asOffset(const Value &pointer, const Value &count) {
  if (!count.dtype.isInteger())
    throw Mistake("invalid operands of type ", pointer.dtype, " and ", count.dtype,
                  ": a pointer moves by an integer");
  bool fitsInt32 = count.dtype.bits() < 32 || count.dtype == Scalar::Int32;
  return cast(count, fitsInt32 ? Scalar::Int32 : Scalar::Int64);
}

Value advance(const Value &pointer, const Value &offset) {
  std::vector<Value> both = broadcastTogether({pointer, offset});
  return apply("tile.offset", handlesOf(both), pointer.dtype, both[0].shape);
}

} // namespace

Value add(const Operand &a, const Operand &b) {
  if (isPointer(a))
    return advance(toValue(a), asOffset(toValue(a), toValue(b)));
  if (isPointer(b))
    return add(b, a);
  return binary("+", {"arith.addi", "arith.addi", "arith.addf"}, a, b);
}

Value subtract(const Operand &a, const Operand &b) {
  if (isPointer(a))
    return advance(toValue(a), negate(asOffset(toValue(a), toValue(b))));
  return binary("-", {"arith.subi", "arith.subi", "arith.subf"}, a, b);
}

Value multiply(const Operand &a, const Operand &b) {
  return binary("*", {"arith.muli", "arith.muli", "arith.mulf"}, a, b);
}

Value divide(const Operand &a, const Operand &b) {
  auto [left, right] = promote(a, b, /*divides=*/true);
  DType dtype = left.dtype.isInteger() ? Scalar::Float32 : left.dtype;
  return binary("/", {.onFloat = "arith.divf"}, cast(left, dtype), cast(right, dtype));
}

Value truncatingDivide(const Operand &a, const Operand &b) {
  return binary("//", {"arith.divsi", "arith.divui"}, a, b, /*divides=*/true);
}

Value remainder(const Operand &a, const Operand &b) {
  return binary("%", {"arith.remsi", "arith.remui", "arith.remf"}, a, b, /*divides=*/true);
}

Value multiplyHigh(const Operand &a, const Operand &b) {
  return binary("tl.umulhi", {"tile.multiply_high", "tile.multiply_high"}, a, b);
}

Value minimum(const Operand &a, const Operand &b, bool propagateNaN) {
  std::string_view onFloat = propagateNaN ? "arith.minimumf" : "arith.minnumf";
  return binary("tl.minimum", {"arith.minsi", "arith.minui", onFloat}, a, b);
}

Value maximum(const Operand &a, const Operand &b, bool propagateNaN) {
  std::string_view onFloat = propagateNaN ? "arith.maximumf" : "arith.maxnumf";
  return binary("tl.maximum", {"arith.maxsi", "arith.maxui", onFloat}, a, b);
}

Value bitwiseAnd(const Operand &a, const Operand &b) {
  return binary("&", {"arith.andi", "arith.andi"}, a, b);
}

Value bitwiseOr(const Operand &a, const Operand &b) {
  return binary("|", {"arith.ori", "arith.ori"}, a, b);
}

Value bitwiseXor(const Operand &a, const Operand &b) {
  return binary("^", {"arith.xori", "arith.xori"}, a, b);
}

Value shiftLeft(const Operand &a, const Operand &b) {
  return binary("<<", {"arith.shli", "arith.shli"}, a, b);
}

Value shiftRight(const Operand &a, const Operand &b) {
  bool isSigned = toValue(a.literal() ? b : a).dtype.isSigned();
  std::string_view op = isSigned ? "arith.shrsi" : "arith.shrui";
  return binary(">>", {op, op}, a, b);
}

Value negate(const Value &value) {
  if (value.dtype.isPointer())
    throw Mistake("cannot negate ", value);
  if (value.dtype.isFloat8())
    return bitcast(bitwiseXor(bitcast(value, Scalar::UInt8), Literal::ofInteger(0x80)),
                   value.dtype);
  if (value.dtype.isFloat())
    return apply("arith.negf", {value.handle}, value.dtype, value.shape);
  return subtract(integerConstant(0, value.dtype), value);
}

Value invert(const Value &value) {
  if (!value.dtype.isInteger())
    throw Mistake("~ needs an integer, got ", value);
  return bitwiseXor(value, integerConstant(-1, value.dtype));
}

Value logicalNot(const Value &value) { return invert(cast(value, Scalar::Bool)); }

Value absolute(const Value &value) {
  if (value.dtype.isPointer())
    throw Mistake("tl.abs needs a number, got ", value);
  if (value.dtype.isFloat8())
    return bitcast(bitwiseAnd(bitcast(value, Scalar::Int8), Literal::ofInteger(0x7f)), value.dtype);
  std::string_view op = Ops{"math.absi", "", "math.absf"}.on(value.dtype);
  return op.empty() ? value : apply(op, {value.handle}, value.dtype, value.shape);
}

Value compare(Relation relation, const Value &a, const Value &b) {
  static constexpr std::array<Ops, 6> Predicates{{{"eq", "eq", "oeq"},
                                                  {"ne", "ne", "une"},
                                                  {"slt", "ult", "olt"},
                                                  {"sle", "ule", "ole"},
                                                  {"sgt", "ugt", "ogt"},
                                                  {"sge", "uge", "oge"}}};
  if (a.dtype.isPointer() && b.dtype.isPointer())
    return compare(relation, cast(a, Scalar::UInt64), cast(b, Scalar::UInt64));
  auto [left, right] = promote(a, b);
  std::tie(left, right) = std::pair(markedIfUnsigned(left), markedIfUnsigned(right));
  std::vector<Value> both = broadcastTogether({computable(left), computable(right)});
  std::string_view predicate = Predicates.at(static_cast<size_t>(relation)).on(left.dtype);
  return {builder().compare(predicate, both[0].handle, both[1].handle), Scalar::Bool,
          both[0].shape};
}

Value where(const Value &condition, const Operand &whenTrue, const Operand &whenFalse) {
  bool samePointers = isPointer(whenTrue) && toValue(whenTrue).dtype == toValue(whenFalse).dtype;
  auto [first, second] = samePointers ? std::pair(toValue(whenTrue), toValue(whenFalse))
                                      : promote(whenTrue, whenFalse);
  std::vector<Value> all = broadcastTogether({cast(condition, Scalar::Bool), first, second});
  return apply("arith.select", handlesOf(all), first.dtype, all[0].shape);
}

Value mathFunction(const std::string &name, const std::vector<Value> &arguments) {
  DType dtype = arguments.at(0).dtype;
  for (const Value &argument : arguments)
    dtype = promote(integerConstant(0, dtype), argument).first.dtype;
  if (!dtype.isFloat())
    throw Mistake("tl.", name, " needs floats, got ", arguments[0],
                  "\nhelp: convert it with .to(tl.float32)");
  // A fused multiply-add must round once, so it stays in its own type.
  bool widens = name == "fma" ? dtype.isFloat8() : dtype.bits() < 32;
  std::vector<Value> operands;
  for (const Value &argument : arguments)
    operands.push_back(cast(argument, widens ? Scalar::Float32 : dtype));
  operands = broadcastTogether(operands);
  return cast(apply("math." + name, handlesOf(operands), operands[0].dtype, operands[0].shape),
              dtype);
}

Value libraryCall(const std::string &symbol, const std::vector<Value> &arguments, DType result) {
  Shape shape = commonShape(arguments);
  Builder::Values operands = handlesOf(broadcastTogether(arguments));
  return {builder().libraryCall(symbol, operands, irType(result, shape)), result, shape};
}

std::vector<Value> inlineAsm(const std::string &text, const std::string &constraints,
                             const std::vector<Value> &arguments, const std::vector<DType> &results,
                             bool isPure, int64_t pack) {
  if (pack < 1 || pack > MaxTileElements)
    throw Mistake("tl.inline_asm_elementwise needs a positive pack, got ", pack);
  if (results.empty())
    throw Mistake("tl.inline_asm_elementwise needs at least one result type");
  Shape shape = commonShape(arguments);
  std::vector<Builder::Type> types;
  for (DType result : results)
    types.push_back(irType(result, shape));
  Builder::Values handles = builder().inlineAsm(
      text, constraints, handlesOf(broadcastTogether(arguments)), types, pack, isPure);
  std::vector<Value> values;
  for (size_t index = 0; index < results.size(); ++index)
    values.push_back({handles[index], results[index], shape});
  return values;
}

} // namespace despina::frontend
