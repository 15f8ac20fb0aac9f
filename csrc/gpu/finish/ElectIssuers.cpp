// ElectIssuers: have one thread of a producer issue each TMA load.
//
//   partition:                   partition:
//     async_copy(a)       ==>      async_copy(a)
//     expect; tma_load(b)          one_thread: expect; tma_load(b)
//
// If the partition has no work for its other threads, they skip all of it, and so poll no mbarrier.
//
// Requires: barriers inserted.
#include "gpu/Passes.h"
#include "gpu/ir/Partition.h"

using namespace mlir;

namespace despina::gpu {

/// Moves the ops from `first` to `last`, whose results nothing after them uses, into one thread.
static void elect(Operation *first, Operation *last, Location loc) {
  OpBuilder builder(first);
  Block &body = OneThreadOp::create(builder, loc, true).getRegion().emplaceBlock();
  body.getOperations().splice(body.end(), first->getBlock()->getOperations(), first->getIterator(),
                              std::next(last->getIterator()));
}

static void electIn(Region &partition) {
  SmallVector<TmaLoadOp> loads;
  bool needsAll = false;
  partition.walk([&](Operation *op) {
    needsAll |= !suitsOneThread(op);
    if (auto load = dyn_cast<TmaLoadOp>(op); load && !load->getParentOfType<OneThreadOp>())
      loads.push_back(load);
  });
  if (!needsAll && !loads.empty())
    return elect(&partition.front().front(), &partition.front().back(), partition.getLoc());
  for (TmaLoadOp load : loads) {
    Operation *previous = load->getPrevNode();
    elect(isa_and_nonnull<MbarrierExpectOp>(previous) ? previous : load, load, load.getLoc());
  }
}

void electIssuers(func::FuncOp kernel, Context &) {
  if (PartitionsOp partitions = partitionsOf(kernel))
    llvm::for_each(partitions->getRegions(), electIn);
}

} // namespace despina::gpu
