#include "gpu/analysis/DependenceSlice.h"

using namespace mlir;

namespace despina::gpu {

static bool isDivisible(Operation *op) { return isa<scf::ForOp, scf::IfOp>(op); }

/// A kernel's body covers all, which saves a climb as long as the nest is deep.
static bool covers(Region &scope, Region *region) {
  return region && (isa<func::FuncOp>(scope.getParentOp()) || scope.isAncestor(region));
}

void DependenceSlice::add(Operation *op) {
  visit(op);
  drain();
}

void DependenceSlice::add(Value value) {
  worklist.push_back(value);
  drain();
}

void DependenceSlice::drain() {
  while (!worklist.empty())
    visit(worklist.pop_back_val());
}

void DependenceSlice::visit(Operation *op) {
  if (ops.contains(op) || !covers(scope, op->getParentRegion()))
    return;
  ops.insert(op);
  visit(op->getParentOp());
  if (isDivisible(op)) {
    llvm::append_range(worklist, op->getOperands().take_front(isa<scf::ForOp>(op) ? 3 : 1));
    return;
  }
  llvm::append_range(worklist, op->getOperands());
  for (Region &region : op->getRegions()) {
    for (Operation &nested : region.getOps()) {
      // The ops of other regions stay or go on their own merits, but for the terminators.
      if (nested.hasTrait<OpTrait::IsTerminator>())
        visit(&nested);
    }
  }
}

void DependenceSlice::visit(Value value) {
  if (!covers(scope, value.getParentRegion()) || !values.insert(value).second)
    return;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
    if (loop && argument != loop.getInductionVar())
      worklist.append({loop.getTiedLoopInit(argument)->get(),
                       loop.getTiedLoopYieldedValue(argument)->get(),
                       loop.getTiedLoopResult(argument)});
    return;
  }
  auto result = cast<OpResult>(value);
  visit(result.getOwner());
  if (auto loop = dyn_cast<scf::ForOp>(result.getOwner()))
    worklist.push_back(loop.getRegionIterArg(result.getResultNumber()));
  if (auto branch = dyn_cast<scf::IfOp>(result.getOwner()))
    for (scf::YieldOp yield : {branch.thenYield(), branch.elseYield()})
      worklist.push_back(yield.getOperand(result.getResultNumber()));
}

SmallVector<Operation *> DependenceSlice::operations() const {
  SmallVector<Operation *> ordered;
  scope.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (contains(op))
      ordered.push_back(op);
  });
  return ordered;
}

BitVector DependenceSlice::keptResults(Operation *op) const {
  BitVector kept;
  for (Value result : op->getResults())
    kept.push_back(contains(result));
  return kept;
}

template <typename Range>
static SmallVector<Value> select(Range all, const BitVector &kept) {
  return llvm::map_to_vector(kept.set_bits(), [&](unsigned index) -> Value { return all[index]; });
}

/// A loop or conditional like `op`, with empty regions and only the kept results.
static Operation *createShell(OpBuilder &builder, Operation *op, const BitVector &kept) {
  SmallVector<Value> operands(op->getOperands().take_front(isa<scf::ForOp>(op) ? 3 : 1));
  if (auto loop = dyn_cast<scf::ForOp>(op))
    operands.append(select(loop.getInitArgs(), kept));
  SmallVector<Value> results = select(op->getResults(), kept);
  OperationState state(op->getLoc(), op->getName(), operands, ValueRange(results).getTypes(),
                       op->getAttrs());
  for (unsigned count = 0; count < op->getNumRegions(); ++count)
    state.addRegion();
  return builder.create(state);
}

void DependenceSlice::clone(OpBuilder &builder, IRMapping &mapping) const {
  cloneBlock(scope.front(), builder, mapping);
}

void DependenceSlice::cloneBlock(Block &block, OpBuilder &builder, IRMapping &mapping) const {
  auto mapped = [&](Value value) { return mapping.lookupOrDefault(value); };
  for (Operation &op : block.without_terminator()) {
    if (!contains(&op))
      continue;
    if (!isDivisible(&op)) {
      builder.clone(op, mapping);
      continue;
    }
    BitVector kept = keptResults(&op);
    Operation *copy = createShell(builder, &op, kept);
    copy->setOperands(llvm::map_to_vector(copy->getOperands(), mapped));
    mapping.map(select(op.getResults(), kept), copy->getResults());
    for (auto [from, to] : llvm::zip(op.getRegions(), copy->getRegions())) {
      if (from.empty())
        continue;
      OpBuilder inner = OpBuilder::atBlockEnd(&to.emplaceBlock());
      for (BlockArgument argument : from.getArguments())
        if (argument.getArgNumber() == 0 || kept[argument.getArgNumber() - 1])
          mapping.map(argument, to.addArgument(argument.getType(), argument.getLoc()));
      cloneBlock(from.front(), inner, mapping);
      SmallVector<Value> yielded = select(from.front().getTerminator()->getOperands(), kept);
      scf::YieldOp::create(inner, op.getLoc(), llvm::map_to_vector(yielded, mapped));
    }
  }
}

void DependenceSlice::eraseRest() { eraseIn(scope.front()); }

// Going backward erases every user before what it uses.
void DependenceSlice::eraseIn(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (op.hasTrait<OpTrait::IsTerminator>())
      continue;
    if (!contains(&op)) {
      op.erase();
      continue;
    }
    BitVector kept = isDivisible(&op) ? keptResults(&op) : BitVector();
    for (Region &region : op.getRegions()) {
      if (region.empty())
        continue;
      if (!kept.all())
        region.front().getTerminator()->eraseOperands(BitVector(kept).flip());
      eraseIn(region.front());
    }
    if (!kept.all())
      narrow(&op, kept);
  }
}

void DependenceSlice::narrow(Operation *op, const BitVector &kept) {
  OpBuilder builder(op);
  Operation *narrowed = createShell(builder, op, kept);
  for (auto [from, to] : llvm::zip(op->getRegions(), narrowed->getRegions()))
    to.takeBody(from);
  if (isa<scf::ForOp>(op))
    for (unsigned index = kept.size(); index > 0; --index)
      if (!kept[index - 1])
        narrowed->getRegion(0).eraseArgument(index);
  for (auto [from, to] : llvm::zip(select(op->getResults(), kept), narrowed->getResults()))
    from.replaceAllUsesWith(to);
  op->erase();
}

} // namespace despina::gpu
