#include "gpu/ir/Partition.h"

#include "gpu/ir/Attributes.h"

using namespace mlir;

namespace despina::gpu {

PartitionsOp partitionsOf(func::FuncOp kernel) {
  auto all = kernel.getOps<PartitionsOp>();
  return all.empty() ? nullptr : *all.begin();
}

Partition partitionAt(Region *region, unsigned ownWarps) {
  for (; region; region = region->getParentRegion()) {
    if (auto partitions = dyn_cast<PartitionsOp>(region->getParentOp())) {
      unsigned number = region->getRegionNumber();
      ArrayRef<int32_t> warps = partitions.getWarps();
      return {region, llvm::sum_of(warps.take_front(number), ownWarps), unsigned(warps[number]),
              NamedBarriers - 1 - number};
    }
    if (auto fork = dyn_cast<ForkOp>(region->getParentOp())) {
      unsigned number = region->getRegionNumber();
      return {region, fork.getStarts() ? unsigned((*fork.getStarts())[number]) : ownWarps,
              unsigned(fork.getWarps()[number]), NamedBarriers - 1 - number};
    }
  }
  return {.warps = ownWarps};
}

unsigned threadsOf(func::FuncOp kernel, unsigned ownWarps) {
  PartitionsOp partitions = partitionsOf(kernel);
  return WarpSize * (partitions ? llvm::sum_of(partitions.getWarps(), ownWarps)
                                : ownWarps + attribute::WorkerWarps.of(kernel));
}

bool suitsOneThread(Operation *op) {
  if (llvm::any_of(op->getOperands(), isTile) || llvm::any_of(op->getResults(), isTile))
    return false;
  if (auto load = dyn_cast<tile::LoadOp>(op))
    return !load.getIsVolatile();
  return isa<scf::SCFDialect>(op->getDialect()) || isMemoryEffectFree(op) || needsOneThread(op) ||
         isa<MbarrierWaitOp, PrefetchTensorMapOp, ProxyFenceOp, KeepAliveOp>(op);
}

bool needsOneThread(Operation *op) {
  return isa<MbarrierInitOp, MbarrierInvalidateOp, MbarrierExpectOp, MbarrierSignalOp, TmaLoadOp,
             TmaStoreOp, TmaStoreWaitOp, TensorMmaOp, TensorCommitOp>(op);
}

} // namespace despina::gpu
