// SpecializeWarps: hand the reads that PlanProducer chose to a producer warpgroup.
//
// The producer is the slice of the kernel that the reads need: its loops, conditions and scalar
// arithmetic. It runs as far ahead as the rings allow, across nested and successive loops alike,
// and the other warps never meet at a barrier for a load.
//
// Requires: no layouts assigned.
#include "gpu/Passes.h"
#include "gpu/analysis/DependenceSlice.h"
#include "gpu/lower/Channels.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Accesses.h"

using namespace mlir;

namespace despina::gpu {

/// In an outer loop, one stage ahead is a whole inner loop ahead.
static unsigned stagesFor(Operation *read, Context &context) {
  auto loop = read->getParentOfType<scf::ForOp>();
  if (!loop)
    return 1;
  return hasInnerLoop(loop) ? 2 : std::max(context.stagesFor(loop), 2U);
}

/// Moves `ops` to a producer, with a copy of all that they depend on.
static void splitOffProducer(func::FuncOp kernel, ArrayRef<Operation *> ops) {
  DependenceSlice slice(kernel.getBody());
  for (Operation *op : ops)
    slice.add(op);
  OpBuilder builder = OpBuilder::atBlockBegin(&kernel.front());
  auto specialize = SpecializeOp::create(builder, kernel.getLoc(), 0, 0);
  builder.createBlock(&specialize.getProducer());
  IRMapping copies;
  slice.clone(builder, copies);

  // Both sides use the same channels.
  for (Operation &op : llvm::make_early_inc_range(kernel.front())) {
    if (!isa<AllocOp, SignalsOp>(op))
      continue;
    op.moveBefore(specialize);
    Operation *copy = copies.lookup(&op);
    copy->replaceAllUsesWith(&op);
    copy->erase();
  }
  for (Operation *op : ops)
    op->erase();
}

void specializeWarps(func::FuncOp kernel, Context &context) {
  SmallVector<ProducedRead> reads;
  kernel.walk([&](Operation *op) {
    auto box = dyn_cast<TmaReadOp>(op);
    if (!isProduced(op) || (!box && !isCopyable(cast<tile::LoadOp>(op))))
      return;
    Value tile = op->getResult(0);
    SmallVector<int32_t, 4> order = box ? TmaReadOp::orderOf(box.getAxes())
                                        : tile::accessShapeOf(op, axesOf(tile).rank()).order;
    reads.push_back({op, sharedTypeFor(tile.getType(), order), stagesFor(op, context)});
    context.remark(
        op, box ? fastpath::Tma : fastpath::ProducerCopies,
        Twine(box ? "loaded by a producer warp with TMA" : "copied by a producer with cp.async") +
            " through " + Twine(reads.back().stages) + " stages");
  });
  if (reads.empty())
    return;
  splitOffProducer(kernel, buildChannels(kernel, reads, context.options.numWarps));
  eraseDeadCode(kernel);
}

} // namespace despina::gpu
