#include "gpu/rewrite/ProductBounds.h"

#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::gpu {

bool mayBranch(WgmmaOp product) {
  auto loop = dyn_cast<scf::ForOp>(product->getParentOp());
  return loop && llvm::hasSingleElement(loop.getOps<WgmmaOp>()) &&
         llvm::is_contained(loop.getRegionIterArgs(), product.getAcc());
}

const LaunchStep *plainExtent(Operation *user, unsigned map, unsigned axis,
                              const Context &context) {
  const uint32_t number = tensorMapAt(user, map).extents[axis];
  // Staged text that `despina-opt` reads comes without the launch program.
  if (number >= context.guards.program().size())
    return nullptr;
  const LaunchStep &step = context.guards.program()[number];
  return step.op == LaunchStep::Op::Parameter || step.op == LaunchStep::Op::Constant ? &step
                                                                                     : nullptr;
}

Value valueOf(ImplicitLocOpBuilder &builder, const LaunchStep &extent) {
  if (extent.op == LaunchStep::Op::Constant)
    return tile::integerConstant(builder, extent.immediate, 64);
  return builder.getBlock()->getParent()->getParentOfType<func::FuncOp>().getArgument(
      extent.immediate);
}

Value repeatArithmetic(OpBuilder &builder, Value value, IRMapping &copies) {
  if (Operation *op = value.getDefiningOp(); op && !copies.contains(value)) {
    for (Value operand : op->getOperands())
      repeatArithmetic(builder, operand, copies);
    builder.clone(*op, copies);
  }
  return copies.lookupOrDefault(value);
}

} // namespace despina::gpu
