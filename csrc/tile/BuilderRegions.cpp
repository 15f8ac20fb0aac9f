// The builder's blocks, and the ops that own them: conditionals, loops, reductions and scans.
#include "tile/BuilderState.h"
#include "tile/ir/LoopAttributes.h"

namespace despina::tile {

namespace scf = mlir::scf;
using ValueList = llvm::SmallVector<mlir::Value>;

namespace {

template <typename Terminator, typename... Operands>
Terminator terminate(mlir::Block *block, mlir::Location location, const Operands &...operands) {
  mlir::OpBuilder atEnd(location.getContext()); // A block without a parent has no context.
  atEnd.setInsertionPointToEnd(block);
  return Terminator::create(atEnd, location, operands...);
}

/// Gives each null entry of `values` the next of `results`.
Builder::Values fillGaps(ValueList values, mlir::ValueRange results) {
  auto next = results.begin();
  for (mlir::Value &value : values)
    if (!value)
      value = *next++;
  return wrapAll(values);
}

/// Which of a loop's values change. A descriptor, say, is carried whole and never does.
struct Carried {
  Carried(const ValueList &initial, mlir::ValueRange arguments, scf::YieldOp yield) {
    for (auto [first, argument, next] : llvm::zip_equal(initial, arguments, yield.getOperands())) {
      bool isInvariant = next == argument || next == first;
      invariant.push_back(isInvariant ? first : mlir::Value());
      if (!isInvariant)
        changing.push_back(first);
    }
    for (size_t index : llvm::reverse(llvm::seq(initial.size())))
      if (invariant[index])
        yield->eraseOperand(index);
  }

  void removeInvariantArguments(mlir::Block *block, unsigned firstCarried) const {
    for (size_t index : llvm::reverse(llvm::seq(invariant.size())))
      if (invariant[index]) {
        block->getArgument(firstCarried + index).replaceAllUsesWith(invariant[index]);
        block->eraseArgument(firstCarried + index);
      }
  }

  /// Per value: itself if it is invariant, else null.
  ValueList invariant;
  /// The initial values of the others.
  ValueList changing;
};

/// The kernel parameter that `pointer` is evidently derived from, or null.
mlir::Value parameterBehind(mlir::Value pointer) {
  while (mlir::Operation *op = pointer.getDefiningOp()) {
    if (auto branch = llvm::dyn_cast<scf::IfOp>(op))
      pointer =
          branch.thenYield().getOperand(llvm::cast<mlir::OpResult>(pointer).getResultNumber());
    else if (llvm::isa<OffsetOp, SplatOp, BroadcastOp, ReshapeOp, SliceOp, HintOp>(op))
      pointer = op->getOperand(0);
    else
      return {};
  }
  mlir::Operation *owner = pointer.getParentBlock()->getParentOp();
  return llvm::isa_and_nonnull<mlir::func::FuncOp>(owner) ? pointer : mlir::Value();
}

void setHints(mlir::Operation *loop, const Builder::LoopHints &hints) {
  mlir::Builder attributes(loop);
  if (hints.numStages)
    loop->setAttr(NumStagesAttr, attributes.getI32IntegerAttr(static_cast<int>(*hints.numStages)));
  if (hints.flatten)
    loop->setAttr(FlattenAttr, attributes.getUnitAttr());
  if (hints.warpSpecialize)
    loop->setAttr(WarpSpecializeAttr, attributes.getUnitAttr());
  if (hints.unrollFactor > 1)
    loop->setAttr(UnrollAttr, attributes.getI64IntegerAttr(hints.unrollFactor));
}

} // namespace

void Builder::State::attach(Block block, mlir::Region &region) {
  detached.remove(unwrap(block));
  region.dropAllReferences();
  region.getBlocks().clear();
  region.push_back(unwrap(block));
}

Builder::Block Builder::newBlock() {
  auto *block = new mlir::Block;
  state->detached.insert(block);
  return {block};
}

Builder::Value Builder::addArgument(Block block, Type type) {
  return wrap(unwrap(block)->addArgument(unwrap(type), state->location));
}

Builder::Inside::Inside(Builder &builder, Block block)
    : builder(builder), outer{builder.state->ops.getInsertionBlock()} {
  builder.state->ops.setInsertionPointToEnd(unwrap(block));
}

Builder::Inside::~Inside() { builder.state->ops.setInsertionPointToEnd(unwrap(outer)); }

void Builder::inlineBlock(Block block) {
  mlir::Block *current = state->ops.getInsertionBlock();
  current->getOperations().splice(current->end(), unwrap(block)->getOperations());
}

bool Builder::onlyComputes(Block block) const {
  mlir::WalkResult walk = unwrap(block)->walk([](mlir::Operation *op) {
    // The walk looks inside an op with regions.
    bool isAllowed =
        op->getNumRegions() > 0 || llvm::isa<LoadOp, AssertOp>(op) || mlir::isMemoryEffectFree(op);
    return isAllowed ? mlir::WalkResult::advance() : mlir::WalkResult::interrupt();
  });
  return !walk.wasInterrupted();
}

bool Builder::isUsed(Value value) const { return !unwrap(value).use_empty(); }

bool Builder::isInCurrentBlock(Value value) const {
  return unwrap(value).getParentBlock() == state->ops.getInsertionBlock();
}

Builder::Value Builder::placeholderFor(Value handle, Block block) {
  mlir::Value value = unwrap(handle);
  if (value.getParentBlock() != unwrap(block))
    return handle;
  mlir::Type element = mlir::getElementTypeOrSelf(value);
  if (!element.isIntOrFloat() && !llvm::isa<PointerType>(element))
    return wrap(
        state->create<mlir::UnrealizedConversionCastOp>(element, mlir::ValueRange()).getResult(0));
  mlir::Value scalar;
  if (!llvm::isa<PointerType>(element))
    scalar = state->constant(state->ops.getZeroAttr(element));
  else if (!(scalar = parameterBehind(value))) // A null pointer would hide the real one's target.
    scalar = state->create<PointerCastOp>(element, unwrap(integerConstant(integerType(64), 0)));
  if (element == value.getType())
    return wrap(scalar);
  return wrap(state->create<SplatOp>(value.getType(), scalar));
}

Builder::Values Builder::ifElse(Value condition, const Body &whenTrue, const Body &whenFalse) {
  Value yes = integerConstant(integerType(1), 1), no = integerConstant(integerType(1), 0);
  ValueList known, trueYields, falseYields;
  llvm::DenseMap<std::pair<mlir::Value, mlir::Value>, unsigned> resultFor;
  for (auto [first, second] : llvm::zip_equal(whenTrue.yields, whenFalse.yields)) {
    if (first == second) {
      known.push_back(unwrap(first));
    } else if (first == yes && second == no) {
      known.push_back(unwrap(condition));
    } else {
      known.emplace_back();
      if (resultFor.try_emplace({unwrap(first), unwrap(second)}, trueYields.size()).second) {
        trueYields.push_back(unwrap(first));
        falseYields.push_back(unwrap(second));
      }
    }
  }
  bool needsElse = !trueYields.empty() || !unwrap(whenFalse.block)->empty();
  if (!needsElse && unwrap(whenTrue.block)->empty())
    return wrapAll(known);

  auto op = state->create<scf::IfOp>(mlir::ValueRange(trueYields).getTypes(), unwrap(condition),
                                     /*addThenBlock=*/false, /*addElseBlock=*/false);
  terminate<scf::YieldOp>(unwrap(whenTrue.block), state->location, trueYields);
  state->attach(whenTrue.block, op.getThenRegion());
  if (needsElse) {
    terminate<scf::YieldOp>(unwrap(whenFalse.block), state->location, falseYields);
    state->attach(whenFalse.block, op.getElseRegion());
  }
  for (auto [value, first, second] : llvm::zip_equal(known, whenTrue.yields, whenFalse.yields))
    if (!value)
      value = op.getResult(resultFor.at({unwrap(first), unwrap(second)}));
  return wrapAll(known);
}

Builder::Values Builder::forLoop(Value lower, Value upper, Value step, const Values &initial,
                                 const Body &body, const LoopHints &hints) {
  mlir::Block *block = unwrap(body.block);
  auto yield = terminate<scf::YieldOp>(block, state->location, unwrap(body.yields));
  Carried carried(unwrap(initial), block->getArguments().drop_front(), yield);
  carried.removeInvariantArguments(block, 1);

  auto op = state->create<scf::ForOp>(unwrap(lower), unwrap(upper), unwrap(step), carried.changing);
  state->attach(body.block, op.getRegion());
  setHints(op, hints);
  return fillGaps(carried.invariant, op.getResults());
}

Builder::Values Builder::whileLoop(const Values &initial, Block test, Value condition,
                                   const Body &body, const LoopHints *counted) {
  mlir::Block *before = unwrap(test), *after = unwrap(body.block);
  auto decision =
      terminate<scf::ConditionOp>(before, state->location, unwrap(condition), mlir::ValueRange());
  auto yield = terminate<scf::YieldOp>(after, state->location, unwrap(body.yields));
  Carried carried(unwrap(initial), after->getArguments(), yield);
  carried.removeInvariantArguments(before, 0);
  carried.removeInvariantArguments(after, 0);
  decision.getArgsMutable().assign(before->getArguments());

  auto op = state->create<scf::WhileOp>(before->getArgumentTypes(), carried.changing);
  state->attach(test, op.getBefore());
  state->attach(body.block, op.getAfter());
  if (counted) {
    setHints(op, *counted);
    op->setAttr(CountedAttr, state->ops.getUnitAttr());
  }
  return fillGaps(carried.invariant, op.getResults());
}

Builder::Values Builder::reduce(const Values &sources, unsigned axis, const Body &combiner) {
  auto types = llvm::map_to_vector(unwrap(sources), [&](mlir::Value source) {
    llvm::SmallVector<int64_t> shape(shapeOf(source.getType()));
    shape.erase(shape.begin() + axis);
    return unwrap(tileType(shape, wrap(mlir::getElementTypeOrSelf(source))));
  });
  auto op = state->create<ReduceOp>(types, unwrap(sources), axis);
  terminate<YieldOp>(unwrap(combiner.block), state->location, unwrap(combiner.yields));
  state->attach(combiner.block, op.getCombiner());
  return wrapAll(op.getResults());
}

Builder::Values Builder::scan(const Values &sources, unsigned axis, bool reverse,
                              const Body &combiner) {
  ValueList values = unwrap(sources);
  auto op = state->create<ScanOp>(mlir::ValueRange(values).getTypes(), values, axis, reverse);
  terminate<YieldOp>(unwrap(combiner.block), state->location, unwrap(combiner.yields));
  state->attach(combiner.block, op.getCombiner());
  return wrapAll(op.getResults());
}

} // namespace despina::tile
