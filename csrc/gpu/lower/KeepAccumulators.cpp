// KeepAccumulators: leave an accumulator in tensor memory from one product to the next.
//
//   for i in 0..n carrying x:             t = tensor_alloc; store(x, t)
//     t = tensor_alloc                    for i in 0..n:
//     store(f(x), t)               ==>      store(f(load(t)), t)
//     tensor_mma(a, b, t)                   tensor_mma(a, b, t)
//     x = load(t)                         x = load(t)
//
// Where `f` does nothing, as in a matmul, its load and store go too. Where it does something, as
// in attention, the accumulator takes registers only for that long. A branch that multiplies, or
// that stores a finished result and starts afresh, touches the accumulator only in that arm.
//
// Requires: dots lowered; no layouts assigned.
#include "gpu/Passes.h"
#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// The ops of `block` that use `value` or hold a use of it, in order.
SmallVector<Operation *> usersIn(Block &block, Value value) {
  SmallVector<Operation *> users;
  for (Operation *user : value.getUsers())
    users.push_back(block.findAncestorOpInBlock(*user));
  llvm::sort(users, [](Operation *one, Operation *other) { return one->isBeforeInBlock(other); });
  return users;
}

/// Whether `load` is the last use of a buffer that `block` allocates.
bool endsBuffer(TensorLoadOp load, Block &block) {
  return load && load.getSource().getParentBlock() == &block &&
         usersIn(block, load.getSource()).back() == load;
}

/// `first` and `last` are in one block.
bool isUsedBetween(Value buffer, Operation *first, Operation *last) {
  return llvm::any_of(buffer.getUsers(), [&](Operation *user) {
    user = first->getBlock()->findAncestorOpInBlock(*user);
    return user && first->isBeforeInBlock(user) && user->isBeforeInBlock(last);
  });
}

/// Removes each store of a tile that only goes from one buffer to the same, or to a new one.
void forwardStores(Block &block) {
  for (TensorStoreOp store : llvm::make_early_inc_range(block.getOps<TensorStoreOp>())) {
    auto load = store.getValue().getDefiningOp<TensorLoadOp>();
    if (!load || load->getBlock() != &block)
      continue;
    Value from = load.getSource(), to = store.getDestination();
    bool staysPut = from == to && !isUsedBetween(to, load, store);
    bool isTakenOver = !staysPut && from.getType() == to.getType() && endsBuffer(load, block) &&
                       to.getParentBlock() == &block && usersIn(block, to).front() == store;
    if (!staysPut && !isTakenOver)
      continue;
    store.erase();
    if (isTakenOver) {
      to.replaceAllUsesWith(from);
      to.getDefiningOp()->erase();
    }
    if (load->use_empty())
      load.erase();
  }
}

Value unusedLike(OpBuilder &builder, Value tile) {
  return arith::ConstantOp::create(builder, tile.getLoc(), builder.getZeroAttr(tile.getType()));
}

/// If an arm gives a product for `result`, has both arms leave theirs in that product's buffer.
void joinInTensorMemory(scf::IfOp branch, OpResult result) {
  std::array<OpOperand *, 2> given{&branch.thenYield()->getOpOperand(result.getResultNumber()),
                                   &branch.elseYield()->getOpOperand(result.getResultNumber())};
  Value buffer;
  for (OpOperand *each : given)
    if (auto load = each->get().getDefiningOp<TensorLoadOp>();
        endsBuffer(load, *each->getOwner()->getBlock()) || endsBuffer(load, *branch->getBlock()))
      buffer = load.getSource();
  if (!buffer)
    return;
  if (buffer.getParentBlock() != branch->getBlock())
    buffer.getDefiningOp()->moveBefore(branch);
  OpBuilder builder(branch);
  Value unused = unusedLike(builder, result);
  for (OpOperand *each : given) {
    builder.setInsertionPoint(each->getOwner());
    TensorStoreOp::create(builder, buffer.getLoc(), each->get(), buffer);
    each->set(unused);
    forwardStores(*each->getOwner()->getBlock());
  }
  builder.setInsertionPointAfter(branch);
  result.replaceAllUsesWith(
      TensorLoadOp::create(builder, buffer.getLoc(), result.getType(), buffer));
}

/// Moves each load that only one branch needs into its arms.
void sinkIntoArms(Block &block) {
  for (TensorLoadOp load : llvm::to_vector(block.getOps<TensorLoadOp>())) {
    SmallVector<Operation *> readers = usersIn(block, load);
    auto branch = dyn_cast_if_present<scf::IfOp>(
        llvm::all_equal(readers) && !readers.empty() ? readers.front() : nullptr);
    if (!branch || isUsedBetween(load.getSource(), load, branch))
      continue;
    for (Region &arm : branch->getRegions()) {
      if (arm.empty())
        continue;
      OpBuilder builder = OpBuilder::atBlockBegin(&arm.front());
      load.getResult().replaceUsesWithIf(builder.clone(*load)->getResult(0), [&](OpOperand &use) {
        return arm.isAncestor(use.getOwner()->getParentRegion());
      });
      forwardStores(arm.front());
    }
    load.erase();
  }
}

void carryInTensorMemory(scf::ForOp loop, BlockArgument carried, TensorLoadOp last) {
  Block &body = *loop.getBody();
  Value buffer = last.getSource();
  Location loc = last.getLoc();
  Operation *first = usersIn(body, buffer).front();
  if (SmallVector<Operation *> readers = usersIn(body, carried);
      !readers.empty() && readers.front()->isBeforeInBlock(first))
    first = readers.front();

  OpBuilder builder(first);
  carried.replaceAllUsesWith(TensorLoadOp::create(builder, loc, carried.getType(), buffer));
  builder.setInsertionPointAfter(loop);
  loop.getTiedLoopResult(carried).replaceAllUsesWith(
      TensorLoadOp::create(builder, loc, carried.getType(), buffer));
  buffer.getDefiningOp()->moveBefore(loop);
  builder.setInsertionPoint(loop);
  TensorStoreOp::create(builder, loc, loop.getTiedLoopInit(carried)->get(), buffer);

  // What the loop carries in its place is dead code.
  Value unused = unusedLike(builder, carried);
  loop.getTiedLoopInit(carried)->set(unused);
  yieldFor(carried, unused);
  if (last->use_empty())
    last.erase();
}

} // namespace

void keepAccumulators(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::ResidentAccumulators) || !holds<TensorMmaOp>(kernel.getBody()))
    return;
  // Inner blocks come first, so an accumulator rises through a whole nest of loops.
  SmallVector<Block *> blocks;
  kernel.walk([&](Block *block) { blocks.push_back(block); });
  for (Block *block : blocks) {
    forwardStores(*block);
    auto loop = dyn_cast<scf::ForOp>(block->getParentOp());
    if (!loop)
      continue;
    for (BlockArgument carried : loop.getRegionIterArgs()) {
      OpOperand &next = *loop.getTiedLoopYieldedValue(carried);
      if (auto branch = next.get().getDefiningOp<scf::IfOp>();
          branch && branch->getBlock() == block)
        joinInTensorMemory(branch, cast<OpResult>(next.get()));
      auto last = next.get().getDefiningOp<TensorLoadOp>();
      if (!endsBuffer(last, *block))
        continue;
      context.remark(last, fastpath::ResidentAccumulators, "resident",
                     "its accumulator stays in tensor memory for the whole loop");
      carryInTensorMemory(loop, carried, last);
    }
    forwardStores(*block);
    sinkIntoArms(*block);
  }
  eraseDeadCode(kernel);
}

} // namespace despina::gpu
