// PinLoads: keep a load ahead of the long computation that could hide its latency.
//
//   x = load(p)                        x = load(p) {gpu.pinned}
//   noise = philox(seed, i)     ==>    noise = philox(seed, i)
//   x * noise                          x * noise
//
// Left alone, ptxas starts the longest chain first and issues the load near its use, as if memory
// were as quick as a cache. A dropout kernel then waits for its input with nothing left to do.
//
// For the same reason it issues a long row a few vectors at a time, to save registers. That saves
// none if the row is still needed after a reduction, so such loads are pinned too, all together.
// So are the few loads of a loop that only accumulates, which would otherwise wait for each other.
#include "gpu/Passes.h"

using namespace mlir;

namespace despina::gpu {

/// In instructions per thread. Less than this hides too little to be worth any registers. It is
/// an estimate from one kernel, dropout, whose load ptxas issued after most of Philox.
static constexpr unsigned EnoughWork = 96;

/// Address and mask arithmetic mostly folds away, so it does not count.
static unsigned instructionsFor(Operation *op) {
  if (!op->hasTrait<OpTrait::Elementwise>() || !isTile(op->getResult(0)) ||
      isa<tile::OffsetOp, tile::HintOp, arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::CmpIOp,
          arith::AndIOp, arith::ExtSIOp>(op))
    return 0;
  return layoutOf(op->getResult(0)).numRegisters();
}

/// The arithmetic between `load` and its first use, or the next access, loop or product.
static unsigned independentWork(tile::LoadOp load) {
  unsigned work = 0;
  for (Operation *op = load->getNextNode();
       op && isPure(op) && !op->getNumRegions() && !isa<GpuDialect>(op->getDialect()) &&
       !llvm::is_contained(op->getOperands(), load.getResult());
       op = op->getNextNode())
    work += instructionsFor(op);
  return work;
}

/// In registers. ptxas issues fewer than this at once by itself. The limit is an estimate.
/// Without pins, the backward kernel of Triton's layer norm takes 1.03 times as long on an H100.
static constexpr unsigned LongRow = 32;

/// Whether what `load` reads, or its like, is needed after the next reduction.
static bool outlastsReduction(tile::LoadOp load) {
  llvm::SmallPtrSet<Operation *, 16> derived{load};
  bool isPastReduction = false;
  for (Operation *op = load->getNextNode(); op; op = op->getNextNode()) {
    bool uses = llvm::any_of(op->getOperands(),
                             [&](Value value) { return derived.contains(value.getDefiningOp()); });
    if (uses && isPastReduction && !isa<tile::ReduceOp>(op))
      return true;
    if (isa<tile::ReduceOp>(op))
      isPastReduction = true;
    else if (uses && op->hasTrait<OpTrait::Elementwise>())
      derived.insert(op);
  }
  return false;
}

/// In registers. ptxas 13.0 issues a matrix-vector product's 16 in three batches, which costs 2% on
/// an H100. The limit is an estimate of what leaves occupancy alone.
static constexpr unsigned FewLoads = 24;

/// Whether `block` is a loop's body that only loads tiles and does arithmetic on each element.
static bool onlyAccumulates(Block &block) {
  return isa<scf::ForOp>(block.getParentOp()) && llvm::all_of(block, [](Operation &op) {
           auto load = dyn_cast<tile::LoadOp>(op);
           return load ? isTile(load)
                       : isPure(&op) && !op.getNumRegions() && !isa<GpuDialect>(op.getDialect());
         });
}

/// Pins the rows that `block` loads before its first reduction, with their uses moved behind them.
/// Returns whether there are any.
static bool pinRows(Block &block, Context &context) {
  // An estimate, which bounds the search in an unrolled kernel.
  constexpr size_t mostRows = 8;
  SmallVector<tile::LoadOp> rows;
  llvm::SmallSetVector<Operation *, 16> waiting;
  unsigned registers = 0;
  bool accumulates = onlyAccumulates(block);
  for (Operation &op : block) {
    bool waits = llvm::any_of(op.getOperands(), [&](Value value) {
      return waiting.contains(value.getDefiningOp()) ||
             llvm::is_contained(rows, value.getDefiningOp<tile::LoadOp>());
    });
    auto load = dyn_cast<tile::LoadOp>(op);
    if (op.getNumRegions() || (!isPure(&op) && (!load || waits)) || rows.size() == mostRows)
      break;
    if (waits) {
      waiting.insert(&op);
    } else if (load && isTile(load)) {
      if (load.getIsVolatile() || !(accumulates || outlastsReduction(load)))
        break;
      rows.push_back(load);
      registers += layoutOf(load).numRegisters() * tile::elementBytes(load.getType()) / 4;
    } else if (load && !rows.empty()) {
      rows.push_back(load); // A scalar that came after the fence would wait for the rows.
    }
  }
  if (accumulates ? rows.size() < 2 || registers > FewLoads : registers < LongRow)
    return false;
  for (Operation *op : llvm::reverse(waiting))
    if (op->isBeforeInBlock(rows.back()))
      op->moveAfter(rows.back());
  attribute::Pinned.set(rows.back());
  context.remark(rows.back(), fastpath::PinLoads, "row-pinned",
                 "the whole row is asked for before its first use");
  return true;
}

void pinLoads(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::PinLoads))
    return;
  kernel.walk([&](Block *block) {
    // Beside such rows there are no registers to spare.
    if (pinRows(*block, context))
      return;
    for (tile::LoadOp load : block->getOps<tile::LoadOp>()) {
      if (!isTile(load) || independentWork(load) < EnoughWork)
        continue;
      attribute::Pinned.set(load);
      context.remark(load, fastpath::PinLoads, "load-pinned",
                     "issued before the arithmetic that follows it");
    }
  });
}

} // namespace despina::gpu
