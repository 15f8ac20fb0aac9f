// LegalizeCombiners: leave in a combiner only what a thread can do on its own.
//
//   reduce(x, (a, b) => a + b + sum(y))   ==>   s = sum(y); reduce(x, (a, b) => a + b + s)
//
// Threads run a combiner on different values, and take different branches in it. Tiles, stores,
// atomics and volatile loads would mix those values up, so what cannot be moved out is refused. A
// barrier there orders nothing, and could hang, so it is dropped.
//
// Requires: no dead code, which would be refused needlessly.
#include "gpu/Passes.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::gpu {

/// What about `op` needs all of a program's threads; null if nothing does.
static const char *collectiveWorkOf(Operation *op) {
  auto isSpread = [](Type type) { return llvm::product_of(tile::shapeOf(type)) > 1; };
  // These pass through shared memory even if they have one element.
  if (llvm::any_of(op->getOperandTypes(), isSpread) ||
      isa<tile::GatherOp, tile::DotOp, tile::HistogramOp>(op))
    return "a tile that depends on its arguments or on memory";
  if (isa<tile::AtomicOp, tile::CompareExchangeOp>(op))
    return "an atomic";
  if (isa<tile::StoreOp, tile::WriteOp>(op))
    return "a store";
  auto load = dyn_cast<tile::LoadOp>(op);
  return load && load.getIsVolatile() ? "a volatile load" : nullptr;
}

/// Null if there is none.
static Operation *findCollective(Region &combiner) {
  Operation *found = nullptr;
  combiner.walk([&](Operation *op) {
    if (!found && collectiveWorkOf(op))
      found = op;
  });
  return found;
}

static bool mayLeave(Operation *op, Region &combiner) {
  // Run without the condition that guards them, these may fault or never end.
  bool isGuarded = op->getParentRegion() != &combiner;
  auto stays = [&](Operation *nested) {
    auto isInside = [&](Value value) {
      Region *home = value.getParentRegion();
      return combiner.isAncestor(home) && !op->isAncestor(home->getParentOp());
    };
    return WalkResult(failure(
        llvm::any_of(nested->getOperands(), isInside) ||
        (isGuarded && isa<tile::GatherOp, tile::InlineAsmOp, scf::ForOp, scf::WhileOp>(nested))));
  };
  return !op->hasTrait<OpTrait::IsTerminator>() && !isa<tile::AssumeOp>(op) &&
         isMemoryEffectFree(op) && !op->walk(stays).wasInterrupted();
}

static void hoistInvariants(Region &from, Region &combiner) {
  for (Operation &op : llvm::make_early_inc_range(from.getOps())) {
    if (mayLeave(&op, combiner)) {
      op.moveBefore(combiner.getParentOp());
      continue;
    }
    for (Region &nested : op.getRegions())
      hoistInvariants(nested, combiner);
  }
}

void legalizeCombiners(func::FuncOp kernel, Context &) {
  kernel.walk([](Operation *op) {
    if (!isa<tile::ReduceOp, tile::ScanOp>(op))
      return;
    Region &combiner = op->getRegion(0);
    combiner.walk([](tile::BarrierOp barrier) { barrier.erase(); });
    if (!findCollective(combiner))
      return;
    hoistInvariants(combiner, combiner);
    if (Operation *collective = findCollective(combiner))
      throw KernelError(std::string("on a GPU, a combining function cannot use ") +
                            collectiveWorkOf(collective) + ", as each thread runs it on its own",
                        tile::sourceStack(collective->getLoc()));
  });
}

} // namespace despina::gpu
