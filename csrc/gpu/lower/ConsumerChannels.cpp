// ConsumerChannels: copy a loop's tiles into shared memory some iterations before they are used.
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
#include "gpu/analysis/Staging.h"
#include "gpu/lower/Channels.h"
#include "gpu/rewrite/Lookahead.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Accesses.h"

using namespace mlir;

namespace despina::gpu {
namespace {

void emitCopies(OpBuilder &builder, Lookahead &ahead, ArrayRef<StagedLoad> loads, ValueRange rings,
                Value stage) {
  Lookahead::Iteration iteration = ahead.step(builder);
  for (auto [staged, ring] : llvm::zip(loads, rings)) {
    auto load = cast<tile::LoadOp>(staged.op);
    Value mask = load.getMask();
    Value destination = IndexOp::create(builder, load.getLoc(), ring, stage);
    auto copy = AsyncCopyOp::create(
        builder, load.getLoc(), iteration.values.lookupOrDefault(load.getPointers()), destination,
        iteration.exists, mask ? iteration.values.lookupOrDefault(mask) : Value());
    tile::setAccessShape(copy, tile::accessShapeOf(load, axesOf(load).rank()));
  }
  AsyncCommitOp::create(builder, ahead.getLoop().getLoc());
}

void readFromStage(Operation *load, Value ring, Value index) {
  OpBuilder builder(load);
  Value stage = IndexOp::create(builder, load->getLoc(), ring, index);
  load->getResult(0).replaceAllUsesWith(readStaged(builder, load, stage));
  load->erase();
}

/// The first `wgmma` of the body, after which the copies cost no tensor-core time.
Operation *firstWgmma(scf::ForOp loop) {
  for (tile::DotOp dot : loop.getOps<tile::DotOp>())
    if (attribute::Instruction.of(dot).getValue() == DotInstruction::Wgmma)
      return dot;
  return nullptr;
}

} // namespace

void buildConsumerChannels(scf::ForOp loop, ArrayRef<StagedLoad> loads) {
  Location loc = loop.getLoc();
  OpBuilder builder(loop);
  unsigned stages = loads.front().ring.getStages();
  SmallVector<Value> rings, addresses;
  for (const StagedLoad &staged : loads) {
    auto load = cast<tile::LoadOp>(staged.op);
    rings.push_back(AllocOp::create(builder, loc, staged.ring, true));
    addresses.push_back(load.getPointers());
    if (Value mask = load.getMask())
      addresses.push_back(mask);
  }

  Lookahead ahead(loop, addresses);
  for (unsigned stage = 0; stage + 1 < stages; ++stage)
    emitCopies(builder, ahead, loads, rings, constantIndex(builder, loc, stage));
  Value first = constantIndex(builder, loc, 0), last = constantIndex(builder, loc, stages - 1);
  Value one = constantIndex(builder, loc, 1);
  SmallVector<Value> indices = ahead.enterLoop({first, last});
  Value current = indices[0], previous = indices[1];
  loop = ahead.getLoop();

  Operation *wgmma = firstWgmma(loop);
  builder.setInsertionPointToStart(loop.getBody());
  AsyncWaitOp::create(builder, loc, stages - 2);
  if (wgmma)
    ProxyFenceOp::create(builder, loc);
  tile::BarrierOp::create(builder, loc);
  if (wgmma)
    builder.setInsertionPointAfter(wgmma);
  emitCopies(builder, ahead, loads, rings, previous);
  ahead.leaveLoop();

  Value wraps = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq, current, last);
  Value following = arith::AddIOp::create(builder, loc, current, one);
  yieldFor(current, arith::SelectOp::create(builder, loc, wraps, first, following));
  yieldFor(previous, current);
  for (auto [staged, ring] : llvm::zip(loads, rings))
    readFromStage(staged.op, ring, current);
}

} // namespace despina::gpu
