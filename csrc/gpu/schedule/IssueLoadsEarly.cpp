// IssueLoadsEarly: start a load before the loops, barriers and waits that come ahead of it.
//
//   for k in 0..n: acc = dot(...)          bias = load(p)
//   bias = load(p)                   ==>   for k in 0..n: acc = dot(...)
//
// ptxas moves no load across those, so a kernel that loads, multiplies and loads again pays for
// memory's latency each time. Each load that moves holds its registers for longer, so only as many
// move as a budget allows.
//
// Legal when what the load passes neither synchronises nor asserts, and writes no memory.
//
// Requires: layouts assigned; waits not yet scheduled.
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"
#include "gpu/analysis/LayoutChoice.h"
#include "gpu/analysis/Registers.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Effects.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// In registers. A few scalars are always worth their place; more than the most costs occupancy.
/// Both are estimates.
constexpr unsigned LeastBudget = 4, GreatestBudget = 32;

/// In ops, and not tuned. It keeps the search short in a kernel that has been unrolled.
constexpr size_t FarthestMove = 400;

/// Whether ptxas would leave a load behind `op`.
bool holdsBack(Operation *op) {
  return isa<LoopLikeOpInterface, WgmmaOp, TensorMmaOp, ConvertLayoutOp, SharedStoreOp,
             tile::ReduceOp, tile::ScanOp>(op);
}

class Hoisting {
public:
  Hoisting(Context &context, unsigned budget) : context(context), budget(budget) {}

  void visit(Block &block) {
    held.clear();
    for (tile::LoadOp load : llvm::to_vector(block.getOps<tile::LoadOp>()))
      if (!load.getIsVolatile())
        hoist(load);
  }

private:
  /// Walks up from the load, gathering the arithmetic that has to go with it.
  void hoist(tile::LoadOp load) {
    unsigned registers = registersOf(load);
    SetVector<Operation *> moving;
    moving.insert(load);
    DenseSet<Value> needed(llvm::from_range, load->getOperands());
    SmallVector<Operation *> passed;
    size_t movingCount = 0, distance = 0;
    for (Operation *op = load->getPrevNode(); op && ++distance < FarthestMove;
         op = op->getPrevNode()) {
      if (llvm::any_of(op->getResults(), [&](Value result) { return needed.contains(result); })) {
        if (!isMemoryEffectFree(op) || op->getNumRegions() || isa<GpuDialect>(op->getDialect()))
          break;
        moving.insert(op);
        needed.insert_range(op->getOperands());
      } else if (!mayPass(op)) {
        break;
      } else if (holdsBack(op)) {
        if (held.lookup(op) + registers > budget)
          break;
        passed.push_back(op);
        movingCount = moving.size();
      }
    }
    if (passed.empty())
      return;
    for (Operation *op : llvm::reverse(moving.getArrayRef().take_front(movingCount)))
      op->moveBefore(passed.back());
    for (Operation *op : passed)
      held[op] += registers;
    context.remark(load, fastpath::EarlyLoads, "issued-early",
                   "issued before the work that comes ahead of it");
  }

  /// An earlier load is not worth a guard, whose failure would cost the kernel all its fast paths.
  /// Without one, any write may be to what it reads.
  bool mayPass(Operation *op) {
    auto stops = [&](Operation *inner) {
      if (inner->getNumRegions() || isa<GpuDialect>(inner->getDialect()))
        return isa<scf::WhileOp, PartitionsOp>(inner);
      if (isa<tile::BarrierOp>(inner) && inner != op && isPipelined(inner->getParentOp()))
        return false;
      tile::Effects effects = tile::effectsOf(inner, targets);
      return isa<tile::AssertOp>(inner) || effects.synchronizes || !effects.writes.empty();
    };
    auto [known, isNew] = passable.try_emplace(op);
    if (isNew)
      known->second = !op->walk([&](Operation *inner) {
                           return WalkResult(failure(stops(inner)));
                         }).wasInterrupted();
    return known->second;
  }

  static unsigned registersOf(tile::LoadOp load) {
    if (!isTile(load))
      return 1;
    uint32_t vector = std::min(memoryPatternOf(load).vector, layoutOf(load).numRegisters());
    return layoutOf(load).numRegisters() / vector *
           llvm::divideCeil(vector * tile::elementBytes(load.getType()), 4);
  }

  Context &context;
  unsigned budget;
  /// The registers of the loads that have moved above each op.
  DenseMap<Operation *, unsigned> held;
  DenseMap<Operation *, bool> passable;
  tile::TargetFinder targets;
};

} // namespace

void issueLoadsEarly(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::EarlyLoads))
    return;
  unsigned available = context.options.maxRegisters ? context.options.maxRegisters
                                                    : availableRegisters(context.options.numWarps);
  unsigned spare = available - std::min(available, estimateRegisters(kernel, context));
  Hoisting hoisting(context, std::clamp(spare / 4, LeastBudget, GreatestBudget));
  kernel.walk([&](Block *block) { hoisting.visit(*block); });
}

} // namespace despina::gpu
