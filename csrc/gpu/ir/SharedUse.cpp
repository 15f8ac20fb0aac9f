#include "gpu/ir/SharedUse.h"

#include "gpu/ir/Partition.h"
#include "gpu/ir/Scratch.h"
#include "gpu/layout/Transfer.h"
#include "tile/analysis/Accesses.h"

namespace despina::gpu {

Exchange exchangeFor(ConvertLayoutOp convert, const Target &target) {
  return planExchange(layoutOf(convert.getSource()), layoutOf(convert),
                      tile::elementBytes(convert.getType()), target.hasSm90Instructions());
}

VectorShape vectorOf(AsyncCopyOp copy) {
  Axes axes = axesOf(copy.getPointers());
  // The vector must run along the axis that is contiguous in shared memory too.
  tile::AccessShape shape = tile::accessShapeOf(copy, axes.rank());
  for (int32_t axis : llvm::drop_begin(shape.order))
    shape.vector[axis] = 1;
  return longestVector(layoutOf(copy.getPointers()), axes, shape.vector,
                       tile::elementBytes(tileTypeOf(copy.getDestination())));
}

bool copiesWholeVectors(AsyncCopyOp copy) {
  BufferType buffer = copy.getDestination().getType();
  auto [axis, length] = vectorOf(copy);
  unsigned shift = axesOf(copy.getPointers()).shift(axis);
  auto keepsVector = [&](unsigned bit) {
    uint32_t step = (1U << bit >> shift) % length, offset = buffer.getOffsets()[bit];
    return step ? offset == step : offset % length == 0;
  };
  unsigned bytes = length * tile::elementBytes(buffer.getTile());
  return bytes >= 4 && bytes <= buffer.getWidestVector() &&
         llvm::all_of(llvm::seq(buffer.getOffsets().bits()), keepsVector);
}

uint32_t stageStride(AllocOp ring) {
  BufferType type = ring.getType();
  if (ring.getAlignment())
    return type.getBytes();
  return ring.getStageBytes().value_or(std::max(type.getBytes(), type.holdsMbarriers() ? 0 : 128U));
}

uint32_t sharedBytesOf(mlir::func::FuncOp kernel) {
  uint32_t end = 0;
  kernel.walk([&](mlir::Operation *op) {
    if (AreaAttr area = attribute::Area.of(op))
      end = std::max(end, area.getOffset() + area.getBytes());
  });
  return end;
}

SharedUse sharedUseOf(mlir::Operation *op, const Target &target, unsigned ownWarps) {
  if (auto alloc = mlir::dyn_cast<AllocOp>(op)) {
    uint32_t stride = stageStride(alloc);
    // The widest swizzle repeats every 8 rows of 128 bytes, counted from address zero.
    return {alloc.getType().getStages() * stride,
            alloc.getAlignment().value_or(std::min(stride, 1024U))};
  }
  // `tcgen05.alloc` leaves its address there.
  if (mlir::isa<TensorReserveOp>(op))
    return {VectorBytes, VectorBytes};
  if (mlir::isa<BuildTensorMapOp>(op))
    return {TensorMapBytes, TensorMapBytes};
  if (isShuffled(op))
    return {};
  if (auto convert = mlir::dyn_cast<ConvertLayoutOp>(op))
    return {exchangeFor(convert, target).bytes, AllBanksBytes};
  return {scratchBytes(op, warpsAt(op, ownWarps)), VectorBytes};
}

} // namespace despina::gpu
