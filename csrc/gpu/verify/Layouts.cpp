// Emission only picks registers, so a layout that disagrees with its neighbours would silently give
// a wrong answer.
#include "gpu/analysis/Dots.h"
#include "gpu/analysis/LayoutChoice.h"
#include "gpu/ir/Rearranging.h"
#include "gpu/ir/TensorBuffers.h"
#include "gpu/layout/Fragments.h"
#include "gpu/verify/Levels.h"

using namespace mlir;

namespace despina::gpu {

/// Tensor cores fix the lanes within each 16 by 8 results, and `wgmma` the warps within 64 rows.
static bool suitsTensorCores(Operation *dot) {
  Axes axes = axesOf(dot->getResult(0));
  const Layout &layout = layoutOf(dot->getResult(0)),
               fixed = accumulatorByRows(axes, WarpsPerGroup);
  uint32_t fragment =
      axes.at(axes.rank() - 2, FragmentRows - 1) | axes.at(axes.rank() - 1, FragmentColumns - 1);
  return layout.lanes() == fixed.lanes() && !(layout.warps().outputMask() & fragment) &&
         (!isa<WgmmaOp>(dot) || layout.warps().images().take_front(2) == fixed.warps().images());
}

static bool dotAgrees(Operation *dot) {
  if (!isa<FmaDotOp>(dot) && !suitsTensorCores(dot))
    return false;
  const Layout &accumulator = layoutOf(dot->getResult(0));
  return llvm::all_of(ArrayRef{Side::Left, Side::Right}, [&](Side side) {
    Value operand = dot->getOperand(unsigned(side));
    if (OpOperand *scales = scalesOf(dot, side);
        scales && layoutOf(scales->get()) != scalesLayout(dot, side, accumulator))
      return false;
    return !isTile(operand) || layoutOf(operand) == operandLayout(dot, side, accumulator);
  });
}

static bool agrees(Operation *op, ArrayRef<Value> tiles) {
  const Layout &first = layoutOf(tiles.front()), &last = layoutOf(tiles.back());
  if (isPositionwise(op) || isTileAccess(op) || isa<AsyncCopyOp, PrefetchOp>(op))
    return llvm::all_of(tiles, [&](Value tile) { return layoutOf(tile) == first; });
  if (isRearrangement(op))
    return first == last.through(sourceMap(op));
  if (auto reduce = dyn_cast<tile::ReduceOp>(op))
    return !isTile(op->getResult(0)) || last == reducedLayout(reduce, first);
  if (isa<tile::JoinOp>(op))
    return last == joinedLayout(first);
  if (isa<tile::SplitOp>(op))
    return first == joinedLayout(last);
  if (std::optional<TensorTransfer> transfer = TensorTransfer::of(op))
    return transfer->isPossible();
  return !isGpuDot(op) || dotAgrees(op);
}

bool layoutsAgree(Operation *op, unsigned warps) {
  SmallVector<Value> tiles(llvm::make_filter_range(op->getOperands(), isTile));
  llvm::append_range(tiles, llvm::make_filter_range(op->getResults(), isTile));
  auto covers = [&](Value tile) {
    return isa_and_nonnull<LayoutAttr>(tileTypeOf(tile).getEncoding()) &&
           layoutOf(tile).bits() == axesOf(tile).bits() && layoutOf(tile).numWarps() == warps;
  };
  return tiles.empty() || (llvm::all_of(tiles, covers) && agrees(op, tiles));
}

} // namespace despina::gpu
