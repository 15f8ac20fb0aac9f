// SourceLines: the debug locations that become PTX's `.file` and `.loc` directives.
#pragma once

#include "gpu/ir/Gpu.h"
#include "tile/instrument/LineTable.h"

#include <llvm/IR/DIBuilder.h>

namespace despina::gpu {

using tile::userPosition;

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
