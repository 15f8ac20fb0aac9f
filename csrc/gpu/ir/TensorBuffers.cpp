#include "gpu/ir/TensorBuffers.h"

using namespace mlir;

namespace despina::gpu {

uint32_t TensorBufferType::getColumns() const {
  uint32_t elements = LinearMap(getPlaces()).outputMask() % NextLane + 1;
  return llvm::divideCeil(elements * tile::elementBytes(getTile()), ColumnBytes);
}

static TensorBufferType arranged(Type tile, LinearMap (&places)(const Axes &)) {
  auto type = cast<RankedTensorType>(tile).dropEncoding();
  return TensorBufferType::get(type.getContext(), 0, type, places(Axes(type.getShape())).images());
}

TensorBufferType tensorMatrixType(Type tile) { return arranged(tile, matrixPlaces); }
TensorBufferType tensorScalesType(Type tile) { return arranged(tile, scalePlaces); }

std::optional<TensorTransfer> TensorTransfer::of(Operation *op) {
  if (auto load = dyn_cast<TensorLoadOp>(op))
    return TensorTransfer{load, load.getSource()};
  if (auto store = dyn_cast<TensorStoreOp>(op))
    return TensorTransfer{store.getValue(), store.getDestination()};
  return std::nullopt;
}

Layout TensorTransfer::usualLayout(unsigned numWarps) const {
  return tensorMemoryLayout(placesOf(buffer), tile::elementBytes(tile.getType()), numWarps);
}

bool TensorTransfer::isPossible() const {
  return reachesTensorMemory(layoutOf(tile), placesOf(buffer), tile::elementBytes(tile.getType()));
}

TensorAllocOp tensorAllocationOf(Value buffer) {
  while (isa_and_nonnull<TensorIndexOp, TensorViewOp>(buffer.getDefiningOp()))
    buffer = buffer.getDefiningOp()->getOperand(0);
  return buffer.getDefiningOp<TensorAllocOp>();
}

std::optional<MatrixDescriptor> describeTensorOperand(BufferType type, unsigned kAxis,
                                                      bool isPacked) {
  return describeTensorOperand(Axes(type.getTile().getShape()), type.getOffsets(), kAxis,
                               tile::elementBytes(type.getTile()), isPacked);
}

uint32_t tensorColumnsOf(func::FuncOp kernel) {
  auto reservations = kernel.getOps<TensorReserveOp>();
  return reservations.empty() ? 0 : (*reservations.begin()).getColumns();
}

} // namespace despina::gpu
