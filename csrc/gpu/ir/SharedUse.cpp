#include "gpu/ir/SharedUse.h"

#include "gpu/ir/Scratch.h"
#include "gpu/layout/Transfer.h"

namespace despina::gpu {

Exchange exchangeFor(ConvertLayoutOp convert, const Target &target) {
  return planExchange(layoutOf(convert.getSource()), layoutOf(convert),
                      tile::elementBytes(convert.getType()), target.hasSm90Instructions());
}

uint32_t stageStride(AllocOp ring) {
  if (auto used = ring->getAttrOfType<mlir::IntegerAttr>(StageBytesAttr))
    return used.getInt();
  return std::max(ring.getType().getStage().getBytes(), 128U);
}

SharedUse sharedUseOf(mlir::Operation *op, const Target &target, unsigned numWarps) {
  if (auto alloc = mlir::dyn_cast<AllocOp>(op)) {
    uint32_t stride = stageStride(alloc);
    // The widest swizzle repeats every 8 rows of 128 bytes, counted from address zero.
    return {alloc.getType().getStages() * stride, std::min(stride, 1024U)};
  }
  if (auto signals = mlir::dyn_cast<SignalsOp>(op))
    return {signals.getType().getStages() * SignalBytes, SignalBytes};
  if (isShuffled(op))
    return {};
  if (auto convert = mlir::dyn_cast<ConvertLayoutOp>(op))
    return {exchangeFor(convert, target).bytes, AllBanksBytes};
  return {scratchBytes(op, numWarps), VectorBytes};
}

} // namespace despina::gpu
