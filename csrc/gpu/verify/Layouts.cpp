// Emission only picks registers, so a layout that disagrees with its neighbours would silently give
// a wrong answer.
#include "gpu/analysis/Dots.h"
#include "gpu/analysis/LayoutChoice.h"
#include "gpu/ir/Rearranging.h"
#include "gpu/verify/Levels.h"

using namespace mlir;

namespace despina::gpu {

static bool dotAgrees(Operation *dot) {
  return llvm::all_of(ArrayRef{Side::Left, Side::Right}, [&](Side side) {
    Value operand = dot->getOperand(unsigned(side));
    return !isTile(operand) ||
           layoutOf(operand) == operandLayout(dot, side, layoutOf(dot->getResult(0)));
  });
}

static bool agrees(Operation *op, ArrayRef<Value> tiles) {
  const Layout &first = layoutOf(tiles.front()), &last = layoutOf(tiles.back());
  if (isPositionwise(op) || isTileAccess(op) || isa<AsyncCopyOp>(op))
    return llvm::all_of(tiles, [&](Value tile) { return layoutOf(tile) == first; });
  if (isRearrangement(op))
    return first == last.through(sourceMap(op));
  if (auto reduce = dyn_cast<tile::ReduceOp>(op))
    return !isTile(op->getResult(0)) || last == reducedLayout(reduce, first);
  if (isa<tile::JoinOp>(op))
    return last == joinedLayout(first);
  if (isa<tile::SplitOp>(op))
    return first == joinedLayout(last);
  return !isGpuDot(op) || dotAgrees(op);
}

bool layoutsAgree(Operation *op, unsigned warps) {
  SmallVector<Value> tiles(llvm::make_filter_range(op->getOperands(), isTile));
  llvm::append_range(tiles, llvm::make_filter_range(op->getResults(), isTile));
  auto covers = [&](Value tile) {
    return tileTypeOf(tile).getEncoding() && layoutOf(tile).bits() == axesOf(tile).bits() &&
           layoutOf(tile).numWarps() == warps;
  };
  return tiles.empty() || (llvm::all_of(tiles, covers) && agrees(op, tiles));
}

} // namespace despina::gpu
