#include "gpu/emit/Padding.h"

using namespace llvm;

namespace despina::gpu {

Value *threadCoordinate(Emitter &emitter, mlir::Value tile, unsigned axis) {
  Axes axes = axesOf(tile);
  LinearMap threads = layoutOf(tile).threads(), coordinates;
  for (uint32_t element : threads.images())
    coordinates.append(axes.coordinate(element, axis));
  return emitter.apply(coordinates, emitter.thread());
}

Value *holdsReal(Emitter &emitter, mlir::Value value, unsigned index) {
  if (!hasPadding(value))
    return nullptr;
  Axes axes = axesOf(value);
  uint32_t first = layoutOf(value).registers()(index);
  if (isPadding(axes, first))
    return emitter.ir.getFalse();
  uint32_t last = first | layoutOf(value).threads().outputMask();
  Value *isReal = nullptr;
  for (unsigned axis = 0; axis < axes.rank(); ++axis) {
    if (axes.coordinate(last, axis) < axes.length(axis))
      continue;
    Value *room = emitter.ir.getInt32(axes.length(axis) - axes.coordinate(first, axis));
    isReal = emitter.both(isReal,
                          emitter.ir.CreateICmpULT(threadCoordinate(emitter, value, axis), room));
  }
  return isReal;
}

SmallVector<unsigned> busyRegisters(mlir::Value value) {
  auto busy = to_vector(seq(isTile(value) ? layoutOf(value).numRegisters() : 1));
  if (hasPadding(value))
    erase_if(busy, [axes = axesOf(value), &registers = layoutOf(value).registers()](
                       unsigned index) { return isIdle(axes, registers(index)); });
  return busy;
}

void emitPad(Emitter &emitter, PadOp op) {
  Registers result = emitter.get(op.getSource());
  for (unsigned index = 0; op.getFill() && index < result.size(); ++index) {
    Value *fill = emitter.scalar(op.getFill());
    if (Value *isReal = holdsReal(emitter, op.getSource(), index))
      result[index] = isReal == emitter.ir.getFalse()
                          ? fill
                          : emitter.ir.CreateSelect(isReal, result[index], fill);
  }
  emitter.set(op, std::move(result));
}

} // namespace despina::gpu
