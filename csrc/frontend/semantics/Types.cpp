#include "frontend/semantics/Types.h"

#include <numeric>

namespace despina::frontend {

DType DType::parse(std::string_view spelling) {
  if (spelling.starts_with('*')) {
    bool isConst = spelling.starts_with("*k");
    DType pointee = parse(spelling.substr(isConst ? 2 : 1));
    return {pointee.scalar, static_cast<uint8_t>(pointee.pointerDepth + 1), isConst};
  }
  const std::optional<Scalar> scalar = parseScalar(spelling);
  const bool isAmds = scalar == Scalar::Float8E4B8 || scalar == Scalar::Float8E5B16;
  if (scalar && !isAmds)
    return *scalar;
  throw Mistake("type ", spelling, " is not supported in this architecture");
}

std::string DType::spelling() const {
  if (isPointer())
    return (isConst ? "*k" : "*") + pointee().spelling();
  return std::string(factsOf(scalar).spelling);
}

DType DType::integer(unsigned bits, bool isSigned) {
  return parse((isSigned ? "i" : "u") + std::to_string(bits));
}

unsigned DType::bits() const { return isPointer() ? 64 : factsOf(scalar).bits; }

DType DType::inMemory() const {
  if (isPointer())
    return Scalar::Int64;
  return scalar == Scalar::Bool || scalar == Scalar::Void ? Scalar::Int8 : scalar;
}

int64_t elementCount(const Shape &shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::ostream &operator<<(std::ostream &out, DType dtype) {
  if (dtype.isPointer())
    return out << (dtype.isConst ? "const_pointer<" : "pointer<") << dtype.pointee() << ">";
  return out << factsOf(dtype.scalar).name;
}

std::ostream &operator<<(std::ostream &out, const Shape &shape) {
  out << "[";
  for (size_t axis = 0; axis < shape.size(); ++axis)
    out << (axis ? ", " : "") << shape[axis];
  return out << "]";
}

std::ostream &operator<<(std::ostream &out, const Value &value) {
  out << value.dtype;
  return value.isScalar() ? out : out << value.shape;
}

std::ostream &operator<<(std::ostream &out, const Literal &literal) {
  if (literal.kind == Literal::Kind::Float)
    return out << literal.real;
  if (literal.integer < 0)
    return out << static_cast<int64_t>(literal.integer);
  return out << static_cast<uint64_t>(literal.integer);
}

} // namespace despina::frontend
