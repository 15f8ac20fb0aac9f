// SyncClusters: let no block signal a peer that has not started, or has ended.
//
// If any block reaches into another's mbarriers, all meet once those are initialised, and again
// before they exit.
#include "gpu/Passes.h"
#include "gpu/gluon/Dependence.h"
#include "gpu/ir/Forks.h"

using namespace mlir;

namespace despina::gpu {

static bool holdsAny(Operation *scope, function_ref<bool(Operation *)> test) {
  return scope->walk([&](Operation *op) { return WalkResult(failure(test(op))); }).wasInterrupted();
}

static bool signalsPeers(Operation *op) {
  auto load = dyn_cast<TmaLoadOp>(op);
  auto signal = dyn_cast<MbarrierSignalOp>(op);
  return (load && load.getMulticast()) || (signal && signal.getBlock());
}

static void meetBefore(Operation *op, Location loc) {
  OpBuilder builder(op);
  if (!isa<ClusterBarrierOp>(op) && !isa_and_nonnull<ClusterBarrierOp>(op->getPrevNode()))
    ClusterBarrierOp::create(builder, loc);
}

void syncClusters(func::FuncOp kernel, Context &) {
  if (!holdsAny(kernel, signalsPeers))
    return;
  const Dependence ranks(kernel, llvm::IsaPred<BlockRankOp>);
  kernel.walk([&](MbarrierInitOp op) {
    Operation *init = ranks.divergenceAround(op);
    init = init ? init : op;
    auto mustFollow = llvm::IsaPred<ClusterBarrierOp, ForkOp, TmaLoadOp, MbarrierSignalOp>;
    Operation *next = init->getNextNode();
    while (next && next->getNextNode() && !holdsAny(next, mustFollow))
      next = next->getNextNode();
    meetBefore(next ? next : init, op.getLoc());
  });
  meetBefore(kernel.front().getTerminator(), kernel.getLoc());
}

} // namespace despina::gpu
