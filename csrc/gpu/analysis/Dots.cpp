#include "gpu/analysis/Dots.h"
#include "gpu/analysis/Programs.h"
#include "gpu/layout/TensorMemory.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Divergence.h"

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
  if (!context.target.hasWgmma())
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

static const Reason *whyNotTcgen05(tile::DotOp dot, const Context &context) {
  // Each of more warps would not have a column of the narrowest operand.
  constexpr unsigned MostWarps = 16;
  ArrayRef<int64_t> shape = dot.getType().getShape();
  if (!context.allows(fastpath::Tcgen05))
    return &reason::Tcgen05Disabled;
  if (getElementTypeOrSelf(dot.getType()).isInteger() && !context.target.has(TensorMemoryIntegers))
    return &reason::NoIntegerTcgen05;
  if (shape.size() != 2)
    return &reason::BatchAxis;
  if (context.options.numWarps < WarpsPerGroup)
    return &reason::NoWarpgroup;
  if (context.options.numWarps > MostWarps)
    return &reason::TooManyWarps;
  if (shape[0] < WarpgroupRows || shape[1] < NarrowestTensorProduct)
    return &reason::NarrowResult;
  return context.withoutTensorMemory;
}

const Reason *whyNoTensorMemory(func::FuncOp kernel) {
  if (tile::speaksOfThreads(kernel))
    return &reason::OwnsThreads;
  const tile::Divergence divergence(kernel);
  const Reason *why = nullptr;
  kernel.walk([&](Operation *op) {
    auto ptx = dyn_cast<tile::InlineAsmOp>(op);
    if ((ptx && (ptx.getText().contains("tcgen05") || ptx.getText().contains("exit"))) ||
        (isa<tile::DotOp>(op) && divergence.around(op) != tile::Agreement::Uniform))
      why = &reason::OwnsThreads;
    // The driver counts a block as resident though it is still waiting for its columns.
    // A loop that multiplies is taken to be working, as one that draws tiles from a counter is.
    if (auto loop = dyn_cast<scf::WhileOp>(op); loop && watchesMemory(loop) &&
                                                !holds<tile::DotOp>(loop.getBefore()) &&
                                                !holds<tile::DotOp>(loop.getAfter()))
      why = &reason::WaitsHoldingColumns;
  });
  return why;
}

DotChoice chooseInstruction(tile::DotOp dot, const Context &context) {
  if (const Reason *why = whyNotTensorCores(dot))
    return {DotInstruction::Fma, why};
  bool hasTensorMemory = context.target.hasTensorMemory();
  const Reason *why = hasTensorMemory ? whyNotTcgen05(dot, context) : whyNotWgmma(dot, context);
  if (!why)
    return {hasTensorMemory ? DotInstruction::Tcgen05 : DotInstruction::Wgmma};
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

OpOperand *scalesOf(Operation *dot, Side side) {
  auto mma = dyn_cast<MmaOp>(dot);
  return mma && !mma.getScales().empty() ? &mma.getScalesMutable()[unsigned(side)] : nullptr;
}

// PTX ISA, "Block Scaling for mma.sync". Each four lanes hold the scales of the rows or the column
// that they hold of the operand. The first has those of row r, and the second those of row r + 8.
Layout scalesLayout(Operation *dot, Side side, const Layout &accumulator) {
  Axes result = axesOf(dot->getResult(0)), scales = axesOf(scalesOf(dot, side)->get());
  LinearMap lanes{side == Side::Left ? scales.at(0, 8) : 0, 0, scales.at(0, 1), scales.at(0, 2),
                  scales.at(0, 4)};
  LinearMap warps;
  for (uint32_t element : accumulator.warps().images())
    warps.append(scales.at(0, result.coordinate(element, unsigned(side))));
  return {scales.bits(), lanes, warps};
}

} // namespace despina::gpu
