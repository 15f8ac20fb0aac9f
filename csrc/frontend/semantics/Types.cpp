#include "frontend/semantics/Types.h"

#include <array>
#include <numeric>

namespace despina::frontend {

namespace {

struct ScalarFacts {
  std::string_view spelling;
  std::string_view name;
  unsigned bits;
};

/// In the order of `Scalar`.
constexpr std::array<ScalarFacts, 17> Scalars{{
    {"void", "void", 8},
    {"u1", "int1", 1},
    {"i8", "int8", 8},
    {"i16", "int16", 16},
    {"i32", "int32", 32},
    {"i64", "int64", 64},
    {"u8", "uint8", 8},
    {"u16", "uint16", 16},
    {"u32", "uint32", 32},
    {"u64", "uint64", 64},
    {"fp8e4b15", "float8e4b15", 8},
    {"fp8e4nv", "float8e4nv", 8},
    {"fp8e5", "float8e5", 8},
    {"fp16", "float16", 16},
    {"bf16", "bfloat16", 16},
    {"fp32", "float32", 32},
    {"fp64", "float64", 64},
}};

const ScalarFacts &factsOf(Scalar scalar) { return Scalars.at(static_cast<size_t>(scalar)); }

} // namespace

DType DType::parse(std::string_view spelling) {
  if (spelling.starts_with('*')) {
    bool isConst = spelling.starts_with("*k");
    DType pointee = parse(spelling.substr(isConst ? 2 : 1));
    return {pointee.scalar, static_cast<uint8_t>(pointee.pointerDepth + 1), isConst};
  }
  if (spelling == "i1")
    return Scalar::Bool;
  for (size_t index = 0; index < Scalars.size(); ++index)
    if (Scalars[index].spelling == spelling)
      return static_cast<Scalar>(index);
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
