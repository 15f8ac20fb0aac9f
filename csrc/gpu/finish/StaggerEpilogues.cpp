// StaggerEpilogues: let one consumer finish a matmul first, and store while the other multiplies.
//
// Two warpgroups in step reach their epilogues together, and leave the tensor cores idle for all of
// that time. So the second holds back its last few products until the first has issued its own:
//
//   for i in 0..n:
//     if second and i == n - (depth - 1): wait
//     acc = wgmma(a[i], b[i], acc)
//   if first: pass
//   store(acc)
//
// The first then also starts its next tile while the second stores. They stay in step for the rest
// of the loop, where a lead would take stages from the producer.
//
// While it waits, the second still holds the stage before, so the first can have all but one of
// the ring. A loop that is no longer than the ring is left alone, since the first could then pass
// twice before the second had waited once.
//
// Requires: waits scheduled; barriers inserted; warpgroups alternated.
#include "gpu/Passes.h"
#include "gpu/ir/Partition.h"
#include "gpu/layout/Fragments.h"
#include "gpu/rewrite/Rewriting.h"

#include <mlir/Dialect/Utils/StaticValueUtils.h>

using namespace mlir;

namespace despina::gpu {

/// AlternateWarpgroups uses barriers 2 and 3.
static constexpr unsigned NamedBarrier = 4;

static bool joinsWarpgroups(Operation &op) {
  return isa<tile::BarrierOp, BarrierSyncOp, RegionBranchOpInterface>(op);
}

/// The least depth of the rings that `loop` reads, if all it does with its products is add them up.
static std::optional<unsigned> depthOfMatmul(scf::ForOp loop) {
  auto readsResults = [](WgmmaWaitOp wait) { return !wait.getValues().empty(); };
  auto joins = [](Operation &op) { return joinsWarpgroups(op) || attribute::Area.of(&op); };
  if (loop.getOps<WgmmaOp>().empty() || loop.getOps<MbarrierWaitOp>().empty() ||
      llvm::any_of(loop.getOps<WgmmaWaitOp>(), readsResults) || llvm::any_of(loop.getOps(), joins))
    return std::nullopt;
  unsigned depth = ~0U;
  for (MbarrierWaitOp wait : loop.getOps<MbarrierWaitOp>())
    depth = std::min<unsigned>(depth, wait.getMbarriers().getType().getStages());
  return depth;
}

/// Whether each warpgroup goes on from `loop` to a store of its own.
static bool hasOwnEpilogue(scf::ForOp loop) {
  for (Operation *op = loop->getNextNode(); op && !joinsWarpgroups(*op); op = op->getNextNode())
    if (isa<tile::StoreOp, tile::AtomicOp, WarpStoreOp>(op))
      return true;
  return false;
}

static void stagger(scf::ForOp loop, int64_t step, unsigned depth) {
  using namespace arith;
  constexpr unsigned Threads = 2 * WarpsPerGroup * WarpSize;
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  auto steps = [&](int64_t count) -> Value {
    return ConstantOp::create(builder,
                              builder.getIntegerAttr(loop.getStep().getType(), count * step));
  };
  auto both = [&](Value flag, CmpIPredicate predicate, Value lhs, Value rhs) -> Value {
    return AndIOp::create(builder, flag, CmpIOp::create(builder, predicate, lhs, rhs));
  };
  Value start = loop.getLowerBound(), end = loop.getUpperBound();
  Value isLong = both(CmpIOp::create(builder, CmpIPredicate::slt, start, end), CmpIPredicate::ugt,
                      SubIOp::create(builder, end, start), steps(depth));
  Value warp = WarpIdOp::create(builder),
        groupWarps = constantIndex(builder, loop.getLoc(), WarpsPerGroup);
  Value passes = both(isLong, CmpIPredicate::ult, warp, groupWarps);
  Value waits = both(isLong, CmpIPredicate::uge, warp, groupWarps);
  Value tail = SubIOp::create(builder, end, steps(depth - 1));
  Value barrier = constantIndex(builder, loop.getLoc(), NamedBarrier);

  builder.setInsertionPointToStart(loop.getBody());
  Value intoTail = SubIOp::create(builder, loop.getInductionVar(), tail);
  BarrierSyncOp::create(builder, barrier, Threads,
                        both(waits, CmpIPredicate::ult, intoTail, loop.getStep()));
  builder.setInsertionPointAfter(loop);
  BarrierArriveOp::create(builder, barrier, Threads, passes);
}

void staggerEpilogues(func::FuncOp kernel, Context &context) {
  if (context.options.numWarps != 2 * WarpsPerGroup || !partitionsOf(kernel) ||
      !context.allows(fastpath::Stagger))
    return;
  kernel.walk([&](scf::ForOp loop) {
    const std::optional<unsigned> depth = depthOfMatmul(loop);
    const std::optional<int64_t> step = getConstantIntValue(loop.getStep());
    if (!depth || *depth < 2 || !step || !llvm::isUInt<24>(*step) || !hasOwnEpilogue(loop))
      return;
    stagger(loop, *step, *depth);
    context.remark(loop, fastpath::Stagger, "staggered",
                   "one warpgroup finishes first, and stores while the other multiplies");
  });
}

} // namespace despina::gpu
