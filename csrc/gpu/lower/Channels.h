// Channels: the rings and mbarriers through which a producer warp hands tiles to its consumers.
//
//   producer: wait(empty[s]); tma_load(ring[s], full[s])
//   consumer: wait(full[s]);  use(ring[s]);  arrive(empty[s])
//
// Both sides step through a channel's stages in the same order, flipping a parity at each lap.
#pragma once

#include "gpu/Context.h"

namespace despina::gpu {

struct ProducedRead {
  mlir::Operation *op;
  SharedType type;
  unsigned stages;
};

/// Replaces each read with both sides' ops, in place, and allocates the channels at the kernel's
/// start. Returns the producer's ops.
llvm::SmallVector<mlir::Operation *> buildChannels(mlir::func::FuncOp kernel,
                                                   llvm::MutableArrayRef<ProducedRead> reads,
                                                   unsigned numWarps);

} // namespace despina::gpu
