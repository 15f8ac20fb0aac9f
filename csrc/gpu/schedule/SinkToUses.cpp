// SinkToUses: move staged reads, and the waits for them, down to where they are first needed.
//
// A stage stays valid for its whole iteration, so this is always legal. It shortens the time that
// the values hold registers, and lets a value tile arrive while the softmax before it runs.
#include "gpu/Passes.h"

using namespace mlir;

namespace despina::gpu {

/// Whether `op` reads a scheduled ring, or only rearranges what was read from one.
static bool readsStage(Operation *op) {
  if (isa<SharedLoadOp, MbarrierWaitOp, ViewOp>(op)) {
    AllocOp ring = allocationOf(op->getOperands().back());
    return ring && ring.getScheduled();
  }
  Operation *source = isa<tile::ReshapeOp, tile::PermuteOp, tile::BroadcastOp>(op)
                          ? op->getOperand(0).getDefiningOp()
                          : nullptr;
  return source && readsStage(source);
}

void sinkToUses(func::FuncOp kernel, Context &) {
  SmallVector<Operation *> movable;
  kernel.walk([&](Operation *op) {
    if (readsStage(op))
      movable.push_back(op);
  });
  for (Operation *op : llvm::reverse(movable)) {
    Operation *first = nullptr;
    for (Operation *user : op->getUsers()) {
      user = op->getBlock()->findAncestorOpInBlock(*user);
      if (!first || user->isBeforeInBlock(first))
        first = user;
    }
    // A stage is given back at the end of its block, so no read may pass that.
    while (first && isa<SharedLoadOp>(op) && isa<MbarrierArriveOp>(first->getPrevNode()))
      first = first->getPrevNode();
    if (first)
      op->moveBefore(first);
  }
}

} // namespace despina::gpu
