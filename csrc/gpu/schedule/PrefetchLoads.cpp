// PrefetchLoads: issue a loop's remaining loads one iteration early, into registers.
//
//                                     next = load(index(0))
//   for i in 0..n:                    for i in 0..n:
//     picked = load(index(i))    ==>    picked = next
//     copy(rows + picked)               copy(rows + picked)
//                                       next = load(index(i + 1))
//
// These are gather indices, scalars, tiles too poorly aligned for cp.async, and the vectors of a
// recurrence. It runs once layouts are assigned, when an index that two tiles need has become one
// load for each.
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"
#include "gpu/analysis/Recurrences.h"
#include "gpu/rewrite/Lookahead.h"
#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

/// Registers spent on prefetched values, per loop. It is an estimate of what a thread can spare
/// without spilling an accumulator.
static constexpr unsigned RegisterBudget = 40;

/// In registers: the scales of a thread's rows, a scalar, or a tiny operand that is not aligned.
static constexpr unsigned SmallLoad = 8;

static unsigned registersFor(tile::LoadOp load) {
  if (!isTile(load))
    return 1;
  return layoutOf(load).numRegisters() * llvm::divideCeil(tile::elementBytes(load.getType()), 4);
}

/// The loads whose results the loop's copies wait for, and the small ones beside a dot; or all, if
/// the user asked for a pipeline, or the loop is a recurrence.
static SmallVector<tile::LoadOp> chooseLoads(scf::ForOp loop, Context &context) {
  DependenceSlice urgent(loop.getRegion());
  bool hasDot = !hasInnerLoop(loop) && holds<WgmmaOp, MmaOp, TensorMmaOp>(loop.getRegion());
  const bool wantsAll = loop->hasAttr(tile::NumStagesAttr) || stateOf(loop);
  auto isWanted = [&](tile::LoadOp load) {
    return wantsAll || (hasDot && registersFor(load) <= SmallLoad);
  };
  for (Operation &op : loop.getOps())
    if (isa<AsyncCopyOp>(op) || (isa<tile::LoadOp>(op) && isWanted(cast<tile::LoadOp>(op))))
      urgent.add(&op);

  SmallVector<tile::LoadOp> chosen;
  unsigned registers = 0;
  for (tile::LoadOp load : loop.getOps<tile::LoadOp>()) {
    if (!urgent.contains(load.getOperation()) || registers + registersFor(load) > RegisterBudget ||
        whyNotAhead(load, loop, context.guards))
      continue;
    registers += registersFor(load);
    chosen.push_back(load);
    context.remark(load, fastpath::Prefetch, "loaded-ahead",
                   "loaded one iteration ahead of its use");
  }
  return chosen;
}

/// Moves the load of `later` up to the last copy that needs `now`, the value that it replaces.
static void reloadAfterLastCopy(Value now, Value later, scf::ForOp loop) {
  DenseSet<Value> derived{now};
  Operation *anchor = nullptr;
  for (Operation &op : loop.getOps()) {
    if (llvm::none_of(op.getOperands(), [&](Value from) { return derived.contains(from); }))
      continue;
    derived.insert_range(op.getResults());
    anchor = isa<AsyncCopyOp>(op) ? &op : anchor;
  }
  if (!anchor)
    return;
  SetVector<Operation *> moving;
  moving.insert(later.getDefiningOp());
  for (size_t next = 0; next < moving.size(); ++next)
    for (Value operand : moving[next]->getOperands())
      if (Operation *op = operand.getDefiningOp();
          op && op->getBlock() == anchor->getBlock() && anchor->isBeforeInBlock(op))
        moving.insert(op);
  if (llvm::any_of(moving, [](Operation *op) { return op->getNumRegions(); }))
    return;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(loop.getOps())))
    if (moving.contains(op))
      op->moveAfter(std::exchange(anchor, op));
}

static void prefetch(scf::ForOp loop, ArrayRef<tile::LoadOp> loads) {
  auto results = llvm::map_to_vector(loads, [](tile::LoadOp load) -> Value { return load; });
  Lookahead ahead(loop, results);
  auto fetch = [&](OpBuilder &builder) {
    IRMapping values = ahead.step(builder).values;
    return llvm::map_to_vector(results, [&](Value result) { return values.lookup(result); });
  };

  OpBuilder builder(loop);
  SmallVector<Value> carried = ahead.enterLoop(fetch(builder));
  // After the copies, a load can reuse the registers of the value that it replaces.
  Block *body = ahead.getLoop().getBody();
  builder.setInsertionPointToStart(body);
  for (Operation &op : *body)
    if (isa<AsyncCommitOp, AsyncArriveOp>(op))
      builder.setInsertionPointAfter(&op);
  SmallVector<Value> next = fetch(builder);
  ahead.leaveLoop();
  for (auto [result, now, later] : llvm::zip(results, carried, next)) {
    result.replaceAllUsesWith(now);
    yieldFor(now, later);
  }
  // A producer has only its other copies to do while an index is on its way.
  if (body->getParentOp()->getParentOfType<PartitionsOp>())
    for (auto [now, later] : llvm::zip(carried, next))
      reloadAfterLastCopy(now, later, ahead.getLoop());
}

void prefetchLoads(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::Prefetch))
    return;
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) {
    if (context.stagesFor(loop) > 1)
      loops.push_back(loop);
  });
  for (scf::ForOp loop : loops)
    if (SmallVector<tile::LoadOp> loads = chooseLoads(loop, context); !loads.empty())
      prefetch(loop, loads);
  eraseDeadCode(kernel);
}

} // namespace despina::gpu
