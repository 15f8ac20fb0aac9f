// What may differ from block to block because of some ops, such as those that give a block's rank.
#pragma once

#include "gpu/ir/Gpu.h"

namespace despina::gpu {

class Dependence {
public:
  Dependence(mlir::func::FuncOp kernel, llvm::function_ref<bool(mlir::Operation *)> isSource);

  /// The outermost branch or loop around `op` that the blocks may not all run alike, or null.
  mlir::Operation *divergenceAround(mlir::Operation *op) const;
  /// Whether the blocks may run `op` with different operands, or not all run it.
  bool differs(mlir::Operation *op) const;
  bool anyDepends(mlir::ValueRange values) const;

private:
  llvm::DenseSet<mlir::Value> dependent;
};

} // namespace despina::gpu
