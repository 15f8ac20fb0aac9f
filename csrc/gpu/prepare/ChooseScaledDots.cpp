// ChooseScaledDots: multiply microscaled matrices as they are, or else decode them first.
//
//   dot_scaled(a, b, acc, sa, sb, expanded)  ==>  dot(a, b, acc) scales(sa, sb)
//                                            or   expanded
//
// Ensures: no `tile.dot_scaled`; a dot with scales takes `tcgen05.mma` or block-scaled `mma.sync`.
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"
#include "gpu/layout/TensorMemory.h"
#include "tile/ir/Scaling.h"

using namespace mlir;

namespace despina::gpu {

static const Reason *whyNotFormat(tile::DotScaledOp op, const Context &context) {
  if (!context.target.hasTensorMemory() && !context.target.has(ScaledWarpProducts))
    return &reason::NoScaledProducts;
  if (!context.allows(fastpath::ScaledDots))
    return &reason::ScalingDisabled;
  if (!tile::scalingOf(op.getA().getType(), op.getB().getType(), op.getAScales().getType(),
                       op.getBScales().getType()) ||
      !op.getType().getElementType().isF32())
    return &reason::NoScaling;
  return llvm::any_of(op->getOperands(), hasPadding) ? &reason::SmallScaledBlocks : nullptr;
}

static const Reason *whyNotInstruction(tile::DotOp dot, const Context &context) {
  bool hasTensorMemory = context.target.hasTensorMemory();
  auto [instruction, why] = chooseInstruction(dot, context);
  if (instruction != (hasTensorMemory ? DotInstruction::Tcgen05 : DotInstruction::Mma))
    return why;
  if (!hasTensorMemory)
    return nullptr;
  // The scales fill whole columns, and each warpgroup needs one of its own to store.
  Axes left = axesOf(dot.getScales()[0]), right = axesOf(dot.getScales()[1]);
  uint32_t columns = right.extent(0) / WarpSize * (right.extent(1) / ColumnBytes);
  bool fits = left.extent(0) >= TensorLanes && right.extent(0) >= NarrowestScaledProduct &&
              columns * WarpsPerGroup >= context.options.numWarps;
  return fits ? nullptr : &reason::SmallScaledBlocks;
}

void chooseScaledDots(func::FuncOp kernel, Context &context) {
  kernel.walk([&](tile::DotScaledOp op) {
    Value result = op.getExpanded();
    const Reason *why = whyNotFormat(op, context);
    if (!why) {
      OpBuilder builder(op);
      auto dot = tile::DotOp::create(builder, op.getLoc(), op.getType(), op.getA(), op.getB(),
                                     op.getAcc(), ValueRange{op.getAScales(), op.getBScales()},
                                     tile::Precision::IEEE, nullptr);
      why = whyNotInstruction(dot, context);
      if (why)
        dot.erase();
      else
        result = dot;
    }
    if (why)
      context.decline(op, fastpath::ScaledDots, "its operands are decoded to 16 bits", *why);
    else
      context.remark(op, fastpath::ScaledDots, "block-scaled", "the tensor cores apply its scales");
    op.replaceAllUsesWith(result);
    op.erase();
  });
}

} // namespace despina::gpu
