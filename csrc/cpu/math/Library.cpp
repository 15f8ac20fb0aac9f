#include "cpu/math/Library.h"

#include "cpu/emit/Loops.h"
#include "cpu/math/LibraryBitcode.h"
#include "support/Error.h"

#include <llvm/ADT/StringSet.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>

using namespace llvm;

namespace despina::cpu {

constexpr StringLiteral Prefix = "__nv_";

/// Only the bodies that are linked are ever read.
static std::unique_ptr<Module> openLibrary(LLVMContext &context) {
  const std::span<const unsigned char> bytes = libraryBitcode();
  Expected<std::unique_ptr<Module>> library = getLazyBitcodeModule(
      {StringRef(reinterpret_cast<const char *>(bytes.data()), bytes.size()), "library"}, context);
  if (!library)
    throw CompilerBug("cannot read the host library: " + toString(library.takeError()));
  return std::move(*library);
}

static Function *declare(Module &module, const std::string &symbol) {
  if (Function *known = module.getFunction(symbol))
    return known;
  const std::unique_ptr<Module> library = openLibrary(module.getContext());
  const Function *original = library->getFunction(symbol);
  if (!original)
    return nullptr;
  return Function::Create(original->getFunctionType(), GlobalValue::ExternalLinkage, symbol,
                          module);
}

unsigned laneCount(Type *type) {
  auto *vector = dyn_cast<FixedVectorType>(type);
  return vector ? vector->getNumElements() : 1;
}

Value *callLibrary(IRBuilder<> &builder, const std::string &name, Type *result,
                   ArrayRef<Value *> operands) {
  Function *callee = declare(*builder.GetInsertBlock()->getModule(), Prefix.str() + name);
  auto scalars = map_to_vector(operands, [](Value *x) { return x->getType()->getScalarType(); });
  if (!callee ||
      callee->getFunctionType() != FunctionType::get(result->getScalarType(), scalars, false))
    return nullptr;
  if (!result->isVectorTy())
    return builder.CreateCall(callee, operands);

  auto define = [&](ArrayRef<Value *> vectors) {
    Value *results = PoisonValue::get(result);
    auto applyToLane = [&](Value *lane, int64_t) {
      auto extract = [&](Value *vector) { return builder.CreateExtractElement(vector, lane); };
      Value *value = builder.CreateCall(callee, map_to_vector(vectors, extract));
      results = builder.CreateInsertElement(results, value, lane);
    };
    forEachBlock(builder, laneCount(result), 1, applyToLane, results);
    return results;
  };
  return callHelper(builder, "lanes." + name + "." + std::to_string(laneCount(result)), result,
                    operands, define);
}

void linkLibrary(Module &module) {
  if (none_of(module,
              [](Function &f) { return f.isDeclaration() && f.getName().starts_with(Prefix); }))
    return;
  std::unique_ptr<Module> library = openLibrary(module.getContext());
  library->setTargetTriple(module.getTargetTriple());
  auto hide = [](Module &linked, const StringSet<> &names) {
    for (const auto &name : names)
      if (auto *symbol = dyn_cast_or_null<GlobalObject>(linked.getNamedValue(name.getKey()));
          symbol && !symbol->isDeclaration()) {
        symbol->setLinkage(GlobalValue::InternalLinkage);
        symbol->setComdat(nullptr);
      }
  };
  require(!Linker::linkModules(module, std::move(library), Linker::LinkOnlyNeeded, hide),
          "the host library links");
}

} // namespace despina::cpu
