// Partition: the warps that run an op.
#pragma once

#include "gpu/ir/Gpu.h"

namespace despina::gpu {

inline constexpr unsigned NamedBarriers = 16;

struct Partition {
  /// Null for the kernel's own warps.
  mlir::Region *region = nullptr;
  unsigned firstWarp = 0, warps = 0;
  /// The named barrier at which these warps alone meet, unless they are the whole block.
  unsigned barrier = 1;
};

/// Null if there is none.
PartitionsOp partitionsOf(mlir::func::FuncOp kernel);

/// The partition that runs what is in `region`, when the kernel has `ownWarps` of its own.
Partition partitionAt(mlir::Region *region, unsigned ownWarps);

inline unsigned warpsAt(mlir::Operation *op, unsigned ownWarps) {
  return partitionAt(op->getParentRegion(), ownWarps).warps;
}

/// The threads of all partitions.
unsigned threadsOf(mlir::func::FuncOp kernel, unsigned ownWarps);

/// Whether one thread could run `op`: it has no tile in registers, waits for no other thread to
/// reach it, and writes global memory only by TMA. What is nested in it is not looked at.
bool suitsOneThread(mlir::Operation *op);

/// Whether `op` belongs in a `gpu.one_thread`.
bool needsOneThread(mlir::Operation *op);

} // namespace despina::gpu
