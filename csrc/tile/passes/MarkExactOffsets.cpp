// MarkExactOffsets: tell the back end which 32-bit sums behind addresses do not overflow.
//
//   offset(%p, %row + %col)  ==>  offset(%p, %row +nsw %col)      the launcher bounds the sum
//
// Without that, `p + sext(x + 64)` is not `p + sext(x) + 64`, so each vector of a row needs an
// address of its own, where one pointer and an immediate would do.
//
// Requires: no `simplify` after it. A guard speaks of the values that an op computes where it now
// stands.
#include "tile/analysis/Guards.h"
#include "tile/analysis/Values.h"
#include "tile/passes/Passes.h"

using namespace mlir;

namespace despina::tile {

/// Collects the ops whose overflow would have made the bound of `value` the whole type. Returns
/// whether any of them adds tiles, which is where the back end gains.
static bool collectArithmetic(Value value, SetVector<Operation *> &exact) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<BroadcastOp, ReshapeOp, PermuteOp, HintOp>(op))
    return collectArithmetic(op->getOperand(0), exact);
  if (!isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) || !exact.insert(op))
    return false;
  // A factor of zero would hide an overflow in the other.
  if (isa<arith::MulIOp>(op))
    return constantInteger(op->getOperand(1)).value_or(0) != 0 &&
           collectArithmetic(op->getOperand(0), exact);
  for (Value operand : op->getOperands())
    collectArithmetic(operand, exact);
  return true;
}

void markExactOffsets(func::FuncOp kernel, GuardBuilder &guards) {
  kernel.walk([&](OffsetOp op) {
    Value narrow = op.getOffset();
    SetVector<Operation *> exact;
    if (!isTile(narrow) || elementBits(narrow.getType()) != 32)
      return;
    std::optional<uint32_t> bound = guards.bound(narrow);
    if (!bound || !collectArithmetic(narrow, exact))
      return;
    guards.assumeNonNegative(guards.overflowMargin(*bound, 32));
    for (Operation *marked : exact)
      TypeSwitch<Operation *>(marked).Case<arith::AddIOp, arith::SubIOp, arith::MulIOp>(
          [](auto arithmetic) { arithmetic.setOverflowFlags(arith::IntegerOverflowFlags::nsw); });
  });
}

} // namespace despina::tile
