#include "cpu/emit/EmitObject.h"

#include "cpu/math/Library.h"
#include "tile/LlvmSetup.h"
#include "tile/SignedZeros.h"

#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/BuryPointer.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/IPO/AlwaysInliner.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils/Cloning.h>

using namespace llvm;

namespace despina::cpu {

namespace {

/// The time that LLVM's optimising code generator takes grows with the square of a function's
/// blocks, and of a block's instructions. It is a second or two at these sizes, which only
/// unrolling reaches.
bool isTooLongToOptimize(const Function &function) {
  return function.size() > 2000 ||
         any_of(function, [](const BasicBlock &block) { return block.size() > 5000; });
}

void registerHost() {
  InitializeNativeTarget();
  InitializeNativeTargetAsmPrinter();
}

std::unique_ptr<TargetMachine> makeMachine(const Target &target) {
  setUpLlvm(registerHost);
  const Triple triple(target.triple);
  std::string error;
  const llvm::Target *backEnd = TargetRegistry::lookupTarget(triple, error);
  require(backEnd != nullptr, "LLVM has a back end for the host");
  // LLVM takes x86's levels for processors, but not Arm's.
  const std::string processor = target.isArm() ? "generic" : target.processor;
  return std::unique_ptr<TargetMachine>(
      backEnd->createTargetMachine(triple, processor, target.features, TargetOptions(), Reloc::PIC_,
                                   CodeModel::Small, CodeGenOptLevel::Default));
}

/// Everything that LLVM holds for one kernel.
class Compilation {
public:
  explicit Compilation(const Target &target)
      : target(target), machine(makeMachine(target)), module("kernel", context) {
    module.setTargetTriple(machine->getTargetTriple());
    module.setDataLayout(machine->createDataLayout());
    errors.collectFrom(context);
  }

  void translate(function_ref<void(Module &)> fill) {
    fill(module);
    errors.verify(module);
    linkLibrary(module);
    for (Function &function : module)
      if (!function.isDeclaration())
        setAttributes(function);
  }

  /// The lowering has already made the loops and vectors that it wants.
  void optimize() {
    optimizer.add(createTargetTransformInfoWrapperPass(machine->getTargetIRAnalysis()));
    optimizer.add(new TargetLibraryInfoWrapperPass(machine->getTargetTriple()));
    optimizer.add(createAlwaysInlinerLegacyPass(/*InsertLifetime=*/false));
    optimizer.add(createSROAPass());
    optimizer.add(createEarlyCSEPass());
    optimizer.add(createCFGSimplificationPass());
    optimizer.add(createInstructionCombiningPass());
    optimizer.add(createLICMPass());
    optimizer.add(createEarlyCSEPass());
    optimizer.add(createCFGSimplificationPass());
    optimizer.run(module);
    if (any_of(module, isTooLongToOptimize)) {
      machine->setOptLevel(CodeGenOptLevel::None);
      machine->setO0WantsFastISel(
          false); // It would leave most vector instructions to the usual one.
    }
  }

  std::string listing() const {
    std::string text;
    raw_string_ostream(text) << module;
    return text;
  }

  /// Generating code rewrites the module, so this works on a copy.
  std::string assembly() {
    copy = CloneModule(module);
    return generate(*copy, assemblyWriter, CodeGenFileType::AssemblyFile);
  }

  std::string object() { return generate(module, objectWriter, CodeGenFileType::ObjectFile); }

private:
  struct Writer {
    SmallString<0> bytes;
    raw_svector_ostream stream{bytes};
    legacy::PassManager passes;
  };

  void setAttributes(Function &function) const {
    for (const char *name : {"target-cpu", "target-features", "tune-cpu", "min-legal-vector-width"})
      function.removeFnAttr(name);
    function.addFnAttr("prefer-vector-width", std::to_string(8 * target.vectorBytes));
    function.setDoesNotThrow();
    function.setUWTableKind(UWTableKind::None);
  }

  std::string generate(Module &source, Writer &writer, CodeGenFileType kind) {
    // x86's minimum is such a select, sign and all.
    if (!machine->getTargetTriple().isX86())
      tile::keepSelectsOfZeros(source);
    writer.passes.add(new TargetLibraryInfoWrapperPass(machine->getTargetTriple()));
    require(!machine->addPassesToEmitFile(writer.passes, writer.stream, nullptr, kind),
            "LLVM can write host code");
    writer.passes.run(source);
    errors.throwIfAny();
    return writer.bytes.str().str();
  }

  const Target &target;
  LlvmErrors errors;
  LLVMContext context;
  std::unique_ptr<TargetMachine> machine;
  Module module;
  std::unique_ptr<Module> copy;
  legacy::PassManager optimizer;
  Writer assemblyWriter;
  Writer objectWriter;
};

} // namespace

std::string emitObject(const Target &target, function_ref<void(Module &)> fill,
                       std::string *llvmListing, std::string *assemblyListing) {
  auto compilation = std::make_unique<Compilation>(target);
  try {
    compilation->translate(fill);
    compilation->optimize();
    if (llvmListing)
      *llvmListing = compilation->listing();
    if (assemblyListing)
      *assemblyListing = compilation->assembly();
    return compilation->object();
  } catch (const LlvmFailure &) {
    BuryPointer(std::move(compilation));
    throw;
  }
}

} // namespace despina::cpu
