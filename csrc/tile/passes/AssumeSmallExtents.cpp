#include "tile/passes/AssumeSmallExtents.h"

#include "tile/analysis/Values.h"
#include "tile/passes/Passes.h"
#include "tile/passes/WidenAddresses.h"

using namespace mlir;

namespace despina::tile {

void assumeSmallExtents(func::FuncOp kernel, GuardBuilder &guards) {
  bool hasChanged = false;
  kernel.walk([&](arith::CmpIOp isHuge) {
    if (!isHuge->hasAttr(HugeExtentAttr) || isHuge.getPredicate() != arith::CmpIPredicate::sgt)
      return;
    std::optional<uint32_t> extent = guards.bound(isHuge.getLhs());
    if (!extent || !guards.isLaunchInvariant(*extent))
      return;
    guards.assumeNonNegative(
        guards.combine(LaunchStep::Op::Subtract, guards.constant(INT32_MAX), *extent));
    ImplicitLocOpBuilder builder(isHuge.getLoc(), isHuge);
    isHuge.replaceAllUsesWith(integerConstant(builder, 0, 1));
    hasChanged = true;
  });
  if (hasChanged)
    simplify(kernel);
}

} // namespace despina::tile
