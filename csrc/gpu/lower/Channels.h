// The two ways in which ExpandChannels builds a channel, one for each issuer.
#pragma once

#include "gpu/Context.h"
#include "gpu/ir/Attributes.h"

namespace despina::gpu {

/// A load with a `gpu.channel`.
struct StagedLoad {
  mlir::Operation *op;
  /// Its ring, with as many stages as the channel is deep.
  BufferType ring;
};

BufferType mbarriersType(mlir::MLIRContext *context, unsigned stages);

/// Builds the two ops that fill `tile` as `read` would at `coordinates`, and arrive on
/// `full[stage]`.
std::array<mlir::Operation *, 2> startTma(mlir::OpBuilder &builder, MappedReadOp read,
                                          mlir::ValueRange coordinates, mlir::Value tile,
                                          mlir::Value full, mlir::Value stage);

/// Gives `loads` to a new partition of four warps.
void buildProducerChannels(mlir::func::FuncOp kernel, llvm::ArrayRef<StagedLoad> loads,
                           unsigned ownWarps);

/// Has the warps that run `loop` copy `loads`, which are all in its body and equally deep.
void buildConsumerChannels(mlir::scf::ForOp loop, llvm::ArrayRef<StagedLoad> loads,
                           Context &context);

} // namespace despina::gpu
