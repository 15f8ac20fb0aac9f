// ExactRanges: bounds each integer of a kernel, knowing nothing of the launch.
//
// A range holds both the value that wraps at 32 bits and the one that would not, whichever ops
// before it wrap. So an integer whose range fits 32 bits has no high bits to lose.
#pragma once

#include "tile/ir/Tile.h"

#include <llvm/IR/ConstantRange.h>

namespace despina::tile {

/// The width of a value's integers; 0 if it holds none.
unsigned integerBits(mlir::Value value);

/// The one op that combines, if `op` is a reduction or a scan of one tile by a signed sum, minimum
/// or maximum.
mlir::Operation *plainCombinerOf(mlir::Operation *op);

class ExactRanges {
public:
  explicit ExactRanges(mlir::func::FuncOp kernel);

  /// Of 64 bits, taken as signed.
  llvm::ConstantRange of(mlir::Value value) const;
  bool fitsInt32(mlir::Value value) const;

private:
  void visit(mlir::Block &block);
  llvm::ConstantRange derive(mlir::Value value) const;

  llvm::DenseMap<mlir::Value, llvm::ConstantRange> ranges;
};

} // namespace despina::tile
