// Which broadcasts, reshapes and permutes a layout can pass through.
#pragma once

#include "gpu/ir/Gpu.h"
#include "gpu/layout/Padding.h"

namespace despina::gpu {

/// Whether `op` is a reshape that moves padding, and so goes through shared memory.
inline bool renumbers(mlir::Operation *op) {
  return mlir::isa_and_nonnull<tile::ReshapeOp>(op) &&
         !keepsNumbering(tile::shapeOf(op->getOperand(0).getType()),
                         tile::shapeOf(op->getResult(0).getType()));
}

/// Whether `op` has a `sourceMap`, and only renames registers.
inline bool isRearrangement(mlir::Operation *op) {
  return mlir::isa_and_nonnull<tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp>(op) &&
         !renumbers(op);
}

} // namespace despina::gpu
