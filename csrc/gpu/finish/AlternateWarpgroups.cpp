// AlternateWarpgroups: make two consumers take turns, so that one computes while the other
// multiplies.
//
// In a loop like attention's, a warpgroup starts the last product of one iteration and the first
// of the next together, and then spends as long again on the softmax. Two warpgroups in step leave
// the tensor cores idle for all that time. With turns, one's products queue behind the other's:
//
//   for i in 0..n:
//     s = wgmma(q, k[i]); pass
//     p = softmax(s)
//     take; acc = wgmma(p, v[i], acc)
//
// Legal when the loop has no barrier, at which one could wait while holding the other's turn.
//
// Requires: waits scheduled; barriers inserted.
#include "gpu/Passes.h"
#include "gpu/layout/Fragments.h"

using namespace mlir;

namespace despina::gpu {

static bool mayWaitForAll(Operation &op) {
  return isa<tile::BarrierOp, RegionBranchOpInterface>(op) || op.hasAttr(OffsetAttr);
}

static bool alternate(scf::ForOp loop, Context &context) {
  // The last product before any result is read, and the last after all have been.
  Operation *lastLeading = nullptr, *lastTrailing = nullptr;
  bool hasReadResult = false;
  for (Operation &op : loop.getOps()) {
    if (auto wait = dyn_cast<WgmmaWaitOp>(op);
        wait && llvm::any_of(wait.getValues(),
                             [](Value value) { return value.getDefiningOp() != nullptr; })) {
      hasReadResult = true;
      lastTrailing = nullptr;
    } else if (isa<WgmmaOp>(op) && !hasReadResult) {
      lastLeading = &op;
    } else if (isa<WgmmaOp>(op)) {
      lastTrailing = &op;
    }
  }
  if (!lastLeading || !lastTrailing || llvm::any_of(loop.getOps(), mayWaitForAll))
    return false;

  OpBuilder builder(loop);
  auto step = [&](TurnStep what) { TurnOp::create(builder, loop.getLoc(), what); };
  step(TurnStep::Take);
  builder.setInsertionPointAfter(lastLeading);
  step(TurnStep::Pass);
  builder.setInsertionPoint(lastTrailing);
  step(TurnStep::Take);
  builder.setInsertionPointAfter(loop);
  step(TurnStep::Pass);
  context.remark(loop, fastpath::PingPong, "two warpgroups take turns on the tensor cores");
  return true;
}

void alternateWarpgroups(func::FuncOp kernel, Context &context) {
  if (context.options.numWarps != 2 * WarpsPerGroup || !context.allows(fastpath::PingPong))
    return;
  bool takesTurns = false;
  kernel.walk([&](scf::ForOp loop) { takesTurns |= alternate(loop, context); });
  if (!takesTurns)
    return;
  OpBuilder builder = OpBuilder::atBlockBegin(&kernel.front());
  for (SpecializeOp specialize : kernel.getOps<SpecializeOp>())
    builder.setInsertionPointAfter(specialize);
  TurnOp::create(builder, kernel.getLoc(), TurnStep::Begin);
  builder.setInsertionPoint(kernel.front().getTerminator());
  TurnOp::create(builder, kernel.getLoc(), TurnStep::End);
}

} // namespace despina::gpu
