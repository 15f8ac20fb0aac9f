// ConsumerChannels: copy a loop's tiles into shared memory some iterations before they are used.
//
//                                 copy(0 -> ring[0]); copy(1 -> ring[1])
//   for i in 0..n:                for i in 0..n:
//     x = load(address(i))   ==>    wait for the copy of i; barrier
//     use(x)                        copy(i + 2 -> ring[(i + 2) % 3])
//                                   use(shared_load(ring[i % 3]))
//
// The one barrier both publishes this iteration's tiles and frees the previous iteration's stage.
// A tile that comes by TMA is published by an mbarrier instead, and one thread starts its load.
// A loop that streams rows through starts its copies last instead, after its stores.
// The tiles may have any rank, and their addresses may depend on other loads, which
// PrefetchLoads later moves further ahead still.
#include "gpu/analysis/Dots.h"
#include "gpu/analysis/Staging.h"
#include "gpu/lower/Channels.h"
#include "gpu/rewrite/Lookahead.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Accesses.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// The first asynchronous dot of the body, after which the copies cost no tensor-core time.
Operation *firstWgmma(scf::ForOp loop) {
  for (tile::DotOp dot : loop.getOps<tile::DotOp>())
    if (InstructionAttr chosen = attribute::Instruction.of(dot);
        chosen && isAsynchronous(chosen.getValue()))
      return dot;
  return nullptr;
}

void onOneThread(OpBuilder &builder, Location loc, function_ref<void()> build) {
  auto op = OneThreadOp::create(builder, loc, true);
  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&op.getRegion());
  build();
}

class LoopPipeline {
public:
  LoopPipeline(scf::ForOp loop, ArrayRef<StagedLoad> loads)
      : builder(loop), loc(loop.getLoc()), stages(loads.front().ring.getStages()) {
    SmallVector<Value> addresses;
    for (const StagedLoad &staged : loads) {
      Value ring = AllocOp::create(builder, loc, staged.ring, true);
      if (auto read = dyn_cast<MappedReadOp>(staged.op)) {
        mapped.emplace_back(read, ring);
        llvm::append_range(addresses, read.getCoordinates());
        continue;
      }
      auto load = cast<tile::LoadOp>(staged.op);
      copied.emplace_back(load, ring);
      addresses.push_back(load.getPointers());
      if (Value mask = load.getMask())
        addresses.push_back(mask);
    }
    if (!mapped.empty())
      setUpMbarriers();
    ahead.emplace(loop, addresses);
  }

  void build(bool copiesLast) {
    for (unsigned stage = 0; stage + 1 < stages; ++stage)
      fill(constantIndex(builder, loc, stage), false);
    Value first = constantIndex(builder, loc, 0), last = constantIndex(builder, loc, stages - 1);
    Value one = constantIndex(builder, loc, 1);
    SmallVector<Value> initial{first, last};
    if (full) {
      // No thread may wait on an mbarrier before it has been initialised.
      tile::BarrierOp::create(builder, loc);
      initial.push_back(first);
    }
    SmallVector<Value> carried = ahead->enterLoop(initial);
    Value current = carried[0], previous = carried[1];
    scf::ForOp loop = ahead->getLoop();

    Operation *wgmma = firstWgmma(loop);
    builder.setInsertionPointToStart(loop.getBody());
    if (!copied.empty())
      awaitCopies(wgmma != nullptr);
    ValueRange arrived = full ? awaitTma(current, carried[2]) : ValueRange();
    if (wgmma)
      builder.setInsertionPointAfter(wgmma);
    else if (copiesLast)
      builder.setInsertionPoint(loop.getBody()->getTerminator());
    fill(previous, copied.empty());
    ahead->leaveLoop();

    Value wraps = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq, current, last);
    Value following = arith::AddIOp::create(builder, loc, current, one);
    yieldFor(current, arith::SelectOp::create(builder, loc, wraps, first, following));
    yieldFor(previous, current);
    if (full) {
      Value flipped = arith::XOrIOp::create(builder, loc, carried[2], one);
      yieldFor(carried[2], arith::SelectOp::create(builder, loc, wraps, flipped, carried[2]));
      if (loop->getParentOfType<LoopLikeOpInterface>())
        retireMbarriers(loop);
    }
    for (auto [load, ring] : copied) {
      builder.setInsertionPoint(load);
      replace(load, IndexOp::create(builder, load.getLoc(), ring, current));
    }
    for (auto [read, tile] : llvm::zip(llvm::make_first_range(mapped), arrived))
      replace(read, tile);
  }

private:
  /// The rings may lie where threads have just been at work, which TMA does not wait for.
  void setUpMbarriers() {
    full = AllocOp::create(builder, loc, mbarriersType(builder.getContext(), stages), false);
    ProxyFenceOp::create(builder, loc);
    tile::BarrierOp::create(builder, loc);
    onOneThread(builder, loc, [&] {
      MbarrierInitOp::create(builder, loc, full, mapped.size());
      ProxyFenceOp::create(builder, loc);
    });
  }

  /// A loop that runs again initialises them again.
  void retireMbarriers(scf::ForOp loop) {
    builder.setInsertionPointAfter(loop);
    tile::BarrierOp::create(builder, loc);
    onOneThread(builder, loc, [&] { MbarrierInvalidateOp::create(builder, loc, full); });
  }

  void awaitCopies(bool feedsWgmma) {
    AsyncWaitOp::create(builder, loc, stages - 2);
    if (feedsWgmma)
      ProxyFenceOp::create(builder, loc);
    tile::BarrierOp::create(builder, loc);
  }

  ValueRange awaitTma(Value stage, Value parity) {
    SmallVector<Value> tiles;
    for (auto [read, ring] : mapped)
      tiles.push_back(IndexOp::create(builder, read.getLoc(), ring, stage));
    return MbarrierWaitOp::create(builder, mapped.front().first.getLoc(),
                                  ValueRange(tiles).getTypes(), full, stage, parity, tiles)
        .getResults();
  }

  /// Starts the loads of the next iteration that has not been fetched. With `needsBarrier`, other
  /// warps may still be reading `stage`.
  void fill(Value stage, bool needsBarrier) {
    Lookahead::Iteration iteration = ahead->step(builder);
    auto early = [&](Value value) {
      return value ? iteration.values.lookupOrDefault(value) : value;
    };
    for (auto [load, ring] : copied) {
      Value tile = IndexOp::create(builder, load.getLoc(), ring, stage);
      auto copy = AsyncCopyOp::create(builder, load.getLoc(), early(load.getPointers()), tile,
                                      iteration.exists, early(load.getMask()));
      tile::setAccessShape(copy, tile::accessShapeOf(load, axesOf(load).rank()));
    }
    if (!copied.empty())
      AsyncCommitOp::create(builder, loc);
    if (mapped.empty())
      return;
    if (needsBarrier)
      tile::BarrierOp::create(builder, loc);
    onOneThread(builder, loc, [&] {
      builder.setInsertionPoint(scf::IfOp::create(builder, loc, iteration.exists).thenYield());
      for (auto [read, ring] : mapped)
        startTma(builder, read, llvm::map_to_vector(read.getCoordinates(), early),
                 IndexOp::create(builder, read.getLoc(), ring, stage), full, stage);
    });
  }

  void replace(Operation *load, Value tile) {
    builder.setInsertionPoint(load);
    load->getResult(0).replaceAllUsesWith(readStaged(builder, load, tile));
    load->erase();
  }

  OpBuilder builder;
  Location loc;
  unsigned stages;
  /// Each load with its ring.
  SmallVector<std::pair<tile::LoadOp, Value>> copied;
  SmallVector<std::pair<MappedReadOp, Value>> mapped;
  /// The mbarriers on which the `mapped` tiles arrive; null if there are none.
  Value full;
  std::optional<Lookahead> ahead;
};

/// In a loop that streams rows through, a store that follows the copies queues behind them. It may
/// go first if another iteration's copies are in flight meanwhile.
bool storesFirst(scf::ForOp loop, ArrayRef<StagedLoad> loads) {
  auto storesTile = [](tile::StoreOp store) { return isTile(store.getValue()); };
  return loads.front().ring.getStages() >= 3 &&
         !holds<tile::DotOp, MappedReadOp>(loop.getRegion()) &&
         llvm::any_of(loop.getOps<tile::StoreOp>(), storesTile);
}

} // namespace

void buildConsumerChannels(scf::ForOp loop, ArrayRef<StagedLoad> loads, Context &context) {
  const bool copiesLast = context.allows(fastpath::LateCopies) && storesFirst(loop, loads);
  if (copiesLast)
    context.remark(loop, fastpath::LateCopies, "copies-last",
                   "each iteration stores before it starts the next copies");
  LoopPipeline(loop, loads).build(copiesLast);
}

} // namespace despina::gpu
