// CheckLifetimes: refuse a kernel that needs two buffers, or two tensor maps, from one op at once.
//
// Each such op has one place, which it fills anew in every iteration:
//
//   for: new = alloc; use(old); old = new          `old` is already `new`
//
// Requires: tensor maps placed.
#include "gpu/Passes.h"
#include "tile/analysis/Incoming.h"

using namespace mlir;

namespace despina::gpu {

/// The values that `value` may be, or be a view of.
static SmallVector<Value> sourcesOf(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<SubviewOp>(op))
    return {op->getOperand(0)};
  if (isa_and_nonnull<arith::SelectOp>(op))
    return SmallVector<Value>(op->getOperands().drop_front());
  return tile::incomingValues(value);
}

/// The values that may hold what `maker` made in an earlier iteration.
static SetVector<Value> earlierResultsOf(Operation *maker, Operation *loop) {
  SetVector<Value> any, earlier;
  any.insert(maker->getResult(0));
  auto follow = [&](Value value) {
    for (Value source : sourcesOf(value)) {
      if (any.contains(source))
        any.insert(value);
      const bool comesRound = isa<BlockArgument>(value) && any.contains(source) &&
                              value.getParentRegion()->isAncestor(maker->getParentRegion());
      if (comesRound || earlier.contains(source))
        earlier.insert(value);
    }
  };
  for (size_t known = 0;
       std::exchange(known, any.size() + earlier.size()) != any.size() + earlier.size();)
    loop->walk([&](Operation *op) {
      llvm::for_each(op->getResults(), follow);
      for (Region &region : op->getRegions())
        if (!region.empty())
          llvm::for_each(region.getArguments(), follow);
    });
  return earlier;
}

/// A use of `value`, as it is when `maker` runs, that may come later.
static Operation *useAfter(Operation *maker, Value value) {
  Operation *around = value.getParentBlock()->findAncestorOpInBlock(*maker);
  Operation *definition = value.getDefiningOp();
  if (!around || (definition && !definition->isBeforeInBlock(around)))
    return nullptr;
  for (Operation *op = maker;; op = op->getParentOp()) {
    for (Operation *user : value.getUsers())
      if (Operation *peer = op->getBlock()->findAncestorOpInBlock(*user);
          peer && (op->isBeforeInBlock(peer) ||
                   (op != around && isa<LoopLikeOpInterface>(op->getParentOp()))))
        return user;
    if (op == around)
      return nullptr;
  }
}

void checkLifetimes(func::FuncOp kernel, Context &) {
  kernel.walk([](Operation *maker) {
    if (!isa<AllocOp, BuildTensorMapOp>(maker))
      return;
    Operation *outermost = nullptr;
    for (Operation *op = maker; (op = op->getParentOfType<LoopLikeOpInterface>());)
      outermost = op;
    if (!outermost)
      return;
    const std::string what = isa<AllocOp>(maker) ? "buffer" : "descriptor";
    for (Value value : earlierResultsOf(maker, outermost))
      if (useAfter(maker, value))
        throw KernelError("this " + what + " takes the place of the one from an earlier " +
                              "iteration, which is still needed\nhelp: make a second " + what +
                              " at another line, and let the two take turns",
                          tile::sourceStack(maker->getLoc()));
  });
}

} // namespace despina::gpu
