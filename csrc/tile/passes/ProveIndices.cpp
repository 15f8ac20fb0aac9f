#include "tile/passes/ProveIndices.h"

#include "tile/analysis/ExactRanges.h"

using namespace mlir;

namespace despina::tile {

void proveIndices(Module &module) {
  func::FuncOp kernel = module.kernel();
  if (!kernel.walk([](GatherOp) { return WalkResult::interrupt(); }).wasInterrupted())
    return;
  ExactRanges ranges(kernel);
  SmallVector<arith::CmpIOp> proved;
  kernel.walk([&](arith::CmpIOp check) {
    if (check.getPredicate() == arith::CmpIPredicate::ult &&
        ranges.of(check.getRhs()).isSingleElement() &&
        ranges.of(check.getRhs()).isAllNonNegative() &&
        ranges.of(check.getLhs()).icmp(llvm::CmpInst::ICMP_ULT, ranges.of(check.getRhs())))
      proved.push_back(check);
  });
  for (arith::CmpIOp check : proved) {
    ImplicitLocOpBuilder builder(check.getLoc(), check);
    check.replaceAllUsesWith(
        arith::ConstantOp::create(builder, builder.getOneAttr(check.getType())).getResult());
    check.erase();
  }
}

} // namespace despina::tile
