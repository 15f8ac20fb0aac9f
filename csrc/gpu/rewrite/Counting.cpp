#include "gpu/rewrite/Counting.h"

#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

/// Replaces a loop or a branch by one with one more result. Its terminators do not yet give that.
static Operation *withOneMoreResult(Operation *op, Value initial) {
  OperationState state(op->getLoc(), op->getName(), op->getOperands(), op->getResultTypes(),
                       op->getAttrs());
  state.addTypes(initial.getType());
  if (!isa<scf::IfOp>(op))
    state.addOperands(initial);
  OpBuilder builder(op);
  for (Region &old : op->getRegions()) {
    Region &region = *state.addRegion();
    region.takeBody(old);
    if (region.empty()) {
      OpBuilder inside(op->getContext());
      inside.setInsertionPointToEnd(&region.emplaceBlock());
      scf::YieldOp::create(inside, op->getLoc());
    }
  }
  Operation *widened = builder.create(state);
  op->replaceAllUsesWith(widened->getResults().drop_back());
  op->erase();
  return widened;
}

/// Passes the count through `op`, which holds `block`. Returns the count after it.
static Value countThrough(Operation *op, Value before, Block &block, Value &runs) {
  op = withOneMoreResult(op, before);
  for (Region &region : op->getRegions()) {
    Block &body = region.front();
    Operation *end = body.getTerminator();
    Value count = isa<scf::IfOp>(op) ? before : body.addArgument(before.getType(), op->getLoc());
    if (&body == &block) {
      OpBuilder builder(end);
      runs = count;
      count = arith::AddIOp::create(builder, op->getLoc(), count,
                                    constantIndex(builder, op->getLoc(), 1));
    } else if (Operation *inner = body.findAncestorOpInBlock(*block.getParentOp())) {
      count = countThrough(inner, count, block, runs);
    }
    end->insertOperands(end->getNumOperands(), count);
  }
  return op->getResults().back();
}

Value countRuns(Block &block) {
  Operation *outermost = nullptr;
  for (Operation *op = block.getParentOp(); op; op = op->getParentOp())
    outermost = isa<LoopLikeOpInterface>(op) ? op : outermost;
  OpBuilder builder(outermost ? outermost : &block.front());
  Value runs = constantIndex(builder, block.getParentOp()->getLoc(), 0);
  if (outermost)
    countThrough(outermost, runs, block, runs);
  return runs;
}

} // namespace despina::gpu
