// AssignLayouts: write a layout into the type of every tile.
//
// LayoutChoice decides; this pass carries the decision out. Each op asks for its operands in the
// layouts that it needs. A flexible tile is recomputed in that layout, a staged tile is read from
// shared memory again, and any other is converted. Each copy is made once, beside the original.
//
// Requires: dots lowered; accesses annotated.
// Ensures:  what `layoutsAgree` checks.
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"
#include "gpu/analysis/LayoutChoice.h"
#include "gpu/ir/Rearranging.h"
#include "gpu/ir/Scratch.h"
#include "gpu/ir/Slicing.h"
#include "gpu/ir/TensorBuffers.h"
#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// Whether `value` comes from shared memory with no arithmetic on the way.
bool isStaged(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<SharedLoadOp>(op))
    return !attribute::ResultLayout.of(op);
  return isRearrangement(op) && isStaged(op->getOperand(0));
}

/// The nearest layout in which a thread's registers come in packs of adjacent elements. Code that
/// unpacks shuffled weights moves bits between the elements of a pack, and so counts on that.
Layout withWholePacks(const Layout &layout, uint32_t pack) {
  if (!llvm::isPowerOf2_32(pack))
    return layout;
  auto spare = llvm::filter_to_vector(llvm::reverse(layout.registers().images()),
                                      [&](uint32_t bit) { return bit >= pack; });
  auto moveOn = [&](const LinearMap &threads) {
    LinearMap moved;
    for (uint32_t bit : threads.images())
      moved.append(!bit || bit >= pack ? bit : spare.empty() ? 0 : spare.pop_back_val());
    return moved;
  };
  LinearMap lanes = moveOn(layout.lanes());
  return {layout.bits(), lanes, moveOn(layout.warps())};
}

class Assignment {
public:
  explicit Assignment(const LayoutChoice &choice) : choice(choice) {}

  void apply(Operation *op) {
    if (op->getNumResults() == 1 && isRecomputed(op->getResult(0)))
      return;
    if (isa<scf::SCFDialect>(op->getDialect()))
      return applyToControlFlow(op);
    if (llvm::any_of(op->getOperands(), isTile) || llvm::any_of(op->getResults(), isTile))
      applyToComputation(op);
  }

private:
  bool isRecomputed(Value value) const { return choice.isFlexible(value) || isStaged(value); }

  /// The layout that `value` comes in at no cost.
  Layout naturalLayout(Value value) const {
    return isRecomputed(value) ? choice.of(value) : layoutOf(value);
  }

  Value inLayout(Value value, const Layout &layout) {
    RankedTensorType type = withLayout(value.getType(), layout);
    if (type == value.getType())
      return value;
    if (Value known = copies.lookup({value, type}))
      return known;
    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(value);
    Value copy = isRecomputed(value)
                     ? recompute(builder, value.getDefiningOp(), type)
                     : ConvertLayoutOp::create(builder, value.getLoc(), type, value);
    copies[{value, type}] = copy;
    return copy;
  }

  Value recompute(OpBuilder &builder, Operation *op, RankedTensorType type) {
    Operation *copy = builder.clone(*op);
    copy->getResult(0).setType(type);
    if (auto constant = dyn_cast<arith::ConstantOp>(copy))
      constant.setValueAttr(cast<SplatElementsAttr>(constant.getValue()).resizeSplat(type));
    const Layout &layout = layoutOf(copy->getResult(0));
    demand(copy->getOpOperands(), isRearrangement(op) ? layout.through(sourceMap(op)) : layout);
    return copy->getResult(0);
  }

  void demand(MutableArrayRef<OpOperand> operands, const Layout &layout) {
    for (OpOperand &operand : operands)
      if (isTile(operand.get()))
        operand.set(inLayout(operand.get(), layout));
  }

  static void produce(ValueRange values, const Layout &layout) {
    for (Value value : llvm::make_filter_range(values, isTile))
      value.setType(withLayout(value.getType(), layout));
  }

  void applyToControlFlow(Operation *op) {
    for (Region &region : op->getRegions())
      for (Value argument : llvm::make_filter_range(region.getArguments(), isTile))
        produce(argument, choice.of(argument));
    for (OpResult result : llvm::make_filter_range(op->getResults(), isTile)) {
      Value carrier = carrierOf(result);
      produce(result, choice.of(carrier ? carrier : result));
    }
    forEachPassedOperand(
        op, [&](OpOperand &operand, Value receiver) { demand(operand, layoutOf(receiver)); });
  }

  void applyToComputation(Operation *op) {
    MutableArrayRef<OpOperand> operands = op->getOpOperands();
    auto all = [&](const Layout &operandLayout, const Layout &resultLayout) {
      demand(operands, operandLayout);
      produce(op->getResults(), resultLayout);
    };
    if (isTileAccess(op) || isa<AsyncCopyOp>(op)) {
      all(choice.ofAccess(op), choice.ofAccess(op));
    } else if (auto scan = dyn_cast<tile::ScanOp>(op)) {
      Layout layout = layoutForScan(scan, choice.of(op->getResult(0)));
      all(layout, layout);
    } else if (auto assembly = dyn_cast<tile::InlineAsmOp>(op);
               assembly && assembly.getPure() && op->getNumResults()) {
      Layout layout = withWholePacks(choice.of(op->getResult(0)), assembly.getPack());
      all(layout, layout);
    } else if (auto hint = dyn_cast<tile::HintOp>(op); hint && attribute::ResultLayout.of(op)) {
      applyToConversion(hint);
    } else if (auto wait = dyn_cast<WgmmaWaitOp>(op)) {
      for (auto [operand, result] : llvm::zip(operands, wait.getResults())) {
        demand(operand, choice.of(result));
        produce(result, choice.of(result));
      }
    } else if (isa<SharedLoadOp>(op)) {
      produce(op->getResults(), choice.of(op->getResult(0)));
    } else if (isa<SharedStoreOp, SharedScatterOp>(op)) {
      Layout layout = leadingLayout(op);
      all(layout, layout);
    } else if (isPositionwise(op)) {
      Layout layout = choice.of(op->getResult(0));
      all(layout, layout);
    } else if (isRearrangement(op)) {
      Layout layout = choice.of(op->getResult(0));
      all(layout.through(sourceMap(op)), layout);
    } else if (isGpuDot(op)) {
      applyToDot(op);
    } else if (TensorTransfer::of(op)) {
      all(choice.ofAccess(op), choice.ofAccess(op));
    } else if (auto reduce = dyn_cast<tile::ReduceOp>(op)) {
      Layout layout = leadingLayout(op);
      all(layout, reducedLayout(reduce, layout));
    } else if (isa<tile::JoinOp>(op)) {
      Layout half = splitLayout(choice.of(op->getResult(0))).value_or(leadingLayout(op));
      all(half, joinedLayout(half));
    } else if (isa<tile::SplitOp>(op)) {
      Layout half = splitLayout(leadingLayout(op)).value_or(choice.of(op->getResult(0)));
      all(joinedLayout(half), half);
    } else if (auto slice = dyn_cast<tile::SliceOp>(op)) {
      Layout source = naturalLayout(slice.getSource()), result = choice.of(slice);
      if (isRecomputed(slice.getSource()))
        source = unslicedLayout(slice, result).value_or(source);
      all(source, slicedLayout(slice, source).value_or(result));
    } else if (auto gather = dyn_cast<tile::GatherOp>(op)) {
      demand(gather.getSourceMutable(), naturalLayout(gather.getSource()));
      demand(gather.getIndicesMutable(), choice.of(gather));
      produce(gather.getResult(), choice.of(gather));
    } else if (isa<tile::HistogramOp>(op) || renumbers(op)) {
      all(leadingLayout(op), choice.of(op->getResult(0)));
    } else {
      for (OpOperand &operand : operands)
        if (isTile(operand.get()))
          demand(operand, naturalLayout(operand.get()));
    }
  }

  /// The author's conversion stays where it was written.
  void applyToConversion(tile::HintOp hint) {
    OpOperand &source = hint.getSourceMutable();
    const Layout layout = choice.of(hint);
    if (isRecomputed(source.get()) || layoutOf(source.get()) == layout) {
      demand(source, layout);
    } else {
      OpBuilder builder(hint);
      source.set(ConvertLayoutOp::create(builder, hint.getLoc(), withLayout(hint.getType(), layout),
                                         source.get()));
    }
    produce(hint.getResult(), layout);
  }

  void applyToDot(Operation *dot) {
    Layout accumulator = choice.of(dot->getResult(0));
    for (Side side : {Side::Left, Side::Right})
      if (OpOperand &operand = dot->getOpOperand(unsigned(side)); isTile(operand.get()))
        demand(operand, operandLayout(dot, side, accumulator));
    for (Side side : {Side::Left, Side::Right})
      if (OpOperand *scales = scalesOf(dot, side))
        demand(*scales, scalesLayout(dot, side, accumulator));
    demand(dot->getOpOperand(2), accumulator);
    produce(dot->getResults(), accumulator);
  }

  /// The layout of the first operand that is not free to take any.
  Layout leadingLayout(Operation *op) const {
    if (LayoutAttr pinned = attribute::OperandLayout.of(op))
      return pinned.getValue();
    for (Value operand : llvm::make_filter_range(op->getOperands(), isTile))
      if (!choice.isFlexible(operand))
        return naturalLayout(operand);
    return naturalLayout(op->getOperand(0));
  }

  const LayoutChoice &choice;
  DenseMap<std::pair<Value, Type>, Value> copies;
};

} // namespace

void assignLayouts(func::FuncOp kernel, Context &context) {
  SmallVector<Operation *> ops;
  kernel.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
  LayoutChoice choice(kernel, context);
  Assignment assignment(choice);
  for (Operation *op : ops)
    assignment.apply(op);
  eraseDeadCode(kernel);
  if (attribute::ByHand.of(kernel))
    kernel.walk([](Operation *op) {
      attribute::OperandLayout.remove(op);
      attribute::ResultLayout.remove(op);
    });
}

} // namespace despina::gpu
