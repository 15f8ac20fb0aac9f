// PrefetchRows: while a loop reduces one row, have the next one fetched into L2.
//
//   for r in rows:                       for r in rows:
//     x = load(row(r))            ==>      x = load(row(r)); prefetch(row(r + 1))
//     store(f(x, sum(x)))                  store(f(x, sum(x)))
//
// The backward kernels of norms run one such program on each SM. All its warps meet at the
// reduction, so memory would stand idle from the last load of a row to the first of the next. On a
// larger grid the other programs keep it busy, and the prefetches are skipped. A loop with a
// `num_stages` of its own has said how far ahead its loads run, and is left alone.
//
// Always legal: a prefetch changes no value and cannot fault, so it needs no guard and no register.
//
// Requires: layouts assigned.
#include "gpu/Passes.h"
#include "gpu/rewrite/Lookahead.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Accesses.h"
#include "tile/analysis/Effects.h"

using namespace mlir;

namespace despina::gpu {

/// A shorter row is not worth its second address. Rows of more, from every SM, would evict each
/// other from L2 before their turn. Both are estimates: 48 KB from each of an H100's 132 SMs is
/// an eighth of its L2.
static constexpr uint64_t LeastRowBytes = 2048, MostBytes = 48 * 1024;

static uint64_t bytesOf(tile::LoadOp load) {
  MemoryPattern pattern = memoryPatternOf(load);
  return uint64_t{pattern.order.size()} * pattern.elementBytes;
}

/// Whether the load walks on through memory, by arithmetic alone.
static bool advances(tile::LoadOp load, scf::ForOp loop) {
  DependenceSlice slice(loop.getRegion());
  for (Value operand : load->getOperands())
    slice.add(operand);
  return !loop.isDefinedOutsideOfLoop(load.getPointers()) &&
         llvm::all_of(slice.operations(), [](Operation *op) {
           return isMemoryEffectFree(op) && !op->getNumRegions() &&
                  !isa<GpuDialect>(op->getDialect()) && !isa<tile::InlineAsmOp>(op);
         });
}

static SmallVector<tile::LoadOp> chooseRows(scf::ForOp loop) {
  SmallVector<tile::LoadOp> rows;
  uint64_t total = 0;
  for (tile::LoadOp load : loop.getOps<tile::LoadOp>()) {
    if (!isTile(load) || load.getIsVolatile())
      continue;
    MemoryPattern pattern = memoryPatternOf(load);
    uint64_t bytes = bytesOf(load);
    if (bytes < LeastRowBytes || pattern.vector * pattern.elementBytes < 8 || !advances(load, loop))
      continue;
    if ((total += bytes) > MostBytes)
      return {};
    rows.push_back(load);
  }
  return rows;
}

/// On an H200, Liger's norms gain 22 to 51% with one program on each SM. With two, the benchmarks'
/// layer norm loses 6%.
static Value isSmallGrid(OpBuilder &builder, Location loc, const Chip &chip) {
  Value programs = tile::NumProgramsOp::create(builder, loc, 0);
  for (unsigned axis : {1, 2})
    programs = arith::MulIOp::create(builder, loc, programs,
                                     tile::NumProgramsOp::create(builder, loc, axis));

  return arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::ule, programs,
                               constantIndex(builder, loc, chip.processors));
}

static void prefetch(scf::ForOp loop, ArrayRef<tile::LoadOp> rows, const Chip &chip) {
  SmallVector<Value> places;
  for (tile::LoadOp load : rows) {
    places.push_back(load.getPointers());
    if (Value mask = load.getMask())
      places.push_back(mask);
  }
  Lookahead ahead(loop, places);
  OpBuilder builder(loop);
  Value pays = isSmallGrid(builder, loop.getLoc(), chip);
  ahead.step(builder);
  ahead.enterLoop({});
  builder.setInsertionPoint(*ahead.getLoop().getOps<tile::ReduceOp>().begin());
  Lookahead::Iteration next = ahead.step(builder);
  ahead.leaveLoop();
  Value enabled = arith::AndIOp::create(builder, pays.getLoc(), next.exists, pays);
  for (tile::LoadOp load : rows) {
    Value mask = load.getMask();
    auto hint = PrefetchOp::create(builder, load.getLoc(), next.values.lookup(load.getPointers()),
                                   enabled, mask ? next.values.lookupOrDefault(mask) : mask);
    tile::setAccessShape(hint, tile::accessShapeOf(load, axesOf(load).rank()));
  }
}

void prefetchRows(func::FuncOp kernel, Context &context) {
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) {
    if (context.allows(fastpath::Prefetch) && !attribute::Programs.of(loop) &&
        !loop->hasAttr(tile::NumStagesAttr) && !hasInnerLoop(loop) &&
        !loop.getOps<tile::ReduceOp>().empty() && !holds<WgmmaOp, MmaOp>(loop.getRegion()) &&
        !tile::effectsOf(loop).writes.empty())
      loops.push_back(loop);
  });
  for (scf::ForOp loop : loops) {
    SmallVector<tile::LoadOp> rows = chooseRows(loop);
    for (tile::LoadOp load : rows)
      context.remark(load, fastpath::Prefetch, "row-prefetched",
                     "the next iteration's row is fetched into L2");
    if (!rows.empty())
      prefetch(loop, rows, context.target.chip());
  }
  if (!loops.empty())
    eraseDeadCode(kernel);
}

} // namespace despina::gpu
