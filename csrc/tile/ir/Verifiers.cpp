// The rules of each tile op that its type constraints cannot state.
#include "tile/ir/Scaling.h"
#include "tile/ir/Tile.h"

using namespace mlir;

namespace despina::tile {

static LogicalResult check(Operation *op, bool holds, const char *rule) {
  return holds ? success() : op->emitOpError(rule);
}

LogicalResult ItemOp::verify() {
  return check(*this, getSource().getType().getNumElements() == 1, "needs exactly one element");
}

LogicalResult BroadcastOp::verify() {
  ArrayRef<int64_t> from = shapeOf(getSource().getType()), to = shapeOf(getType());
  auto expands = [](int64_t before, int64_t after) { return before == after || before == 1; };
  return check(*this, std::ranges::equal(from, to, expands), "may only expand axes of extent 1");
}

LogicalResult ReshapeOp::verify() {
  return check(*this, getSource().getType().getNumElements() == getType().getNumElements(),
               "must keep the number of elements");
}

LogicalResult PermuteOp::verify() {
  ArrayRef<int64_t> from = shapeOf(getSource().getType());
  auto axes = llvm::seq<int32_t>(static_cast<int32_t>(from.size()));
  if (!std::is_permutation(getOrder().begin(), getOrder().end(), axes.begin(), axes.end()))
    return emitOpError("must name each axis once");
  auto permuted = llvm::map_to_vector(getOrder(), [&](int32_t axis) { return from[axis]; });
  return check(*this, shapeOf(getType()) == ArrayRef(permuted), "has the wrong result shape");
}

LogicalResult SliceOp::verify() {
  ArrayRef<int64_t> from = shapeOf(getSource().getType()), to = shapeOf(getType());
  if (!llvm::all_equal({from.size(), to.size(), getStarts().size(), getSteps().size()}))
    return emitOpError("needs a start and a step for each axis");
  for (auto [extent, count, start, step] : llvm::zip(from, to, getStarts(), getSteps())) {
    auto [low, high] = std::minmax({start, start + (count - 1) * step});
    if (step == 0 || low < 0 || high >= extent)
      return emitOpError("must stay within its source");
  }
  return success();
}

static LogicalResult verifyPairing(Operation *op, Type half, Type whole) {
  SmallVector<int64_t> paired(shapeOf(half));
  paired.push_back(2);
  return check(op, shapeOf(whole) == ArrayRef(paired), "needs a last axis of extent 2");
}

LogicalResult JoinOp::verify() { return verifyPairing(*this, getFirst().getType(), getType()); }

LogicalResult SplitOp::verify() {
  return verifyPairing(*this, getFirst().getType(), getSource().getType());
}

LogicalResult DotOp::verify() {
  ArrayRef<int64_t> a = shapeOf(getA().getType()), b = shapeOf(getB().getType());
  ArrayRef<int64_t> c = shapeOf(getType());
  size_t rank = c.size();
  if ((rank != 2 && rank != 3) || a.size() != rank || b.size() != rank)
    return emitOpError("needs operands that are all of rank 2, or all of rank 3");
  if (auto scales = getScales();
      !scales.empty() &&
      (scales.size() != 2 ||
       !scalingOf(getA().getType(), getB().getType(), cast<RankedTensorType>(scales[0].getType()),
                  cast<RankedTensorType>(scales[1].getType()))))
    return emitOpError("needs operands and scales in a microscaling format");
  return check(*this,
               a.drop_back() == c.drop_back() && b.drop_back(2) == c.drop_back(2) &&
                   a.back() == b[rank - 2] && b.back() == c.back(),
               "has mismatched shapes");
}

template <typename CombiningOp>
static LogicalResult verifyCombiner(CombiningOp op) {
  if (op.getSources().empty() || op.getAxis() >= shapeOf(op.getSources()[0].getType()).size())
    return op.emitOpError("has no such axis");
  auto elements = llvm::map_to_vector(op.getSources().getTypes(),
                                      [](Type type) { return getElementTypeOrSelf(type); });
  SmallVector<Type> leftAndRight(elements);
  leftAndRight.append(elements);
  Block &body = op.getCombiner().front();
  return check(op,
               llvm::equal(body.getArgumentTypes(), leftAndRight) &&
                   llvm::equal(body.getTerminator()->getOperandTypes(), elements),
               "needs a combiner from two elements of each source to one");
}

LogicalResult ReduceOp::verifyRegions() { return verifyCombiner(*this); }
LogicalResult ScanOp::verifyRegions() { return verifyCombiner(*this); }

template <typename BoxOp>
static LogicalResult verifyBox(BoxOp op, RankedTensorType box) {
  auto rank = static_cast<size_t>(box.getRank());
  return check(op,
               op.getOffsets().size() == rank && op.getChecked().size() == rank &&
                   op.getBase().getType().getPointee() == box.getElementType(),
               "needs a base of its element type, and an entry for each axis");
}

LogicalResult ReadOp::verify() { return verifyBox(*this, getType()); }
LogicalResult WriteOp::verify() { return verifyBox(*this, getValue().getType()); }

} // namespace despina::tile
