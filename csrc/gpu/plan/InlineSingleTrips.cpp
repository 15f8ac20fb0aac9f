// InlineSingleTrips: give a kernel that passes over a row several times a version for short rows.
//
//   for i in 0..n step B: sum += load(x + i)            if 0 < n <= B:
//   for i in 0..n step B: store(f(load(x + i)))   ==>     row = load(x); store(f(row))
//                                                       else: the loops
//
// Such kernels are mostly given a block that covers the row. The row is then read once, and stays
// in the registers that the first loop's accumulator no longer needs.
//
// Without this, the forward kernel of Triton's layer norm takes 1.26 times as long on an H100.
//
// Requires: boxes expanded; no layouts assigned.
#include "gpu/Passes.h"
#include "tile/analysis/Effects.h"
#include "tile/analysis/Values.h"
#include "tile/passes/Passes.h"
#include "tile/passes/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

static bool haveSameTrips(scf::ForOp first, scf::ForOp second) {
  return first.getLowerBound() == second.getLowerBound() &&
         first.getUpperBound() == second.getUpperBound() && first.getStep() == second.getStep() &&
         !first.getUnsignedCmp() && !second.getUnsignedCmp();
}

/// Whether `later` loads a tensor again that `loop` has loaded beside an accumulator as large.
static bool reloads(scf::ForOp loop, scf::ForOp later) {
  return llvm::any_of(loop.getOps<tile::LoadOp>(), [&](tile::LoadOp load) {
    auto isAsLarge = [&](Value carried) {
      return isTile(carried) && tile::shapeOf(carried.getType()) == tile::shapeOf(load.getType());
    };
    auto isAlike = [&](tile::LoadOp again) {
      return again.getType() == load.getType() &&
             tile::targetsOf(again.getPointers()) == tile::targetsOf(load.getPointers());
    };
    return llvm::any_of(loop.getResults(), isAsLarge) &&
           llvm::any_of(later.getOps<tile::LoadOp>(), isAlike);
  });
}

static scf::ForOp findFirstPass(func::FuncOp kernel) {
  // Many loops are an unrolled one, which is not worth compiling twice. Nor are dots.
  // The limit is an estimate; a norm makes two or three passes.
  constexpr size_t mostPasses = 6;
  auto loops = llvm::to_vector(kernel.getOps<scf::ForOp>());
  if (loops.size() < 2 || loops.size() > mostPasses)
    return nullptr;
  auto isCostly = [](Operation *op) {
    return WalkResult(failure(isa<tile::DotOp, MappedReadOp>(op)));
  };
  if (kernel.walk(isCostly).wasInterrupted())
    return nullptr;
  for (auto [index, loop] : llvm::enumerate(loops))
    for (scf::ForOp later : llvm::drop_begin(loops, index + 1))
      if (tile::constantInteger(loop.getStep()) > 1 &&
          !tile::constantInteger(loop.getUpperBound()) && haveSameTrips(loop, later) &&
          reloads(loop, later))
        return loop;
  return nullptr;
}

static Value makesOneTrip(ImplicitLocOpBuilder &builder, scf::ForOp loop) {
  using enum arith::CmpIPredicate;
  Value lower = loop.getLowerBound(), upper = loop.getUpperBound();
  Value starts = arith::CmpIOp::create(builder, slt, lower, upper);
  Value distance = arith::SubIOp::create(builder, upper, lower);
  return arith::AndIOp::create(builder, starts,
                               arith::CmpIOp::create(builder, ule, distance, loop.getStep()));
}

static void cloneFirstTrip(OpBuilder &builder, scf::ForOp loop, IRMapping &copies) {
  copies.map(loop.getInductionVar(), copies.lookupOrDefault(loop.getLowerBound()));
  for (auto [carried, initial] : llvm::zip(loop.getRegionIterArgs(), loop.getInitArgs()))
    copies.map(carried, copies.lookupOrDefault(initial));
  for (Operation &op : loop.getBody()->without_terminator())
    builder.clone(op, copies);
  for (auto [result, yielded] : llvm::zip(loop.getResults(), loop.getYieldedValues()))
    copies.map(result, copies.lookupOrDefault(yielded));
}

/// `simplify` merges equal loads until the first store. This looks past stores to other tensors.
static void reuseLoads(Block &block, tile::GuardBuilder &guards) {
  struct Loaded {
    tile::LoadOp load;
    tile::Targets writtenSince;
  };
  SmallVector<Loaded> loaded;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    tile::Effects effects = tile::effectsOf(&op);
    if (effects.synchronizes) {
      loaded.clear();
      continue;
    }
    for (Loaded &earlier : loaded)
      earlier.writtenSince.merge(effects.writes);
    auto load = dyn_cast<tile::LoadOp>(op);
    if (!load)
      continue;
    auto *same = llvm::find_if(loaded, [&](Loaded &earlier) {
      return llvm::equal(earlier.load->getOperands(), load->getOperands()) &&
             earlier.load.getMask() == load.getMask() &&
             !tile::mayOverlap(effects.reads, earlier.writtenSince, guards);
    });
    if (same == loaded.end())
      loaded.push_back({load, {}});
    else
      tile::replace(load, same->load.getResult());
  }
}

void inlineSingleTrips(func::FuncOp kernel, Context &context) {
  scf::ForOp first = context.allows(fastpath::SingleTrip) ? findFirstPass(kernel) : nullptr;
  if (!first)
    return;
  context.remark(first, fastpath::SingleTrip, "loads-shared",
                 "when one iteration covers the range, these loops share their loads");
  ImplicitLocOpBuilder builder(first.getLoc(), first);
  auto branch = scf::IfOp::create(builder, makesOneTrip(builder, first), /*withElseRegion=*/true);
  Block &body = kernel.front(), *loops = branch.elseBlock();
  loops->getOperations().splice(loops->begin(), body.getOperations(), first->getIterator(),
                                body.getTerminator()->getIterator());

  builder.setInsertionPointToStart(branch.thenBlock());
  IRMapping copies;
  for (Operation &op : loops->without_terminator()) {
    if (auto loop = dyn_cast<scf::ForOp>(op); loop && haveSameTrips(first, loop))
      cloneFirstTrip(builder, loop, copies);
    else
      builder.clone(op, copies);
  }

  // The branch may not survive folding, so it is looked for afresh.
  tile::simplify(kernel);
  if (auto kept = dyn_cast_if_present<scf::IfOp>(body.getTerminator()->getPrevNode())) {
    reuseLoads(*kept.thenBlock(), context.guards);
    tile::simplify(kernel);
  }
}

} // namespace despina::gpu
