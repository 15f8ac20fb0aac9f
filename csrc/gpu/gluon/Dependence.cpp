#include "gpu/gluon/Dependence.h"

#include "tile/analysis/Incoming.h"

using namespace mlir;

namespace despina::gpu {

/// What decides whether, and how often, the regions of `op` run.
static SmallVector<Value> controlOf(Operation *op) {
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return {loop.getConditionOp().getCondition()};
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return {loop.getLowerBound(), loop.getUpperBound(), loop.getStep()};
  return op->getOperands();
}

Dependence::Dependence(func::FuncOp kernel, function_ref<bool(Operation *)> isSource) {
  auto visit = [&](Operation *op) {
    SmallVector<Value> values(op->getResults());
    for (Region &region : op->getRegions())
      if (!region.empty())
        llvm::append_range(values, region.getArguments());
    const bool isAll = isSource(op) || anyDepends(controlOf(op));
    for (Value value : values)
      if (isAll ||
          (isa<scf::SCFDialect>(op->getDialect()) && anyDepends(tile::incomingValues(value))))
        dependent.insert(value);
  };
  for (size_t known = ~size_t(0); std::exchange(known, dependent.size()) != dependent.size();)
    kernel.getBody().walk<WalkOrder::PreOrder>(visit);
}

bool Dependence::anyDepends(ValueRange values) const {
  return llvm::any_of(values, [&](Value value) { return dependent.contains(value); });
}

Operation *Dependence::divergenceAround(Operation *op) const {
  Operation *outermost = nullptr;
  while ((op = op->getParentOp()))
    if (isa<scf::SCFDialect>(op->getDialect()) && anyDepends(controlOf(op)))
      outermost = op;
  return outermost;
}

bool Dependence::differs(Operation *op) const {
  return anyDepends(op->getOperands()) || divergenceAround(op);
}

} // namespace despina::gpu
