// ElectRuns: have one thread issue each run of the ops that need that.
//
//   expect(full); i = stage; tma_load(a[i])  ==>  i = stage; one_thread: expect(full);
//   tma_load(a[i])
//
// A partition always elects the same thread, so a wait for TMA's stores is made by their issuer.
//
// Requires: barriers inserted.
#include "gpu/Passes.h"
#include "gpu/ir/Partition.h"

using namespace mlir;

namespace despina::gpu {

void electRuns(func::FuncOp kernel, Context &context) {
  SmallVector<Operation *> issued;
  kernel.walk([&](Operation *op) {
    if ((needsOneThread(op) || isa<PrefetchTensorMapOp>(op)) && !op->getParentOfType<OneThreadOp>())
      issued.push_back(op);
  });
  for (Operation *op : issued) {
    Operation *previous = op->getPrevNode();
    while (previous && isMemoryEffectFree(previous) && suitsOneThread(previous))
      previous = previous->getPrevNode();
    auto one = dyn_cast_if_present<OneThreadOp>(previous);
    if (one) {
      one->moveBefore(op);
    } else {
      OpBuilder builder(op);
      one = OneThreadOp::create(builder, op->getLoc(), context.target.hasSm90Instructions());
      one.getRegion().emplaceBlock();
    }
    op->moveBefore(one.getBody(), one.getBody()->end());
  }
}

} // namespace despina::gpu
