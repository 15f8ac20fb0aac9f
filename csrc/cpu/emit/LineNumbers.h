// LineNumbers: gives the instructions of a profiled kernel the lines that they came from.
//
// They go into the object's DWARF line table, each as its number in the tile::LineTable plus one.
// The instructions themselves stay as they are.
#pragma once

#include "tile/instrument/LineTable.h"

#include <llvm/IR/IRBuilder.h>

namespace despina::cpu {

class LineNumbers {
public:
  /// It does nothing unless `kernel` is being profiled.
  LineNumbers(llvm::IRBuilder<> &builder, mlir::func::FuncOp kernel);

  /// What is built from now on comes from `op`.
  void enter(mlir::Operation *op) const;

private:
  llvm::IRBuilder<> &builder;
  std::optional<tile::LineTable> table;
  llvm::DISubprogram *scope = nullptr;
};

} // namespace despina::cpu
