// OrderCopies: of the TMA loads that one wait is for, start first those that neighbours share.
//
// Programs that run together differ along the grid's first axis. A block that does not depend on it
// is wanted by them all, and the earlier that each asks for it, the closer they stay in step, which
// is what keeps it in L2.
//
//   load(a[pid0, k]); load(b[k, pid1])   ==>   load(b[k, pid1]); load(a[pid0, k])
//
// With several blocks on each SM, that lost as often as it gained, so the order then stays.
//
// Requires: shared memory allocated.
#include "gpu/Passes.h"
#include "gpu/gluon/Dependence.h"
#include "gpu/ir/SharedUse.h"

using namespace mlir;

namespace despina::gpu {

static bool maySwap(TmaLoadOp earlier, TmaLoadOp later) {
  AllocOp first = allocationOf(earlier.getTile()), second = allocationOf(later.getTile());
  return first && second && first != second && earlier.getMbarriers() == later.getMbarriers();
}

void orderCopies(func::FuncOp kernel, Context &context) {
  if (2 * sharedBytesOf(kernel) <= context.target.sharedBytes())
    return;
  const Dependence neighbours(kernel, [](Operation *op) {
    auto number = dyn_cast<tile::ProgramIdOp>(op);
    return number && number.getAxis() == 0;
  });
  auto isShared = [&](TmaLoadOp load) {
    return !neighbours.anyDepends(load.getCoordinates()) &&
           !(load.getDescribed() && neighbours.anyDepends(load.getDescribed()));
  };
  SmallVector<TmaLoadOp> loads;
  kernel.walk([&](TmaLoadOp load) { loads.push_back(load); });
  for (TmaLoadOp load : llvm::make_filter_range(loads, isShared)) {
    for (Operation *op = load->getPrevNode(); op;) {
      Operation *previous = std::exchange(op, op->getPrevNode());
      auto own = dyn_cast<TmaLoadOp>(previous);
      if (own && !isShared(own) && maySwap(own, load))
        own->moveAfter(load);
      else if (!isMemoryEffectFree(previous))
        break;
    }
  }
}

} // namespace despina::gpu
