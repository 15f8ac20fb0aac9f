// FuseAccumulators: let a dot add into its accumulator, as tensor cores do for free.
//
//   acc + dot(a, b, 0)  ==>  dot(a, b, acc)
//
// The separate addition is kept where it is the more precise: after a dot of 8-bit floats, which
// Hopper sums in about 14 bits, and after one that accumulates in `f16`.
#include "tile/analysis/Values.h"
#include "tile/passes/Passes.h"
#include "tile/passes/Rewriting.h"

using namespace mlir;

namespace despina::tile {

/// The dot that computes `operand`, if it may take over the addition that uses it.
static DotOp fusibleDot(OpOperand &operand, bool sumsFloat8InFull) {
  auto dot = operand.get().getDefiningOp<DotOp>();
  // Moving the dot into another block could repeat it.
  if (!dot || !dot->hasOneUse() || dot->getBlock() != operand.getOwner()->getBlock() ||
      !isAllZeroBits(dot.getAcc()))
    return nullptr;
  Type input = dot.getA().getType().getElementType();
  bool losesPrecision = (input.isFloat(8) && !sumsFloat8InFull) || elementBits(dot.getType()) < 32;
  return losesPrecision ? nullptr : dot;
}

static void fuse(func::FuncOp kernel, bool sumsFloat8InFull) {
  kernel.walk([&](Operation *sum) {
    if (!isa<arith::AddFOp, arith::AddIOp>(sum))
      return;
    for (unsigned side : {1, 0}) {
      DotOp dot = fusibleDot(sum->getOpOperand(side), sumsFloat8InFull);
      if (!dot)
        continue;
      dot.getAccMutable().assign(sum->getOperand(1 - side));
      dot->moveBefore(sum);
      return replace(sum, dot.getResult());
    }
  });
}

void fuseAccumulators(func::FuncOp kernel) { fuse(kernel, false); }
void fuseFloat8AccumulatorsToo(func::FuncOp kernel) { fuse(kernel, true); }

} // namespace despina::tile
