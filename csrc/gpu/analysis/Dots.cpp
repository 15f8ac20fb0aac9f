#include "gpu/analysis/Dots.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace despina::gpu {

static const Reason *whyNotTensorCores(tile::DotOp dot) {
  Type element = getElementTypeOrSelf(dot.getA());
  if (element.isF64())
    return &reason::Float64;
  if (element.isF32() && dot.getPrecision() == tile::Precision::IEEE)
    return &reason::IeeeFloat32;
  if (dot.getA().getType().getShape().back() * tile::elementBytes(element) < FragmentBytes)
    return &reason::ShortK;
  return nullptr;
}

static const Reason *whyNotWgmma(tile::DotOp dot, const Context &context) {
  ArrayRef<int64_t> shape = dot.getType().getShape();
  if (!context.target.isHopper())
    return &reason::NotHopper;
  if (!context.allows(fastpath::Wgmma))
    return &reason::WgmmaDisabled;
  if (shape.size() != 2)
    return &reason::BatchAxis;
  if (context.options.numWarps < WarpsPerGroup)
    return &reason::NoWarpgroup;
  if (shape[0] < WarpgroupRows || shape[1] < FragmentColumns)
    return &reason::SmallResult;
  return nullptr;
}

DotChoice chooseInstruction(tile::DotOp dot, const Context &context) {
  if (const Reason *why = whyNotTensorCores(dot))
    return {DotInstruction::Fma, why};
  const Reason *why = whyNotWgmma(dot, context);
  if (!why)
    return {DotInstruction::Wgmma};
  if (!context.allows(fastpath::Mma))
    return {DotInstruction::Fma, &reason::MmaDisabled};
  return {DotInstruction::Mma, why};
}

/// Whether any use that `values` reach through arithmetic satisfies `wanted`.
static bool reaches(ValueRange values, function_ref<bool(OpOperand &)> wanted) {
  SetVector<Value> reached;
  reached.insert_range(values);
  for (size_t next = 0; next < reached.size(); ++next) {
    for (OpOperand &use : reached[next].getUses()) {
      if (wanted(use))
        return true;
      Operation *user = use.getOwner();
      if (isa<scf::YieldOp>(user) && isa<scf::IfOp>(user->getParentOp()))
        reached.insert(user->getParentOp()->getResult(use.getOperandNumber()));
      reached.insert_range(user->getResults());
    }
  }
  return false;
}

bool feedsDot(Value value) {
  return reaches(value, [](OpOperand &use) {
    return isa<tile::DotOp>(use.getOwner()) && use.getOperandNumber() < 2;
  });
}

bool isComputed(Value operand) {
  Operation *op = operand.getDefiningOp();
  if (isa_and_nonnull<tile::PermuteOp, tile::ReshapeOp, PadOp>(op))
    return isComputed(op->getOperand(0));
  if (auto branch = dyn_cast_if_present<scf::IfOp>(op)) {
    unsigned number = cast<OpResult>(operand).getResultNumber();
    return isComputed(branch.thenYield().getOperand(number)) ||
           isComputed(branch.elseYield().getOperand(number));
  }
  return !isa_and_nonnull<tile::LoadOp, tile::ReadOp, MappedReadOp, SharedLoadOp>(op);
}

bool feedsLoad(Value value) {
  return reaches(value, [&](OpOperand &use) {
    return isa<tile::LoadOp>(use.getOwner()) &&
           value.getParentRegion()->isAncestor(use.getOwner()->getParentRegion());
  });
}

/// Whether some `mma.sync` result in the block becomes the left operand of another, as in
/// attention. All of them then keep rows within warps, so that none needs converting.
static bool hasChainedProducts(Block &block) {
  SmallVector<Value> products;
  for (MmaOp product : block.getOps<MmaOp>())
    products.push_back(product);
  return reaches(products, [](OpOperand &use) {
    return isa<MmaOp>(use.getOwner()) && use.getOperandNumber() == 0;
  });
}

Layout accumulatorLayout(Operation *dot, unsigned numWarps) {
  Axes result = axesOf(dot->getResult(0));
  if (isa<FmaDotOp>(dot))
    return fmaAccumulator(result, numWarps);
  if (isa<WgmmaOp>(dot) || hasChainedProducts(*dot->getBlock()))
    return accumulatorByRows(result, numWarps);
  // Warps that share an operand's rows or columns would each compute them.
  bool left = isComputed(dot->getOperand(0)), right = isComputed(dot->getOperand(1));
  if (left == right)
    return accumulatorByBlocks(result, numWarps);
  return left ? accumulatorByRows(result, numWarps) : accumulatorByColumns(result, numWarps);
}

Layout operandLayout(Operation *dot, Side side, const Layout &accumulator) {
  Value operand = dot->getOperand(side == Side::Left ? 0 : 1);
  return operandFragments(side, accumulator, axesOf(dot->getResult(0)), axesOf(operand),
                          tile::elementBytes(operand.getType()));
}

} // namespace despina::gpu
