#include "gpu/analysis/Staging.h"

#include "gpu/analysis/Dots.h"
#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

/// Not tuned: one vector for each thread of a warpgroup.
static constexpr int64_t SmallReadBytes = WarpsPerGroup * WarpSize * VectorBytes;

bool isSmallRead(Operation *op) {
  RankedTensorType type = tileTypeOf(op->getResult(0));
  return type.getNumElements() * tile::elementBytes(type) <= SmallReadBytes;
}

/// Each read takes a ring of its own, so an unrolled run of them would crowd out the operands.
/// The limit is an estimate: that many take at most 32 KB of each stage.
static bool hasRoomForSmallReads(scf::ForOp loop) {
  constexpr unsigned MostReads = 16;
  unsigned reads = 0;
  auto count = [&](tile::LoadOp load) {
    return WalkResult(failure(isTile(load) && ++reads > MostReads));
  };
  return !loop.walk(count).wasInterrupted() && !hasInnerLoop(loop) &&
         holds<tile::DotOp>(loop.getRegion());
}

bool isWorthStaging(Operation *op) {
  if (!isa<tile::LoadOp, tile::ReadOp>(op) || !isTile(op->getResult(0)))
    return false;
  auto loop = op->getParentOfType<scf::ForOp>();
  Value tile = op->getResult(0);
  if (!loop)
    return false;
  return (loop->hasAttr(tile::NumStagesAttr) || (isSmallRead(op) && hasRoomForSmallReads(loop)) ||
          feedsDot(tile)) &&
         !feedsLoad(tile);
}

/// An estimate, for conversions and reductions, and what the driver keeps for each block.
static constexpr uint64_t ScratchBytesPerWarp = 1536;

static uint64_t bytesOf(Value tile) {
  return uint64_t(tile::elementBytes(tile.getType())) << axesOf(tile).bits();
}

uint64_t stageBytes(scf::ForOp loop) {
  uint64_t bytes = 0;
  loop.walk([&](Operation *op) {
    // The two arms of a conditional share their stages, or run ahead in neither.
    auto branch = dyn_cast<scf::IfOp>(op->getParentOp());
    bool isSecondArm =
        branch && op->getBlock() == branch.elseBlock() &&
        llvm::any_of(*branch.thenBlock(), [](Operation &other) { return isWorthStaging(&other); });
    if (isWorthStaging(op) && !isSecondArm)
      bytes += bytesOf(op->getResult(0));
  });
  return bytes;
}

uint64_t bytesBesideStages(scf::ForOp loop, unsigned numWarps) {
  SetVector<Value> operands;
  loop.walk([&](tile::DotOp dot) {
    for (Value operand : {dot.getA(), dot.getB()})
      if (loop.isDefinedOutsideOfLoop(operand) || (operand == dot.getB() && isComputed(operand)))
        operands.insert(operand);
  });
  return llvm::sum_of(llvm::map_range(operands, bytesOf), numWarps * ScratchBytesPerWarp);
}

Value readStaged(OpBuilder &builder, Operation *read, Value stage) {
  Value value = SharedLoadOp::create(builder, read->getLoc(), read->getResult(0).getType(), stage);
  auto load = dyn_cast<tile::LoadOp>(read);
  if (!load || !load.getMask() || !load.getOther())
    return value;
  return arith::SelectOp::create(builder, load.getLoc(), load.getMask(), value, load.getOther());
}

} // namespace despina::gpu
