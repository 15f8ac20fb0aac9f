// LegalizeDots: give each dot types that its instruction takes.
//
//   dot(a, b, acc : f16)      ==>  convert(dot(a, b, convert(acc) : f32))
//   dot(a : f8, b : f8, acc)  ==>  dot(convert(a) : f16, convert(b) : f16, acc)
//
// 8-bit floats widen where the target has no instruction for them, or where the user has asked
// for more precision than Hopper's accumulator, which keeps about 14 bits, would give.
//
// Ensures: accumulators are f32, f64 or i32; no scalar dot has 8-bit float operands.
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"

using namespace mlir;

namespace despina::gpu {

static Value convert(OpBuilder &builder, Location loc, Value value, Type element) {
  return builder.createOrFold<tile::ConvertOp>(loc, tile::withElement(value.getType(), element),
                                               value);
}

static void widenAccumulator(tile::DotOp dot) {
  OpBuilder builder(dot);
  Type half = getElementTypeOrSelf(dot.getType());
  dot.getAccMutable().assign(convert(builder, dot.getLoc(), dot.getAcc(), builder.getF32Type()));
  dot.getResult().setType(dot.getAcc().getType());
  builder.setInsertionPointAfter(dot);
  Value narrowed = convert(builder, dot.getLoc(), dot, half);
  dot.getResult().replaceAllUsesExcept(narrowed, narrowed.getDefiningOp());
}

/// Starts the product from zero and adds the accumulator afterwards, at full precision.
static void separateAccumulator(tile::DotOp dot) {
  OpBuilder builder(dot);
  Value acc = dot.getAcc();
  dot.getAccMutable().assign(
      arith::ConstantOp::create(builder, dot.getLoc(), builder.getZeroAttr(acc.getType())));
  builder.setInsertionPointAfter(dot);
  auto sum = arith::AddFOp::create(builder, dot.getLoc(), acc, dot);
  dot.getResult().replaceAllUsesExcept(sum, sum);
}

static void legalizeFloat8(tile::DotOp dot, const Context &context) {
  DotInstruction instruction = chooseInstruction(dot, context).instruction;
  std::optional<uint32_t> imprecise = dot.getMaxImpreciseAcc();
  bool limited = imprecise && instruction == DotInstruction::Wgmma;
  // Where `mma.sync` has no 8-bit floats, ptxas widens them itself, and may then turn a constant
  // zero, as padding is, into another number.
  bool isEmulated = instruction == DotInstruction::Mma && !context.target.hasFloat8Mma();
  if (!context.target.hasFloat8() || isEmulated || instruction == DotInstruction::Fma ||
      (limited && *imprecise < dot.getA().getType().getShape().back())) {
    OpBuilder builder(dot);
    for (OpOperand *operand : {&dot.getAMutable(), &dot.getBMutable()})
      operand->set(convert(builder, dot.getLoc(), operand->get(), builder.getF16Type()));
  } else if (limited) {
    separateAccumulator(dot);
  }
}

void legalizeDots(func::FuncOp kernel, Context &context) {
  kernel.walk([&](tile::DotOp dot) {
    if (getElementTypeOrSelf(dot.getType()).isF16())
      widenAccumulator(dot);
    if (getElementTypeOrSelf(dot.getA()).isFloat(8))
      legalizeFloat8(dot, context);
  });
}

} // namespace despina::gpu
