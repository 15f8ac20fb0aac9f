// InsertFences: order a channel's ordinary accesses before those of `wgmma` and TMA.
//
// Those two reach shared memory through the async proxy, which an mbarrier alone does not order
// after threads (PTX ISA, "Async proxy"). A fence also waits for the thread's global loads and
// stores, so there is one only where the two kinds meet:
//
//   copied by cp.async, read by wgmma     in the consumer, after its wait
//   read by threads, refilled by TMA      in the thread that issues it
//
// Requires: dots lowered; waits not yet scheduled.
#include "gpu/Passes.h"
#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

template <typename... Ops>
static bool isAccessedBy(Value tile) {
  return llvm::any_of(accessorsOf(allocationOf(tile)), llvm::IsaPred<Ops...>);
}

static void fenceAfter(Operation *op) {
  OpBuilder builder(op->getContext());
  builder.setInsertionPointAfter(op);
  ProxyFenceOp::create(builder, op->getLoc());
}

/// Whether the TMA loads that follow a producer's wait overwrite what threads have read.
static bool refillsWhatThreadsRead(MbarrierWaitOp wait) {
  for (Operation *op = wait->getNextNode(); op && !isa<MbarrierWaitOp>(op); op = op->getNextNode())
    if (auto load = dyn_cast<TmaLoadOp>(op);
        load && isAccessedBy<SharedLoadOp, FmaDotOp>(load.getTile()))
      return true;
  return false;
}

void insertFences(func::FuncOp kernel, Context &) {
  auto isCopiedForWgmma = [](Value tile) {
    return isAccessedBy<AsyncCopyOp>(tile) && isAccessedBy<WgmmaOp, TensorMmaOp>(tile);
  };
  kernel.walk([&](MbarrierWaitOp wait) {
    if (wait->getParentOfType<PartitionsOp>() ? refillsWhatThreadsRead(wait)
                                              : llvm::any_of(wait.getTiles(), isCopiedForWgmma))
      fenceAfter(wait);
  });
  kernel.walk([&](OneThreadOp issuer) {
    auto refills = [](TmaLoadOp load) {
      return WalkResult(failure(isAccessedBy<SharedLoadOp, FmaDotOp>(load.getTile())));
    };
    if (isPipelined(issuer->getParentOp()) && issuer.walk(refills).wasInterrupted()) {
      OpBuilder builder = OpBuilder::atBlockBegin(issuer.getBody());
      ProxyFenceOp::create(builder, issuer.getLoc());
    }
  });
}

} // namespace despina::gpu
