#include "gpu/ir/InFlight.h"

#include "gpu/ir/Forks.h"
#include "tile/analysis/Incoming.h"

using namespace mlir;

namespace despina::gpu {

/// The values that control flow gives what `use` passes on.
static SmallVector<Value> receiversOf(OpOperand &use) {
  Operation *op = use.getOwner();
  if (op->hasTrait<OpTrait::IsTerminator>())
    op = op->getParentOp();
  SmallVector<Value> receivers(op->getResults());
  for (Region &region : op->getRegions())
    llvm::append_range(receivers, region.getArguments());
  llvm::erase_if(receivers, [&](Value receiver) {
    return !llvm::is_contained(tile::incomingValues(receiver), use.get());
  });
  return receivers;
}

Operation *earlyUserOf(WgmmaOp product) {
  llvm::SmallSetVector<Value, 4> inFlight;
  inFlight.insert(product);
  for (size_t next = 0; next < inFlight.size(); ++next) {
    for (OpOperand &use : inFlight[next].getUses()) {
      Operation *user = use.getOwner();
      if (isa<scf::SCFDialect>(user->getDialect()))
        inFlight.insert_range(receiversOf(use));
      else if (!isa<WgmmaWaitOp>(user) && !(isa<WgmmaOp>(user) && use.getOperandNumber() == 2))
        return user;
    }
  }
  return nullptr;
}

template <typename Wait>
static bool leavesNone(Operation *op) {
  auto wait = dyn_cast<Wait>(op);
  return wait && wait.getPending() == 0;
}

Operation *drainAfter(Operation *op) {
  auto *drains = isa<WgmmaOp>(op)      ? leavesNone<WgmmaWaitOp>
                 : isa<TmaStoreOp>(op) ? leavesNone<TmaStoreWaitOp>
                                       : leavesNone<AsyncWaitOp>;
  for (; !isa<func::FuncOp>(op); op = op->getParentOp()) {
    if (auto fork = dyn_cast<ForkOp>(op))
      return rejoinOf(fork);
    for (Operation *later = op->getNextNode(); later; later = later->getNextNode())
      if (drains(later) || (isa<OneThreadOp>(later) &&
                            llvm::any_of(later->getRegion(0).getOps(),
                                         [&](Operation &inner) { return drains(&inner); })))
        return later;
  }
  return nullptr;
}

} // namespace despina::gpu
