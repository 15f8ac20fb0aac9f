#include "gpu/ir/Scratch.h"

#include "gpu/ir/Rearranging.h"
#include "gpu/ir/Slicing.h"

#include <bit>

using namespace mlir;

namespace despina::gpu {

static uint32_t elementsOf(Value value) { return isTile(value) ? 1U << axesOf(value).bits() : 1; }

static uint32_t realElementsOf(Value tile) { return tileTypeOf(tile).getNumElements(); }

/// One partial result per warp along the axis.
static uint32_t reduceSlots(tile::ReduceOp reduce) {
  Value source = reduce.getSources().front();
  uint32_t acrossWarps =
      layoutOf(source).warps().outputMask() & axesOf(source).mask(reduce.getAxis());
  return acrossWarps ? elementsOf(reduce->getResult(0)) << std::popcount(acrossWarps) : 0;
}

uint32_t scanChunkMask(tile::ScanOp scan) {
  Value source = scan.getSources().front();
  uint32_t axis = axesOf(source).mask(scan.getAxis());
  uint32_t acrossWarps = layoutOf(source).warps().outputMask() & axis;
  return axis & ((acrossWarps & -acrossWarps) - 1);
}

/// One total per chunk, unless a chunk is the whole axis.
static uint32_t scanSlots(tile::ScanOp scan) {
  Value source = scan.getSources().front();
  uint32_t chunk = scanChunkMask(scan);
  return chunk == axesOf(source).mask(scan.getAxis()) ? 0
                                                      : elementsOf(source) >> std::popcount(chunk);
}

/// What an atomic or a volatile load saw, if other warps hold copies of it.
static uint32_t sharedResultSlots(Value result, unsigned numWarps) {
  bool warpsHoldCopies = isTile(result) ? layoutOf(result).warps().ignoredMask() : numWarps > 1;
  return warpsHoldCopies && !result.use_empty() ? elementsOf(result) : 0;
}

uint32_t scratchSlots(Operation *op, unsigned numWarps) {
  return TypeSwitch<Operation *, uint32_t>(op)
      .Case(reduceSlots)
      .Case(scanSlots)
      .Case([](tile::GatherOp gather) { return realElementsOf(gather.getSource()); })
      .Case([](tile::SliceOp slice) { return staysInRegisters(slice) ? 0 : realElementsOf(slice); })
      .Case(
          [](tile::ReshapeOp reshape) { return renumbers(reshape) ? realElementsOf(reshape) : 0; })
      .Case([](tile::HistogramOp histogram) { return elementsOf(histogram.getResult()); })
      .Case<tile::AtomicOp, tile::CompareExchangeOp>(
          [&](Operation *atomic) { return sharedResultSlots(atomic->getResult(0), numWarps); })
      .Case([&](tile::LoadOp load) {
        return load.getIsVolatile() ? sharedResultSlots(load, numWarps) : 0;
      })
      .Default(0U);
}

uint32_t scratchArrayBytes(uint32_t slots, Type element) {
  return llvm::alignTo(slots * tile::elementBytes(element), VectorBytes);
}

uint32_t scratchBytes(Operation *op, unsigned numWarps) {
  uint32_t bytes = 0;
  if (uint32_t slots = scratchSlots(op, numWarps))
    for (Type type : op->getResultTypes())
      bytes += scratchArrayBytes(slots, type);
  return bytes;
}

} // namespace despina::gpu
