// LiftGridWaits: drop the author's `gdc_wait`s, so that AwaitPredecessor places one before them.
//
//   for k: w = load(...); gdc_wait(); x = load(...)   ==>   for k: w = load(...); x = load(...)
//
// No access may cross a wait, so one in a kernel would cost it TMA and its pipelines. To wait
// earlier is always legal. A kernel without such loops keeps a wait that follows an access, because
// its author means that access to overlap the kernel before.
#include "gpu/Passes.h"
#include "gpu/analysis/EarlyStart.h"
#include "tile/analysis/GridControl.h"

using namespace mlir;

namespace despina::gpu {

void liftGridWaits(func::FuncOp kernel, Context &context) {
  SmallVector<Operation *> waits;
  bool followsAccess = false, mayPipeline = false, hasOtherWait = false;
  kernel.getBody().walk([&](Operation *op) {
    const bool isWait = tile::awaitsPredecessor(op);
    if (isWait)
      waits.push_back(op);
    else if (auto ptx = dyn_cast<tile::InlineAsmOp>(op))
      hasOtherWait |= mentionsWait(ptx);
    followsAccess |= waits.empty() && isa<tile::LoadOp, tile::ReadOp, tile::StoreOp, tile::WriteOp,
                                          tile::AtomicOp, tile::CompareExchangeOp>(op);
    mayPipeline |=
        (isWait || isa<tile::DotOp, tile::ReadOp>(op)) && op->getParentOfType<scf::ForOp>();
  });
  // A wait within other PTX must stay, and AwaitPredecessor then adds none.
  if (waits.empty() || hasOtherWait || (followsAccess && !mayPipeline) ||
      !canAwaitFirst(kernel, context))
    return;
  for (Operation *wait : waits) {
    if (followsAccess)
      context.remark(wait, fastpath::EarlyStart, "wait-lifted",
                     "waits before the kernel's first access, so that loads can run ahead");
    wait->erase();
  }
}

} // namespace despina::gpu
