// Libdevice: calls to NVIDIA's math library, which is read only as far as a kernel needs it.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <mlir/IR/Location.h>

namespace despina::gpu {

class Libdevice {
public:
  explicit Libdevice(llvm::Module &module);
  ~Libdevice();

  /// Throws KernelError, at `location`, unless the library has such a function.
  llvm::Value *call(llvm::IRBuilder<> &ir, llvm::StringRef symbol, llvm::Type *result,
                    llvm::ArrayRef<llvm::Value *> arguments, mlir::Location location);

  /// Replaces every call by the function's body: ptxas serialises `wgmma` in a kernel with calls.
  void inlineInto(llvm::Function &kernel, bool flushDenormals);

private:
  llvm::Module &module;
  std::unique_ptr<llvm::Module> library;
};

} // namespace despina::gpu
