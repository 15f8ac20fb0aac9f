#include "frontend/semantics/Session.h"

#include <atomic>
#include <utility>

namespace despina::frontend {

static thread_local Session *innermost = nullptr;
static std::atomic<uint64_t> sessionCount = 0;

Session::Session(Builder &builder, const Options &options)
    : builder(builder), options(options), id(++sessionCount),
      outer(std::exchange(innermost, this)) {}

Session::~Session() { innermost = outer; }

Session *Session::active() { return innermost; }

Session &Session::current() {
  if (!innermost)
    throw Mistake("the language's operations work only inside a kernel\n"
                  "help: did you forget @despina.jit?");
  return *innermost;
}

static Builder::Type elementType(Builder &ir, DType dtype) {
  using Format = Builder::FloatFormat;
  if (dtype.isPointer())
    return ir.pointerType(elementType(ir, dtype.pointee().inMemory()));
  switch (dtype.scalar) {
  case Scalar::Void:
    throw Mistake("no value can have type void");
  case Scalar::Float8E4:
    return ir.floatType(Format::E4M3);
  case Scalar::Float8E5:
    return ir.floatType(Format::E5M2);
  case Scalar::Float16:
    return ir.floatType(Format::Half);
  case Scalar::BFloat16:
    return ir.floatType(Format::BFloat);
  case Scalar::Float32:
    return ir.floatType(Format::Single);
  case Scalar::Float64:
    return ir.floatType(Format::Double);
  default: // No hardware has float8e4b15, so the IR sees only its bits.
    return ir.integerType(dtype.bits());
  }
}

Builder::Type irType(DType dtype, const Shape &shape) {
  Builder &ir = builder();
  return ir.tileType(shape, elementType(ir, dtype));
}

Builder::Values handlesOf(const std::vector<Value> &values) {
  Builder::Values handles;
  for (const Value &value : values)
    handles.push_back(value.handle);
  return handles;
}

Value apply(std::string_view name, const Builder::Values &operands, DType dtype,
            const Shape &shape) {
  return {builder().apply(name, operands, irType(dtype, shape)), dtype, shape};
}

} // namespace despina::frontend
