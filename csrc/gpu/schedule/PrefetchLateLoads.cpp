// PrefetchLateLoads: have L2 fetch the tiles whose loads could not be issued with the first ones.
//
//   x = load(a)                     x = load(a); prefetch(c)
//   store(b, f(x))          ==>     store(b, f(x))
//   y = load(c)                     y = load(c)
//
// A load stays behind a store that may alias it, and behind a barrier if there are no registers to
// hold it. A short program then waits for DRAM once for each such step, and with this only once.
//
// Always legal: a prefetch changes no value and cannot fault, so it needs no guard.
//
// Requires: layouts assigned; loads issued as early as they can be.
#include "gpu/Passes.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Accesses.h"

using namespace mlir;

namespace despina::gpu {

/// In ops, and not tuned. It keeps the search short in a kernel that has been unrolled.
static constexpr size_t FarthestMove = 600;
/// Estimates: a smaller tile is likely to be shared and in L2 already, and more from every program
/// would evict each other before their turn.
static constexpr uint64_t LeastBytes = 1024, MostBytes = 64 * 1024;

static bool makesLoadsWait(Operation *op) {
  return isa<tile::StoreOp, WgmmaOp, TensorMmaOp, ConvertLayoutOp, SharedStoreOp, tile::ReduceOp,
             tile::ScanOp>(op);
}

/// Returns whether there was an earlier step at which the address could be computed.
static bool prefetch(tile::LoadOp load) {
  DenseSet<Value> needed{load.getPointers(), load.getMask() ? load.getMask() : load.getPointers()};
  SmallVector<Operation *> arithmetic;
  Operation *place = nullptr;
  size_t count = 0, distance = 0;
  for (Operation *op = load->getPrevNode();
       op && !isa<RegionBranchOpInterface>(op) && ++distance < FarthestMove;
       op = op->getPrevNode()) {
    if (llvm::any_of(op->getResults(), [&](Value result) { return needed.contains(result); })) {
      if (!isMemoryEffectFree(op) || op->getNumRegions() || isa<GpuDialect>(op->getDialect()))
        break;
      arithmetic.push_back(op);
      needed.insert_range(op->getOperands());
    } else if (makesLoadsWait(op)) {
      place = op;
      count = arithmetic.size();
    }
  }
  if (!place)
    return false;
  for (Operation *op : llvm::reverse(ArrayRef(arithmetic).take_front(count)))
    op->moveBefore(place);
  OpBuilder builder(place);
  auto hint = PrefetchOp::create(builder, load.getLoc(), load.getPointers(),
                                 constantFlag(builder, load.getLoc(), true), load.getMask());
  tile::setAccessShape(hint, tile::accessShapeOf(load, axesOf(load).rank()));
  return true;
}

void prefetchLateLoads(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::LateLoads))
    return;
  SmallVector<tile::LoadOp> loads;
  kernel.walk([&](tile::LoadOp load) {
    if (isTile(load) && !load.getIsVolatile() && !load->getParentOfType<LoopLikeOpInterface>())
      loads.push_back(load);
  });
  uint64_t total = 0;
  for (tile::LoadOp load : loads) {
    const MemoryPattern pattern = memoryPatternOf(load);
    const uint64_t bytes = uint64_t{pattern.order.size()} * pattern.elementBytes;
    if (bytes < LeastBytes || pattern.vector * pattern.elementBytes < 8 ||
        total + bytes > MostBytes || !prefetch(load))
      continue;
    total += bytes;
    context.remark(load, fastpath::LateLoads, "fetched-early",
                   "fetched into L2 while the work before it goes on");
  }
}

} // namespace despina::gpu
