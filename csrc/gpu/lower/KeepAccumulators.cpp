// KeepAccumulators: leave an accumulator in tensor memory from one product to the next.
//
//   for i in 0..n carrying x:             t = tensor_alloc; store(x, t)
//     t = tensor_alloc                    for i in 0..n:
//     store(f(x), t)               ==>      store(f(load(t)), t)
//     tensor_mma(a, b, t)                   tensor_mma(a, b, t)
//     x = load(t)                         x = load(t)
//
// Where `f` does nothing, as in a matmul, its load and store go too. Where it does something, as
// in attention, the accumulator takes registers only for that long.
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

/// Removes each store of a tile that only goes from one buffer to the same, or to a new one.
void forwardStores(Block &block) {
  for (TensorStoreOp store : llvm::make_early_inc_range(block.getOps<TensorStoreOp>())) {
    auto load = store.getValue().getDefiningOp<TensorLoadOp>();
    if (!load || load->getBlock() != &block)
      continue;
    Value from = load.getSource(), to = store.getDestination();
    bool staysPut = false;
    if (from == to) {
      auto isBetween = [&](Operation *user) {
        return user->getBlock() == &block && load->isBeforeInBlock(user) &&
               user->isBeforeInBlock(store);
      };
      staysPut = llvm::none_of(to.getUsers(), [&](Operation *user) {
        Operation *here = block.findAncestorOpInBlock(*user);
        return here && isBetween(here);
      });
    }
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
  Value unused = arith::ConstantOp::create(builder, loc, builder.getZeroAttr(carried.getType()));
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
      auto last = loop.getTiedLoopYieldedValue(carried)->get().getDefiningOp<TensorLoadOp>();
      if (!endsBuffer(last, *block))
        continue;
      context.remark(last, fastpath::ResidentAccumulators, "resident",
                     "its accumulator stays in tensor memory for the whole loop");
      carryInTensorMemory(loop, carried, last);
    }
    forwardStores(*block);
  }
  eraseDeadCode(kernel);
}

} // namespace despina::gpu
