// AttachHints: let a hint whose result is discarded speak of the value that it was given.
//
//   hint(%p); load %p  ==>  %q = hint(%p); load %q
//
// Kernels write `tl.multiple_of(pointers, 16)` as a statement, since in Triton it marks its
// operand.
//
// Requires: the frontend's IR. Once equal values are merged, a hint would reach uses that the user
//           never made a promise about.
#include "tile/passes/Passes.h"

using namespace mlir;

namespace despina::tile {

void attachHints(func::FuncOp kernel) {
  kernel.walk([](HintOp hint) {
    if (!hint->use_empty())
      return;
    auto comesLater = [&](OpOperand &use) {
      Operation *user = hint->getBlock()->findAncestorOpInBlock(*use.getOwner());
      return user && hint->isBeforeInBlock(user);
    };
    for (HintOp inner = hint; inner; inner = inner.getSource().getDefiningOp<HintOp>())
      inner.getSource().replaceUsesWithIf(hint, comesLater);
  });
}

} // namespace despina::tile
