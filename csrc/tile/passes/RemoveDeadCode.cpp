// RemoveDeadCode: keep only what a side effect depends on.
//
// Liveness spreads backward from the effects, so a value that a loop carries only to compute its
// own next value is dead, though it has a use.
//
//   %r:2 = for iter_args(%a, %b) { yield f(%a), g(%b) }; store %r#0
//     ==>  %r = for iter_args(%a) { yield f(%a) }; store %r
#include "tile/passes/Rewriting.h"

using namespace mlir;

namespace despina::tile {

namespace {

class Liveness {
public:
  explicit Liveness(func::FuncOp kernel) {
    kernel.walk([&](Operation *op) {
      bool isStructure = op->getNumRegions() != 0 || op->hasTrait<OpTrait::IsTerminator>();
      if (!isStructure && !wouldOpBeTriviallyDead(op))
        keep(op);
    });
    keepTerminators(kernel);
    // A work list, since chains of dependence can be deeper than the stack.
    for (size_t next = 0; next < values.size(); ++next)
      keepSourcesOf(values[next]);
  }

  bool isLive(Operation *op) const { return ops.contains(op); }

  BitVector deadAmong(ValueRange range) const {
    BitVector dead;
    for (Value value : range)
      dead.push_back(!values.contains(value));
    return dead;
  }

private:
  void keep(Operation *op) {
    if (isa<func::FuncOp>(op) || !ops.insert(op).second)
      return;
    keep(op->getParentOp());
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      values.insert_range(op->getOperands().take_front(loop.getNumControlOperands()));
    } else if (auto whileLoop = dyn_cast<scf::WhileOp>(op)) {
      values.insert(whileLoop.getConditionOp().getCondition());
    } else {
      values.insert_range(op->getOperands());
      if (!isa<scf::IfOp>(op))
        keepTerminators(op);
    }
  }

  void keepTerminators(Operation *op) {
    for (Region &region : op->getRegions())
      for (Block &block : region)
        if (block.mightHaveTerminator())
          keep(block.getTerminator());
  }

  void keepCarried(scf::ForOp loop, unsigned number) {
    values.insert_range(ArrayRef<Value>{loop.getInitArgs()[number], loop.getRegionIterArg(number),
                                        loop.getYieldedValues()[number], loop.getResult(number)});
  }

  void keepForwarded(scf::WhileOp loop, unsigned number) {
    values.insert_range(ArrayRef<Value>{loop.getConditionOp().getArgs()[number],
                                        loop.getAfterArguments()[number], loop.getResult(number)});
  }

  void keepSourcesOf(Value value) {
    auto argument = dyn_cast<BlockArgument>(value);
    Operation *owner = argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
    unsigned number = argument ? argument.getArgNumber() : cast<OpResult>(value).getResultNumber();
    keep(owner);
    if (auto loop = dyn_cast<scf::ForOp>(owner); loop && value != loop.getInductionVar()) {
      keepCarried(loop, argument ? number - 1 : number);
    } else if (auto whileLoop = dyn_cast<scf::WhileOp>(owner)) {
      if (!argument || argument.getOwner() == whileLoop.getAfterBody())
        return keepForwarded(whileLoop, number);
      values.insert(whileLoop.getInits()[number]);
      values.insert(whileLoop.getYieldOp().getOperand(number));
    } else if (auto branch = dyn_cast<scf::IfOp>(owner)) {
      values.insert(branch.thenYield().getOperand(number));
      values.insert(branch.elseYield().getOperand(number));
    }
  }

  DenseSet<Operation *> ops;
  SetVector<Value> values;
};

} // namespace

/// `dead`, for a list that has `count` more entries in front.
static BitVector shifted(const BitVector &dead, unsigned count) {
  BitVector result = dead;
  result.resize(dead.size() + count);
  return result <<= count;
}

static void eraseArguments(Block *block, const BitVector &dead) {
  for (unsigned number : dead.set_bits())
    block->getArgument(number).dropAllUses();
  block->eraseArguments(dead);
}

static void dropDeadValues(Operation *op, const Liveness &liveness) {
  BitVector dead = liveness.deadAmong(op->getResults());
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    loop.getBody()->getTerminator()->eraseOperands(dead);
    op->eraseOperands(shifted(dead, loop.getNumControlOperands()));
    eraseArguments(loop.getBody(), shifted(dead, 1));
  } else if (auto whileLoop = dyn_cast<scf::WhileOp>(op)) {
    BitVector deadInputs = liveness.deadAmong(whileLoop.getBeforeArguments());
    whileLoop.getYieldOp()->eraseOperands(deadInputs);
    whileLoop.getConditionOp()->eraseOperands(shifted(dead, 1));
    op->eraseOperands(deadInputs);
    eraseArguments(whileLoop.getBeforeBody(), deadInputs);
    eraseArguments(whileLoop.getAfterBody(), dead);
  } else if (dead.any()) {
    for (Region &branch : op->getRegions())
      branch.front().getTerminator()->eraseOperands(dead);
  }
  if (dead.none())
    return;

  SmallVector<Value> kept;
  for (unsigned number : dead.flip().set_bits())
    kept.push_back(op->getResult(number));
  Operation *smaller = rebuild(op, op->getOperands(), ValueRange(kept).getTypes());
  for (auto [before, after] : llvm::zip_equal(kept, smaller->getResults()))
    before.replaceAllUsesWith(after);
  op->dropAllUses();
  op->erase();
}

static void sweep(Operation *parent, const Liveness &liveness) {
  for (Region &region : parent->getRegions())
    for (Block &block : region)
      for (Operation &op : llvm::make_early_inc_range(block)) {
        if (!liveness.isLive(&op) && !op.hasTrait<OpTrait::IsTerminator>()) {
          op.dropAllUses();
          op.erase();
        } else if (op.getNumRegions() != 0) {
          sweep(&op, liveness);
        }
      }
}

void removeDeadCode(func::FuncOp kernel) {
  Liveness liveness(kernel);
  sweep(kernel, liveness);
  SmallVector<Operation *> structured;
  kernel.walk([&](Operation *op) {
    if (isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op))
      structured.push_back(op);
  });
  for (Operation *op : structured)
    dropDeadValues(op, liveness);
}

} // namespace despina::tile
