#include "tile/LlvmSetup.h"

#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Verifier.h>
#include <llvm/InitializePasses.h>
#include <llvm/PassRegistry.h>
#include <llvm/Support/ErrorHandling.h>

#include <mutex>
#include <set>

using namespace llvm;

namespace despina {

void throwOnLlvmFailures() {
  static std::once_flag once;
  std::call_once(once, [] {
    install_fatal_error_handler([](void *, const char *reason, bool) {
      throw LlvmFailure(std::string("LLVM failed: ") + reason);
    });
    install_bad_alloc_error_handler([](void *, const char *, bool) { throw std::bad_alloc(); });
  });
}

void setUpLlvm(void (*registerTarget)()) {
  static std::mutex mutex;
  static std::set<void (*)()> registered;
  const std::scoped_lock lock(mutex);
  if (registered.empty()) {
    PassRegistry &passes = *PassRegistry::getPassRegistry();
    initializeCore(passes);
    initializeAnalysis(passes);
    initializeTarget(passes);
    initializeTransformUtils(passes);
    initializeScalarOpts(passes);
    throwOnLlvmFailures();
  }
  if (registered.insert(registerTarget).second)
    registerTarget();
}

void LlvmErrors::collectFrom(LLVMContext &context) {
  auto collect = [](const DiagnosticInfo *diagnostic, void *errors) {
    if (diagnostic->getSeverity() != DS_Error)
      return;
    raw_string_ostream out(*static_cast<std::string *>(errors));
    DiagnosticPrinterRawOStream printer(out);
    diagnostic->print(printer);
    out << "\n";
  };
  context.setDiagnosticHandlerCallBack(collect, &text);
}

void LlvmErrors::verify(const Module &module) {
  raw_string_ostream out(text);
  verifyModule(module, &out);
  throwIfAny();
}

void LlvmErrors::throwIfAny() const {
  if (!text.empty())
    throw CompilerBug("LLVM rejected the kernel: " + text);
}

} // namespace despina
