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
#include "gpu/ir/Partition.h"
#include "gpu/layout/Fragments.h"
#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

static bool mayWaitForAll(Operation &op) {
  return isa<tile::BarrierOp, RegionBranchOpInterface>(op) || attribute::Area.of(&op);
}

namespace {

/// The `wgmma`s that a warpgroup passes its turn after, and takes it again before.
struct Turn {
  scf::ForOp loop;
  Operation *lastLeading, *lastTrailing;
};

} // namespace

static std::optional<Turn> findTurn(scf::ForOp loop) {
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
    return std::nullopt;
  return Turn{loop, lastLeading, lastTrailing};
}

/// Warpgroup g waits for its turn at named barrier 2 + g, at which the other one arrives.
static void takeTurns(func::FuncOp kernel, ArrayRef<Turn> turns) {
  constexpr unsigned Threads = 2 * WarpsPerGroup * WarpSize;
  Location loc = kernel.getLoc();
  OpBuilder builder = OpBuilder::atBlockBegin(&kernel.front());
  if (PartitionsOp partitions = partitionsOf(kernel))
    builder.setInsertionPointAfter(partitions);
  Value zero = constantIndex(builder, loc, 0), one = constantIndex(builder, loc, 1),
        two = constantIndex(builder, loc, 2);
  Value group = arith::ShRUIOp::create(builder, loc, WarpIdOp::create(builder, loc), two);
  Value own = arith::OrIOp::create(builder, loc, group, two);
  Value other = arith::XOrIOp::create(builder, loc, own, one);
  auto groupIs = [&](arith::CmpIPredicate toZero) {
    return arith::CmpIOp::create(builder, loc, toZero, group, zero);
  };

  // The first warpgroup is given the first turn, and at the end takes back the last one passed.
  BarrierArriveOp::create(builder, loc, other, Threads, groupIs(arith::CmpIPredicate::ne));
  builder.setInsertionPoint(kernel.front().getTerminator());
  BarrierSyncOp::create(builder, loc, own, Threads, groupIs(arith::CmpIPredicate::eq));
  for (auto [loop, lastLeading, lastTrailing] : turns) {
    for (auto [takeBefore, passAfter] :
         {std::pair<Operation *, Operation *>(loop, lastLeading), {lastTrailing, loop}}) {
      builder.setInsertionPoint(takeBefore);
      BarrierSyncOp::create(builder, loop.getLoc(), own, Threads, nullptr);
      builder.setInsertionPointAfter(passAfter);
      BarrierArriveOp::create(builder, loop.getLoc(), other, Threads, nullptr);
    }
  }
}

void alternateWarpgroups(func::FuncOp kernel, Context &context) {
  if (context.options.numWarps != 2 * WarpsPerGroup || !context.allows(fastpath::PingPong))
    return;
  SmallVector<Turn> turns;
  kernel.walk([&](scf::ForOp loop) {
    if (std::optional<Turn> turn = findTurn(loop)) {
      turns.push_back(*turn);
      context.remark(loop, fastpath::PingPong, "alternating",
                     "two warpgroups take turns on the tensor cores");
    }
  });
  if (!turns.empty())
    takeTurns(kernel, turns);
}

} // namespace despina::gpu
