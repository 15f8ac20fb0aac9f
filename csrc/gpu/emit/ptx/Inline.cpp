#include "gpu/emit/ptx/Inline.h"

#include "support/Error.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/InlineAsm.h>

using namespace llvm;

namespace despina::gpu::ptx {

static std::string constraintFor(Type *type) {
  if (type->isFloatTy())
    return "f";
  if (type->isDoubleTy())
    return "d";
  switch (type->isPointerTy() ? 64 : type->getPrimitiveSizeInBits().getFixedValue()) {
  case 1:
    return "b";
  case 16:
    return "h";
  case 32:
    return "r";
  case 64:
    return "l";
  default:
    throw CompilerBug("PTX has no register for this type");
  }
}

static std::string operandNames(size_t first, size_t end) {
  SmallVector<std::string> names;
  for (size_t index = first; index < end; ++index)
    names.push_back("$" + std::to_string(index));
  return join(names, ", ");
}

std::string Inline::output(Type *type, unsigned count) {
  require(inputValues.empty(), "outputs are declared before inputs");
  outputTypes.append(count, type);
  return operandNames(outputTypes.size() - count, outputTypes.size());
}

std::string Inline::updated(ArrayRef<Value *> values) {
  size_t first = outputTypes.size();
  for (Value *value : values) {
    initialValues.emplace_back(outputTypes.size(), value);
    output(value->getType());
  }
  return operandNames(first, outputTypes.size());
}

std::string Inline::inputs(ArrayRef<Value *> values) {
  size_t first = outputTypes.size() + inputValues.size();
  append_range(inputValues, values);
  return operandNames(first, first + values.size());
}

std::string Inline::address(Value *base, int64_t offset) {
  return "[" + input(base) + (offset ? "+" + std::to_string(offset) : "") + "]";
}

std::string Inline::guard(Value *condition) {
  return !condition || condition == ir.getTrue() ? "" : "@" + input(condition) + " ";
}

SmallVector<Value *, 8> Inline::emit(const std::string &text) {
  SmallVector<std::string> constraints;
  SmallVector<Value *> arguments(inputValues);
  // A collective statement may write an output while it still reads its inputs.
  for (Type *type : outputTypes)
    constraints.push_back((kind == Kind::Collective ? "=&" : "=") + constraintFor(type));
  for (Value *value : inputValues)
    constraints.push_back(constraintFor(value->getType()));
  for (auto [output, value] : initialValues) {
    constraints.push_back(std::to_string(output));
    arguments.push_back(value);
  }
  if (kind != Kind::Pure)
    constraints.emplace_back("~{memory}");

  Type *result = outputTypes.empty()       ? ir.getVoidTy()
                 : outputTypes.size() == 1 ? outputTypes.front()
                                           : StructType::get(ir.getContext(), outputTypes);
  SmallVector<Type *> parameters;
  for (Value *argument : arguments)
    parameters.push_back(argument->getType());
  CallInst *call = ir.CreateCall(InlineAsm::get(FunctionType::get(result, parameters, false), text,
                                                join(constraints, ","), kind != Kind::Pure),
                                 arguments);
  call->setDoesNotThrow();
  if (kind == Kind::Collective)
    call->setConvergent();
  if (kind == Kind::Pure) {
    call->setDoesNotAccessMemory();
    call->addFnAttr(Attribute::WillReturn);
  }

  if (outputTypes.size() == 1)
    return {call};
  SmallVector<Value *, 8> outputs;
  for (unsigned index = 0; index < outputTypes.size(); ++index)
    outputs.push_back(ir.CreateExtractValue(call, index));
  return outputs;
}

} // namespace despina::gpu::ptx
