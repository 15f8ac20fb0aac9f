#include "tile/analysis/Polling.h"

#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::tile {

bool observesOthers(Operation *op) {
  auto load = dyn_cast<LoadOp>(op);
  return (isa<AtomicOp, CompareExchangeOp>(op) || (load && load.getIsVolatile())) &&
         !op->use_empty();
}

static bool isInvariantIn(Operation *loop, ArrayRef<Value> values) {
  SetVector<Value> reached(values.begin(), values.end());
  for (size_t index = 0; index < reached.size(); ++index) {
    if (!loop->isAncestor(Value(reached[index]).getParentBlock()->getParentOp()))
      continue;
    Operation *op = reached[index].getDefiningOp();
    if (!op || op->getNumRegions() != 0 || !isMemoryEffectFree(op))
      return false;
    reached.insert_range(op->getOperands());
  }
  return true;
}

static bool countsItsTrips(Operation *loop) {
  auto adds = [&](Operation *op) {
    const bool counts =
        isa<arith::AddIOp, arith::SubIOp>(op) &&
        llvm::any_of(op->getOperands(), [&](Value operand) {
          return isa<BlockArgument>(operand) && operand.getParentBlock()->getParentOp() == loop;
        });
    return WalkResult(failure(counts));
  };
  return isa<scf::ForOp>(loop) || loop->walk(adds).wasInterrupted();
}

Polling pollingOf(Operation *op) {
  Operation *loop = observesOthers(op) ? op->getParentOfType<LoopLikeOpInterface>() : nullptr;
  if (!loop || !countsItsTrips(loop))
    return Polling::None;
  SmallVector<Value> attempt{op->getOperand(0)};
  bool onlyReads = isa<LoadOp>(op);
  if (auto atomic = dyn_cast<AtomicOp>(op)) {
    onlyReads = isAllZeroBits(atomic.getValue());
    // An addition that adds something hands out tickets, and never comes to nothing.
    if (atomic.getKind() == AtomicKind::Add && !onlyReads)
      return Polling::None;
    attempt.push_back(atomic.getValue());
  } else if (isa<CompareExchangeOp>(op)) {
    attempt = op->getOperands();
  }
  if (isInvariantIn(loop, attempt))
    return Polling::Retrying;
  const bool triesLocks = isa<CompareExchangeOp>(op) && !isTile(op->getResult(0));
  return onlyReads || triesLocks ? Polling::Roaming : Polling::None;
}

} // namespace despina::tile
