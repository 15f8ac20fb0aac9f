#include "gpu/ir/Forks.h"

using namespace mlir;

namespace despina::gpu {

SmallVector<ForkOp, 1> forksOf(func::FuncOp kernel) {
  SmallVector<ForkOp, 1> forks;
  kernel.walk([&](ForkOp fork) { forks.push_back(fork); });
  return forks;
}

bool isOnlyFork(ForkOp fork) {
  auto kernel = dyn_cast<func::FuncOp>(fork->getParentOp());
  if (!kernel || forksOf(kernel).size() > 1)
    return false;
  auto isCertain = [&](ClusterBarrierOp barrier) {
    Operation *outermost = kernel.front().findAncestorOpInBlock(*barrier);
    return WalkResult(success(outermost == barrier || fork->isBeforeInBlock(outermost)));
  };
  return !kernel.walk(isCertain).wasInterrupted();
}

} // namespace despina::gpu
