#include "gpu/emit/Libdevice.h"

#include "gpu/emit/LibdeviceBitcode.h"
#include "tile/ir/Tile.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils/Cloning.h>

using namespace llvm;

namespace despina::gpu {

Libdevice::Libdevice(Module &module) : module(module) {}

Libdevice::~Libdevice() = default;

static std::unique_ptr<Module> openLibrary(const Module &user) {
  std::span<const unsigned char> bytes = libdeviceBitcode();
  MemoryBufferRef buffer(toStringRef(ArrayRef(bytes.data(), bytes.size())), "libdevice");
  Expected<std::unique_ptr<Module>> library = getLazyBitcodeModule(buffer, user.getContext());
  if (!library)
    throw CompilerBug("libdevice is unreadable: " + toString(library.takeError()));
  (*library)->setTargetTriple(user.getTargetTriple());
  (*library)->setDataLayout(user.getDataLayout());
  return std::move(*library);
}

static std::string describe(Type *type) {
  std::string text;
  raw_string_ostream(text) << *type;
  return text;
}

Value *Libdevice::call(IRBuilder<> &ir, StringRef symbol, Type *result, ArrayRef<Value *> arguments,
                       mlir::Location location) {
  if (!library)
    library = openLibrary(module);
  Function *definition = library->getFunction(symbol);
  if (!definition || definition->isDeclaration() || definition->hasLocalLinkage())
    throw KernelError("libdevice has no function '" + symbol.str() + "'",
                      tile::sourceStack(location));
  auto *type = FunctionType::get(
      result, map_to_vector(arguments, [](Value *argument) { return argument->getType(); }), false);
  if (type != definition->getFunctionType())
    throw KernelError("libdevice's '" + symbol.str() + "' is " +
                          describe(definition->getFunctionType()) + ", but is called as " +
                          describe(type),
                      tile::sourceStack(location));

  auto *callee = cast<Function>(module.getOrInsertFunction(symbol, type).getCallee());
  CallInst *call = ir.CreateCall(callee, arguments);
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  call->addFnAttr(Attribute::WillReturn);
  return call;
}

/// `tl.div_rn`, `tl.sqrt_rn` and `%` are correctly rounded, so they never flush.
static bool keepsDenormals(const Function &function) {
  return is_contained({"__nv_fdiv_rn", "__nv_fsqrt_rn", "__nv_fmodf"}, function.getName());
}

/// Answers the library's questions as Triton does, which leaves `sqrt` approximate.
static void answerQueries(Module &module, bool flushDenormals) {
  constexpr unsigned OldestArch = 800;
  Function *reflect = module.getFunction("__nvvm_reflect");
  if (!reflect)
    return;
  for (User *user : make_early_inc_range(reflect->users())) {
    auto *call = cast<CallInst>(user);
    StringRef query;
    getConstantStringInfo(call->getArgOperand(0), query);
    bool flushes = flushDenormals && !keepsDenormals(*call->getFunction());
    unsigned answer = query == "__CUDA_ARCH" ? OldestArch : query == "__CUDA_FTZ" && flushes;
    call->replaceAllUsesWith(ConstantInt::get(call->getType(), answer));
    call->eraseFromParent();
  }
  reflect->eraseFromParent();
}

/// Returns whether there was any call to inline.
static bool inlineCalls(Function &caller) {
  SmallVector<CallInst *> calls;
  for (Instruction &instruction : instructions(caller))
    if (auto *call = dyn_cast<CallInst>(&instruction))
      if (Function *callee = call->getCalledFunction(); callee && !callee->isDeclaration())
        calls.push_back(call);
  // Inlining moves the rest of the block, which is short when the last call goes first.
  for (CallInst *call : reverse(calls)) {
    InlineFunctionInfo info;
    require(InlineFunction(*call, info).isSuccess(), "library functions can be inlined");
  }
  return !calls.empty();
}

void Libdevice::inlineInto(Function &kernel, bool flushDenormals) {
  if (!library)
    return;
  require(!Linker::linkModules(module, std::move(library), Linker::LinkOnlyNeeded),
          "libdevice links");
  answerQueries(module, flushDenormals);

  // Each function is simplified once, before it is copied for every register.
  legacy::FunctionPassManager simplify(&module);
  simplify.add(createSROAPass());
  simplify.add(createEarlyCSEPass());
  simplify.add(createCFGSimplificationPass());
  simplify.add(createDeadCodeEliminationPass());
  simplify.doInitialization();
  SmallVector<Function *> functions;
  for (Function &function : module) {
    if (&function == &kernel || function.isDeclaration())
      continue;
    while (inlineCalls(function))
      ;
    simplify.run(function);
    functions.push_back(&function);
  }
  simplify.doFinalization();

  inlineCalls(kernel);
  for (Function *function : functions)
    function->eraseFromParent();
  for (GlobalVariable &global : make_early_inc_range(module.globals())) {
    global.removeDeadConstantUsers();
    if (global.use_empty())
      global.eraseFromParent();
  }
}

} // namespace despina::gpu
