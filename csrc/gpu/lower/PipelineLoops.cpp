// PipelineLoops: copy a loop's tiles into shared memory some iterations before they are used.
//
//                                 copy(0 -> ring[0]); copy(1 -> ring[1])
//   for i in 0..n:                for i in 0..n:
//     x = load(address(i))   ==>    wait for the copy of i; barrier
//     use(x)                        copy(i + 2 -> ring[(i + 2) % 3])
//                                   use(shared_load(ring[i % 3]))
//
// The one barrier both publishes this iteration's tiles and frees the previous iteration's stage.
// The tiles may have any rank, and their addresses may depend on other loads, which
// PrefetchLoads later moves further ahead still.
//
// Requires: accesses annotated; no layouts assigned.
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"
#include "gpu/analysis/Staging.h"
#include "gpu/rewrite/Lookahead.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Accesses.h"

using namespace mlir;

namespace despina::gpu {
namespace {

struct StagedLoad {
  tile::LoadOp load;
  tile::AccessShape shape;
  AllocOp ring;
};

SmallVector<StagedLoad> chooseLoads(scf::ForOp loop, Context &context) {
  SmallVector<StagedLoad> chosen;
  for (tile::LoadOp load : loop.getOps<tile::LoadOp>()) {
    if (!isWorthStaging(load))
      continue;
    const char *reason = context.stagesFor(loop) < 2 ? "the loop has only one stage"
                         : !isCopyable(load) ? "it is not known to read 4 aligned bytes at a time"
                                             : whyNotAhead(load, loop, context.guards);
    if (reason)
      context.remark(load, fastpath::Pipeline, Twine("this load is not pipelined: ") + reason);
    else
      chosen.push_back({load, tile::accessShapeOf(load, axesOf(load).rank()), {}});
  }
  return chosen;
}

void emitCopies(OpBuilder &builder, Lookahead &ahead, ArrayRef<StagedLoad> loads, Value stage) {
  Lookahead::Iteration iteration = ahead.step(builder);
  for (StagedLoad staged : loads) {
    Location loc = staged.load.getLoc();
    Value mask = staged.load.getMask();
    Value destination =
        StageOp::create(builder, loc, staged.ring.getType().getStage(), staged.ring, stage);
    auto copy = AsyncCopyOp::create(
        builder, loc, iteration.values.lookupOrDefault(staged.load.getPointers()), destination,
        iteration.exists, mask ? iteration.values.lookupOrDefault(mask) : Value());
    tile::setAccessShape(copy, staged.shape);
  }
  AsyncCommitOp::create(builder, ahead.getLoop().getLoc());
}

void readFromStage(StagedLoad staged, Value index) {
  tile::LoadOp load = staged.load;
  OpBuilder builder(load);
  Location loc = load.getLoc();
  Value stage = StageOp::create(builder, loc, staged.ring.getType().getStage(), staged.ring, index);
  load.replaceAllUsesWith(readStaged(builder, load, stage));
  load.erase();
}

/// The first `wgmma` of the body, after which the copies cost no tensor-core time.
Operation *firstWgmma(scf::ForOp loop, const Context &context) {
  for (tile::DotOp dot : loop.getOps<tile::DotOp>())
    if (chooseInstruction(dot, context).instruction == DotInstruction::Wgmma)
      return dot;
  return nullptr;
}

void pipeline(scf::ForOp loop, MutableArrayRef<StagedLoad> loads, unsigned stages,
              Context &context) {
  Location loc = loop.getLoc();
  OpBuilder builder(loop);
  SmallVector<Value> addresses;
  for (StagedLoad &staged : loads) {
    SharedType stage = sharedTypeFor(staged.load.getType(), staged.shape.order);
    staged.ring =
        AllocOp::create(builder, loc, RingType::get(loop.getContext(), stages, stage), true);
    addresses.push_back(staged.load.getPointers());
    if (Value mask = staged.load.getMask())
      addresses.push_back(mask);
    context.remark(staged.load, fastpath::Pipeline,
                   "copied by cp.async through " + Twine(stages) + " stages");
  }

  Lookahead ahead(loop, addresses);
  for (unsigned stage = 0; stage + 1 < stages; ++stage)
    emitCopies(builder, ahead, loads, constantIndex(builder, loc, stage));
  Value first = constantIndex(builder, loc, 0), last = constantIndex(builder, loc, stages - 1);
  Value one = constantIndex(builder, loc, 1);
  SmallVector<Value> indices = ahead.enterLoop({first, last});
  Value current = indices[0], previous = indices[1];
  loop = ahead.getLoop();

  Operation *wgmma = firstWgmma(loop, context);
  builder.setInsertionPointToStart(loop.getBody());
  AsyncWaitOp::create(builder, loc, stages - 2);
  if (wgmma)
    ProxyFenceOp::create(builder, loc);
  tile::BarrierOp::create(builder, loc);
  if (wgmma)
    builder.setInsertionPointAfter(wgmma);
  emitCopies(builder, ahead, loads, previous);
  ahead.leaveLoop();

  Value wraps = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq, current, last);
  Value following = arith::AddIOp::create(builder, loc, current, one);
  yieldFor(current, arith::SelectOp::create(builder, loc, wraps, first, following));
  yieldFor(previous, current);
  for (const StagedLoad &staged : loads)
    readFromStage(staged, current);
}

} // namespace

/// `flatten` asks that loads keep running ahead from one pass of an inner loop to the next. A
/// producer does that for any nest, with no need to fuse the loops.
static void answerFlatten(scf::ForOp loop, Context &context) {
  if (!loop->hasAttr(tile::FlattenAttr) || !hasInnerLoop(loop) ||
      loop->getParentOfType<SpecializeOp>())
    return;
  context.remark(
      loop, fastpath::Pipeline,
      holds<SignalWaitOp>(loop.getRegion())
          ? "flatten: the producer's loads run ahead from one inner loop into the next"
          : "flatten has no effect without a producer: each inner loop starts its loads afresh");
}

void pipelineLoops(func::FuncOp kernel, Context &context) {
  kernel.walk([&](scf::ForOp loop) { answerFlatten(loop, context); });
  if (!context.allows(fastpath::Pipeline))
    return;
  SmallVector<scf::ForOp> loops;
  kernel.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op); loop && !hasInnerLoop(loop))
      loops.push_back(loop);
    return isa<SpecializeOp>(op) ? WalkResult::skip() : WalkResult::advance();
  });
  for (scf::ForOp loop : loops) {
    // A barrier would tie together the warpgroups that a producer lets run freely.
    if (!loop.getOps<SignalWaitOp>().empty())
      continue;
    if (SmallVector<StagedLoad> loads = chooseLoads(loop, context); !loads.empty())
      pipeline(loop, loads, context.stagesFor(loop), context);
  }
  eraseDeadCode(kernel);
}

} // namespace despina::gpu
