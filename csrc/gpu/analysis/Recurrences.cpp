#include "gpu/analysis/Recurrences.h"

#include "gpu/analysis/Dots.h"
#include "gpu/analysis/LayoutChoice.h"
#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

/// Not tuned: the narrowest states in use have 4 or 8 columns.
static constexpr int64_t LeastVectorsInState = 4;

static int64_t elementsOf(Value tile) { return tileTypeOf(tile).getNumElements(); }

Value stateOf(scf::ForOp loop) {
  Value state;
  for (Value carried : llvm::make_filter_range(loop.getRegionIterArgs(), isTile))
    if (tileTypeOf(carried).getRank() == 2 && isa<FloatType>(getElementTypeOrSelf(carried)) &&
        (!state || elementsOf(carried) > elementsOf(state)))
      state = carried;
  if (!state || hasInnerLoop(loop) || attribute::Programs.of(loop))
    return {};
  auto isHeavy = [&](Operation *op) {
    const bool isLargeAccess =
        isTileAccess(op) && elementsOf(op->getOperand(0)) * LeastVectorsInState > elementsOf(state);
    return WalkResult(
        failure(isLargeAccess || isGpuDot(op) || isa<SharedLoadOp, tile::GatherOp>(op)));
  };
  return loop.walk(isHeavy).wasInterrupted() ? Value() : state;
}

} // namespace despina::gpu
