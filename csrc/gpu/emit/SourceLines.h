// SourceLines: the debug locations that become PTX's `.file` and `.loc` directives.
#pragma once

#include "gpu/ir/Gpu.h"

#include <llvm/IR/DIBuilder.h>

namespace despina::gpu {

/// The innermost position that is not in Despina's own library of kernel functions.
SourcePosition userPosition(mlir::Location location);

class SourceLines {
public:
  SourceLines(llvm::Function &kernel, mlir::Location definition);

  llvm::DILocation *locate(mlir::Location location);
  void finish() { builder.finalize(); }

private:
  llvm::DIBuilder builder;
  llvm::DISubprogram *subprogram;
  llvm::StringMap<llvm::DILocalScope *> scopesByFile;
  llvm::DenseMap<mlir::Location, llvm::DILocation *> located;
};

} // namespace despina::gpu
