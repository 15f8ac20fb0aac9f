#include "tile/passes/LocalRewrites.h"

#include "tile/analysis/Values.h"
#include "tile/passes/IndexTiles.h"

using namespace mlir;

namespace despina::tile {

static Replacement with(ValueRange values) { return SmallVector<Value>(values); }

/// Applies an element-wise op to smaller operands, and expands the result with `Expand`.
template <typename Expand>
static Replacement computeThenExpand(Operation *op, ValueRange smaller,
                                     ImplicitLocOpBuilder &builder) {
  Type type = op->getResult(0).getType();
  Operation *small =
      rebuild(op, smaller, withElement(smaller.back().getType(), getElementTypeOrSelf(type)));
  return with(Expand::create(builder, type, small->getResult(0)).getResult());
}

//   splat(a) + splat(b)          ==>  splat(a + b)
//   broadcast(a) + broadcast(b)  ==>  broadcast(a + b)
static Replacement shrinkElementwise(Operation *op, ImplicitLocOpBuilder &builder) {
  Type small;
  for (Value operand : op->getOperands()) {
    auto broadcast = operand.getDefiningOp<BroadcastOp>();
    if (!broadcast && !isUniform(operand))
      return std::nullopt;
    if (broadcast && small && shapeOf(small) != shapeOf(broadcast.getSource().getType()))
      return std::nullopt;
    if (broadcast)
      small = broadcast.getSource().getType();
  }
  auto shrink = [&](Value operand) -> Value {
    if (auto broadcast = operand.getDefiningOp<BroadcastOp>())
      return broadcast.getSource();
    Value scalar = scalarOf(operand, builder);
    return small ? SplatOp::create(builder, withElement(small, scalar.getType()), scalar) : scalar;
  };
  SmallVector<Value> smaller = llvm::map_to_vector(op->getOperands(), shrink);
  return small ? computeThenExpand<BroadcastOp>(op, smaller, builder)
               : computeThenExpand<SplatOp>(op, smaller, builder);
}

static Replacement rearrangeUniform(Operation *op, ImplicitLocOpBuilder &builder) {
  Value source = op->getOperand(0);
  if (!isUniform(source) || !llvm::all_equal(op->getOperands()))
    return std::nullopt;
  Value splat = SplatOp::create(builder, op->getResult(0).getType(), scalarOf(source, builder));
  return SmallVector<Value>(op->getNumResults(), splat);
}

/// Converts a finite constant that the new type holds exactly, so that rounding plays no part.
static Replacement convertConstant(ConvertOp op, ImplicitLocOpBuilder &builder) {
  FloatAttr constant;
  if (!matchPattern(op.getSource(), m_Constant(&constant)))
    return std::nullopt;
  APFloat value = constant.getValue();
  bool inexact = false;
  auto type = cast<FloatType>(op.getType());
  value.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven, &inexact);
  if (inexact || value.isNaN() || (value.isInfinity() && type.getWidth() == 8))
    return std::nullopt;
  return with(arith::ConstantOp::create(builder, FloatAttr::get(type, value)).getResult());
}

/// Drops a mask that is always true. Returns whether it is always false.
template <typename AccessOp>
static bool simplifyMask(AccessOp op) {
  std::optional<int64_t> constant = op.getMask() ? constantInteger(op.getMask()) : std::nullopt;
  if (constant.value_or(0) != 0)
    op.getMaskMutable().clear();
  return constant == 0;
}

static Replacement simplifyLoad(LoadOp op, ImplicitLocOpBuilder &builder) {
  bool loadsNothing = simplifyMask(op);
  if (loadsNothing && op.getOther())
    return with(op.getOther());
  if (loadsNothing && !holdsPointers(op))
    return with(arith::ConstantOp::create(builder, builder.getZeroAttr(op.getType())).getResult());
  if (op.getOther() && (!op.getMask() || isAllZeroBits(op.getOther())))
    op.getOtherMutable().clear();
  return std::nullopt;
}

static Replacement splitJoined(SplitOp op, ImplicitLocOpBuilder &builder) {
  if (auto join = op.getSource().getDefiningOp<JoinOp>())
    return with(join->getOperands());
  return rearrangeUniform(op, builder);
}

/// A promise about a constant adds nothing, and would hide that it is one.
static Replacement dropIdleHint(HintOp op) {
  return constantInteger(op.getSource()) ? with(op.getSource()) : std::nullopt;
}

//   x - 3        ==>  x + -3
//   (x + 3) + 4  ==>  x + 7
static Replacement gatherConstants(Operation *op, ImplicitLocOpBuilder &builder) {
  std::optional<uint64_t> amount = constantInteger(op->getOperand(1));
  if (!amount)
    return std::nullopt;
  Value rest = op->getOperand(0);
  if (isa<arith::SubIOp>(op)) {
    amount = -*amount;
  } else if (auto inner = rest.getDefiningOp<arith::AddIOp>();
             inner && constantInteger(inner.getRhs())) {
    *amount += *constantInteger(inner.getRhs());
    rest = inner.getLhs();
  } else {
    return std::nullopt;
  }
  Value constant =
      integerConstant(builder, static_cast<int64_t>(*amount), elementBits(rest.getType()));
  return with(arith::AddIOp::create(builder, rest, constant).getResult());
}

Replacement rewriteOp(Operation *op, ImplicitLocOpBuilder &builder) {
  auto eraseIf = [](bool idle) { return idle ? with({}) : std::nullopt; };
  if (op->hasTrait<OpTrait::Elementwise>() && !isa<HintOp, InlineAsmOp>(op) &&
      op->getNumResults() == 1 && op->getNumOperands() != 0 && isTile(op->getResult(0)))
    return shrinkElementwise(op, builder);
  return TypeSwitch<Operation *, Replacement>(op)
      .Case<BroadcastOp, ReshapeOp, PermuteOp, JoinOp>(
          [&](auto) { return rearrangeUniform(op, builder); })
      .Case<arith::AddIOp, arith::SubIOp>([&](auto) { return gatherConstants(op, builder); })
      .Case([&](SliceOp slice) {
        Value recomputed = recomputeIndexTile(slice, builder);
        return recomputed ? with(recomputed) : std::nullopt;
      })
      .Case([&](SplitOp split) { return splitJoined(split, builder); })
      .Case([&](ConvertOp convert) { return convertConstant(convert, builder); })
      .Case([&](HintOp hint) { return dropIdleHint(hint); })
      .Case([&](LoadOp load) { return simplifyLoad(load, builder); })
      .Case([&](StoreOp store) { return eraseIf(simplifyMask(store)); })
      .Case([&](AtomicOp atomic) {
        simplifyMask(atomic);
        return std::nullopt;
      })
      .Case<AssumeOp, AssertOp>([&](auto check) {
        return eraseIf(constantInteger(check.getCondition()).value_or(0) != 0);
      })
      .Default(Replacement());
}

/// Moves the block's ops to just before `op`, and gives what the block yields.
static Replacement inlineBlock(Block *block, ValueRange arguments, Operation *op) {
  if (!block)
    return with({});
  for (auto [argument, value] : llvm::zip_equal(block->getArguments(), arguments))
    argument.replaceAllUsesWith(value);
  op->getBlock()->getOperations().splice(op->getIterator(), block->getOperations(), block->begin(),
                                         block->getTerminator()->getIterator());
  return with(block->getTerminator()->getOperands());
}

Replacement inlineKnownPath(Operation *op) {
  if (auto branch = dyn_cast<scf::IfOp>(op))
    if (std::optional<int64_t> condition = constantInteger(branch.getCondition()))
      return inlineBlock(*condition ? branch.thenBlock() : branch.elseBlock(), {}, op);

  auto loop = dyn_cast<scf::ForOp>(op);
  if (!loop)
    return std::nullopt;
  std::optional<int64_t> lower = constantInteger(loop.getLowerBound());
  std::optional<int64_t> upper = constantInteger(loop.getUpperBound());
  std::optional<int64_t> step = constantInteger(loop.getStep());
  if (lower && upper && *lower >= *upper)
    return with(loop.getInitArgs());
  if (!lower || !upper || !step || __int128_t{*lower} + *step < *upper)
    return std::nullopt;
  SmallVector<Value> arguments = {loop.getLowerBound()};
  llvm::append_range(arguments, loop.getInitArgs());
  return inlineBlock(loop.getBody(), arguments, op);
}

static bool forward(Value from, Value to) {
  bool used = !from.use_empty();
  from.replaceAllUsesWith(to);
  return used;
}

/// A counter that keeps pace with the loop's index is that index plus a constant distance. Saying
/// so lets expressions of the two be merged.
static bool forwardCounter(scf::ForOp loop, Value carried) {
  std::optional<Recurrence> counter = recurrenceOf(carried);
  if (!counter || counter->increments.size() != 1 ||
      carried.getType() != loop.getStep().getType() ||
      counter->increments[0].amount != loop.getStep() || counter->increments[0].subtracted)
    return false;
  auto builder = ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), loop.getBody());
  Value distance = arith::SubIOp::create(builder, counter->initial, loop.getLowerBound());
  return forward(carried, arith::AddIOp::create(builder, loop.getInductionVar(), distance));
}

static bool forwardUnchanged(scf::ForOp loop) {
  bool changed = false;
  for (Value carried : loop.getRegionIterArgs())
    changed |= forwardCounter(loop, carried);
  for (auto [initial, carried, next, result] :
       llvm::zip_equal(loop.getInitArgs(), loop.getRegionIterArgs(), loop.getYieldedValues(),
                       loop.getResults()))
    if (next == carried || next == initial) {
      changed |= forward(carried, initial);
      changed |= forward(result, initial);
    }
  return changed;
}

static bool forwardUnchanged(scf::WhileOp loop) {
  bool changed = false;
  OperandRange forwarded = loop.getConditionOp().getArgs();
  for (auto [initial, carried, next] : llvm::zip_equal(loop.getInits(), loop.getBeforeArguments(),
                                                       loop.getYieldOp().getOperands())) {
    auto received = dyn_cast<BlockArgument>(next);
    if (next == initial || (received && received.getOwner() == loop.getAfterBody() &&
                            forwarded[received.getArgNumber()] == carried))
      changed |= forward(carried, initial);
  }
  for (auto [value, received, result] :
       llvm::zip_equal(forwarded, loop.getAfterArguments(), loop.getResults()))
    if (value.getParentBlock() != loop.getBeforeBody()) {
      changed |= forward(received, value);
      changed |= forward(result, value);
    }
  return changed;
}

/// A result that both branches take from outside needs no branch.
static bool forwardUnchanged(scf::IfOp branch) {
  bool changed = false;
  ImplicitLocOpBuilder builder(branch.getLoc(), branch);
  for (OpResult result : branch.getResults()) {
    Value a = branch.thenYield().getOperand(result.getResultNumber());
    Value b = branch.elseYield().getOperand(result.getResultNumber());
    if (result.use_empty() || a.getParentBlock() == branch.thenBlock() ||
        b.getParentBlock() == branch.elseBlock())
      continue;
    if (a == b)
      changed |= forward(result, a);
    else if (!isTile(result))
      changed |= forward(result, arith::SelectOp::create(builder, branch.getCondition(), a, b));
  }
  return changed;
}

bool forwardUnchanged(Operation *op) {
  return TypeSwitch<Operation *, bool>(op)
      .Case<scf::ForOp, scf::WhileOp, scf::IfOp>(
          [](auto control) { return forwardUnchanged(control); })
      .Default(false);
}

} // namespace despina::tile
