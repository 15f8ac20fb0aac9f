// TrimStages: give no shared memory to the padding at the end of a ring's stages.
//
// A tile of 96 16-bit columns lies in four slabs of 32. If nothing reads or writes the fourth, the
// next stage can start there.
//
// Requires: layouts assigned.
// Ensures:  such a ring has `stageBytes`.
#include "gpu/Passes.h"
#include "gpu/layout/Padding.h"
#include "gpu/layout/Transfer.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// A swizzle moves nothing out of its block of this many bytes, and a stage starts at one.
constexpr uint32_t BlockBytes = 1024;

/// The offset of the element at `last` along each axis. No earlier one lies in a later block.
uint32_t cornerOffset(Value shared, function_ref<uint32_t(unsigned axis)> last) {
  Axes axes = axesOf(shared);
  uint32_t corner = 0;
  for (unsigned axis = 0; axis < axes.rank(); ++axis)
    corner |= axes.at(axis, last(axis));
  return cast<BufferType>(shared.getType()).getOffsets()(corner);
}

/// The greatest `measure` of the first element of a register that is not idle.
uint32_t greatestInUse(Value tile, function_ref<uint32_t(uint32_t element)> measure) {
  Axes axes = axesOf(tile);
  const LinearMap &registers = layoutOf(tile).registers();
  uint32_t greatest = 0;
  for (uint32_t index = 0; index < registers.size(); ++index)
    if (!isIdle(axes, registers(index)))
      greatest = std::max(greatest, measure(registers(index)));
  return greatest;
}

uint32_t lastOffsetOfProduct(WgmmaOp product, OpOperand &operand) {
  // The left operand gives the result its rows, and the right its columns.
  unsigned kept = operand.getOperandNumber();
  Axes result = axesOf(product);
  uint32_t threads = layoutOf(product).threads().outputMask();
  return cornerOffset(operand.get(), [&](unsigned axis) {
    if (axis != kept)
      return axesOf(operand.get()).length(axis) - 1;
    return greatestInUse(product,
                         [&](uint32_t at) { return result.coordinate(at | threads, axis); });
  });
}

uint32_t lastOffsetOfTransfer(Value tile, BufferType shared) {
  const Layout &layout = layoutOf(tile);
  const LinearMap &offsets = shared.getOffsets();
  LinearMap varying = layout.threads();
  for (bool useMatrices : {false, true})
    varying = varying.joined(
        planTransfer(layout, offsets, tile::elementBytes(tile.getType()), useMatrices).elements);
  uint32_t spread = varying.then(offsets).outputMask();
  return greatestInUse(tile, [&](uint32_t first) { return offsets(first) | spread; });
}

/// An offset in the last block that an op touches, of the shared tile that is its `operand`.
uint32_t lastOffset(OpOperand &operand) {
  Value shared = operand.get();
  auto type = cast<BufferType>(shared.getType());
  Axes axes = axesOf(shared);
  return TypeSwitch<Operation *, uint32_t>(operand.getOwner())
      .Case<MbarrierWaitOp, MbarrierArriveOp, WgmmaWaitOp>([](auto) { return 0; })
      .Case([&](WgmmaOp product) { return lastOffsetOfProduct(product, operand); })
      .Case([&](SharedLoadOp load) { return lastOffsetOfTransfer(load, type); })
      .Case([&](SharedStoreOp store) { return lastOffsetOfTransfer(store.getValue(), type); })
      .Case([&](AsyncCopyOp) {
        return cornerOffset(shared, [&](unsigned axis) { return axes.length(axis) - 1; });
      })
      .Case([&](TmaLoadOp load) {
        return cornerOffset(shared, [&](unsigned axis) {
          uint32_t side = tensorMapAt(load, load.getMap()).box[load.getAxes()[axis]];
          return llvm::alignTo(axes.length(axis), side) - 1;
        });
      })
      .Default(type.getOffsets().size() - 1);
}

} // namespace

void trimStages(func::FuncOp kernel, Context &) {
  kernel.walk([&](AllocOp ring) {
    BufferType stage = ring.getType();
    if (stage.holdsMbarriers() || !Axes(stage.getTile().getShape()).isPadded())
      return;
    uint32_t last = 0;
    for (Operation *accessor : accessorsOf(ring))
      for (OpOperand &operand : accessor->getOpOperands())
        if (allocationOf(operand.get()) == ring)
          last = std::max(last, lastOffset(operand));
    uint32_t bytes = llvm::alignTo((last + 1) * tile::elementBytes(stage.getTile()), BlockBytes);
    if (bytes < stage.getBytes())
      ring.setStageBytes(bytes);
  });
}

} // namespace despina::gpu
