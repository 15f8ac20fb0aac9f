// The two ways in which ExpandChannels builds a channel, one for each issuer.
#pragma once

#include "gpu/ir/Attributes.h"

namespace despina::gpu {

/// A load with a `gpu.channel`.
struct StagedLoad {
  mlir::Operation *op;
  /// Its ring, with as many stages as the channel is deep.
  BufferType ring;
};

/// Gives `loads` to a new partition of four warps.
void buildProducerChannels(mlir::func::FuncOp kernel, llvm::ArrayRef<StagedLoad> loads,
                           unsigned ownWarps);

/// Has the warps that run `loop` copy `loads`, which are all in its body and equally deep.
void buildConsumerChannels(mlir::scf::ForOp loop, llvm::ArrayRef<StagedLoad> loads);

} // namespace despina::gpu
