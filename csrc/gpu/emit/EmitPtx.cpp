#include "gpu/emit/EmitPtx.h"

#include "gpu/analysis/EarlyStart.h"
#include "gpu/analysis/Registers.h"
#include "gpu/emit/Emitter.h"
#include "gpu/emit/Pressure.h"
#include "gpu/emit/Workers.h"
#include "gpu/emit/ptx/Version.h"
#include "gpu/ir/SharedUse.h"
#include "gpu/rewrite/Rewriting.h"
#include "gpu/target/PtxHeader.h"
#include "tile/LlvmSetup.h"
#include "tile/SignedZeros.h"

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/BuryPointer.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>

using namespace llvm;

namespace despina::gpu {

namespace {

/// A valid PTX entry name for a Python function: its own name, wherever PTX allows that.
std::string entryNameFor(StringRef pythonName) {
  std::string name;
  for (char letter : pythonName)
    name += isAlnum(letter) || letter == '_' ? std::string(1, letter) : "_" + toHex({&letter, 1});
  // PTX's keywords, and the symbols that may share a module with the kernel. ptxas defines A7.
  bool reserved =
      is_contained({"", "_", "A7", "WARP_SZ", "function_name", "inlined_at", "vprintf"}, name);
  for (StringRef prefix : {"__assertfail", "__cuda", "__despina", "__internal", "__nv"})
    reserved |= StringRef(name).starts_with(prefix);
  return reserved || isDigit(name.front()) ? "kernel_" + name : name;
}

LaunchRecipe recipeFor(mlir::func::FuncOp kernel) {
  GuardsAttr guards = attribute::Guards.of(kernel);
  return {.entry = entryNameFor(kernel.getName()),
          .threads = threadsOf(kernel, attribute::Kernel.of(kernel).getWarps()),
          .sharedBytes = sharedBytesOf(kernel),
          .clusterBlocks = clusterBlocksOf(kernel),
          .guards = guards ? guards.getValue() : LaunchGuards(),
          .tensorMaps = tensorMapsOf(kernel),
          .residentPrograms = attribute::ResidentPrograms.of(kernel),
          .earlyStart = earlyStartOf(kernel),
          .briefPrograms = briefProgramsOf(kernel)};
}

void registerNvptx() {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  cl::getRegisteredOptions()["nvptx-short-ptr"]->addOccurrence(0, "nvptx-short-ptr", "true");
}

std::unique_ptr<TargetMachine> makeMachine(const Target &target) {
  setUpLlvm(registerNvptx);
  Triple triple("nvptx64-nvidia-cuda");
  std::string error;
  const llvm::Target *nvptx = TargetRegistry::lookupTarget(triple, error);
  require(nvptx != nullptr, "LLVM has an NVPTX back end");
  // LLVM is offered only the instructions that the emitter relies on. The header is written later.
  std::string processor = target.hasSm90Instructions() ? "sm_90"
                          : target.hasFloat8()         ? "sm_89"
                                                       : "sm_80";
  return std::unique_ptr<TargetMachine>(
      nvptx->createTargetMachine(triple, processor, target.hasFloat8() ? "+ptx81" : "+ptx80",
                                 TargetOptions(), {}, {}, CodeGenOptLevel::Less));
}

/// NVPTX's code generator, less the passes whose work the emitter or ptxas does. Of these only
/// loop strength reduction changed the assembled kernels, and mostly for the worse.
class LeanGenerator : public legacy::PassManager {
public:
  void add(Pass *pass) override {
    static const auto needless = to_vector(split(
        "branch-folder canon-freeze consthoist early-cse early-tailduplication expand-memcmp "
        "expand-reductions livedebugvalues load-store-vectorizer loop-reduce machine-scheduler "
        "mergeicmps nary-reassociate objc-arc-contract partially-inline-libcalls "
        "replace-with-veclib scalarize-masked-mem-intrin separate-const-offset-from-gep slsr "
        "speculative-execution sroa stack-slot-coloring",
        " "));
    const PassInfo *info = Pass::lookupPassInfo(pass->getPassID());
    if (info && is_contained(needless, info->getPassArgument()))
      dropped.emplace_back(pass); // Whoever added it may still look at it.
    else
      PassManager::add(pass);
  }

private:
  std::vector<std::unique_ptr<Pass>> dropped;
};

/// The bytes of parameters that a kernel could have before PTX 8.1.
constexpr uint64_t FewParameterBytes = 4096;

unsigned versionFor(const Module &module, const Function &kernel, const Target &target) {
  const DataLayout &layout = module.getDataLayout();
  uint64_t bytes = 0;
  for (const Argument &parameter : kernel.args()) {
    Type *type = parameter.hasByValAttr() ? parameter.getParamByValType() : parameter.getType();
    bytes = alignTo(bytes, parameter.getParamAlign().value_or(layout.getABITypeAlign(type))) +
            layout.getTypeAllocSize(type);
  }
  return std::max({ptx::versionNeededBy(module), target.chip().ptxVersion,
                   bytes > FewParameterBytes ? 81U : 0U});
}

/// ptxas takes only ASCII, even in a comment of the user's, and ends a path at an escaped quote.
std::string assemblable(StringRef ptx) {
  std::string text;
  text.reserve(ptx.size());
  bool isEscaped = false;
  for (char letter : ptx) {
    if (isEscaped && letter == '"')
      text += "042";
    else
      text += isASCII(letter) ? letter : '?';
    isEscaped = !isEscaped && letter == '\\';
  }
  return text;
}

/// Everything that LLVM holds for one kernel.
class Compilation {
public:
  explicit Compilation(const Target &target)
      : machine(makeMachine(target)), module("kernel", context) {
    module.setTargetTriple(machine->getTargetTriple());
    module.setDataLayout(machine->createDataLayout());
    errors.collectFrom(context);
  }

  void translate(mlir::func::FuncOp kernel, const LaunchRecipe &recipe) {
    Emitter emitter(module, kernel, recipe);
    const Target &target = emitter.options.target;
    emitKernelBody(emitter, kernel);
    roles = describeRoles(kernel);
    emitter.finish();
    errors.verify(module);
    header = {versionFor(module, *module.getFunction(recipe.entry), target), target.name()};
  }

  /// The emitter has folded what it could, and ptxas optimises again, so little is left to do.
  void optimize() {
    optimizer.add(createTargetTransformInfoWrapperPass(machine->getTargetIRAnalysis()));
    optimizer.add(createDeadCodeEliminationPass());
    optimizer.add(createEarlyCSEPass());
    optimizer.add(createCFGSimplificationPass());
    optimizer.add(createLICMPass());
    optimizer.run(module);
  }

  bool reorderFor(const LaunchRecipe &recipe) {
    return relievePressure(*module.getFunction(recipe.entry),
                           availableRegisters(recipe.threads / WarpSize));
  }

  std::string listing() const {
    std::string text;
    raw_string_ostream(text) << module;
    return text;
  }

  std::string selectInstructions() {
    tile::keepSelectsOfZeros(module);
    require(
        !machine->addPassesToEmitFile(generator, ptxStream, nullptr, CodeGenFileType::AssemblyFile),
        "LLVM can write PTX");
    generator.run(module);
    errors.throwIfAny();
    std::string text = assemblable(roles + ptx.c_str());
    header.writeTo(text);
    return text;
  }

private:
  LlvmErrors errors;
  PtxHeader header;
  std::string roles;
  SmallString<0> ptx;
  raw_svector_ostream ptxStream{ptx};
  LLVMContext context;
  std::unique_ptr<TargetMachine> machine;
  Module module;
  legacy::PassManager optimizer;
  LeanGenerator generator;
};

} // namespace

Kernel emitKernel(mlir::func::FuncOp kernel, Context &context) {
  const Target target{attribute::Kernel.of(kernel).getArch()};
  Kernel emitted{.target = target.name(), .recipe = recipeFor(kernel)};
  auto compilation = std::make_unique<Compilation>(target);
  try {
    compilation->translate(kernel, emitted.recipe);
    compilation->optimize();
    // Arithmetic is placed around asynchronous products on purpose.
    if (context.allows(fastpath::Pressure) && !holds<WgmmaOp, TensorMmaOp>(kernel.getBody()) &&
        compilation->reorderFor(emitted.recipe))
      context.remark(kernel, fastpath::Pressure, "reordered",
                     "its tiles hardly fit in registers, so it finishes a few elements at a time");
    if (context.options.keepListings)
      emitted.listings["llvm"] = compilation->listing();
    emitted.ptx = compilation->selectInstructions();
    return emitted;
  } catch (const LlvmFailure &) {
    BuryPointer(std::move(compilation));
    throw;
  }
}

} // namespace despina::gpu
