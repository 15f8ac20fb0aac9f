// LlvmSetup: the process-wide state of LLVM and its errors, which the back ends share.
//
// This copy of LLVM is private to Despina, and so are its global settings.
#pragma once

#include "support/Error.h"

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm

namespace despina {

/// LLVM gave up. Its objects are then in no state to be destroyed.
struct LlvmFailure : CompilerBug {
  using CompilerBug::CompilerBug;
};

/// Makes the fatal errors of LLVM and MLIR throw LlvmFailure, and a failed allocation
/// std::bad_alloc.
void throwOnLlvmFailures();

/// Registers the common passes, calls `throwOnLlvmFailures`, and calls `registerTarget`
/// if it has not been called yet. Any thread may call it.
void setUpLlvm(void (*registerTarget)());

/// The errors that LLVM reports without giving up, to be thrown once it has returned.
class LlvmErrors {
public:
  /// This object must outlive `context`.
  void collectFrom(llvm::LLVMContext &context);
  /// Throws CompilerBug if `module` is invalid.
  void verify(const llvm::Module &module);
  void throwIfAny() const;

private:
  std::string text;
};

} // namespace despina
