#include "gpu/ir/Scratch.h"

#include "gpu/ir/Rearranging.h"
#include "gpu/ir/Slicing.h"

#include <bit>

using namespace mlir;

namespace despina::gpu {

static uint32_t elementsOf(Value value) { return isTile(value) ? 1U << axesOf(value).bits() : 1; }

/// Not tuned: the greatest power of two that fits the smallest target's 99 KB.
static constexpr uint32_t LargestScratch = 64 * 1024;

/// A power of two.
static uint32_t mostSlots(Operation *op) {
  uint32_t bytes = 0;
  for (Type type : op->getResultTypes())
    bytes += tile::elementBytes(type);
  return std::bit_floor(LargestScratch / bytes);
}

/// The tile without its padding, or a window on it: see DenseScratch.h.
static uint32_t denseSlots(Operation *op, Value tile) {
  return std::min<uint32_t>(tileTypeOf(tile).getNumElements(), mostSlots(op));
}

/// One partial result per warp along the axis.
static uint32_t partialResults(tile::ReduceOp reduce) {
  Value source = reduce.getSources().front();
  uint32_t acrossWarps =
      layoutOf(source).warps().outputMask() & axesOf(source).mask(reduce.getAxis());
  return acrossWarps ? elementsOf(reduce->getResult(0)) << std::popcount(acrossWarps) : 0;
}

unsigned reductionPieces(tile::ReduceOp reduce) {
  Value result = reduce->getResult(0);
  return std::clamp(partialResults(reduce) / mostSlots(reduce), 1U,
                    isTile(result) ? layoutOf(result).numRegisters() : 1);
}

static uint32_t axisOf(tile::ScanOp scan) {
  return axesOf(scan->getResult(0)).mask(scan.getAxis());
}

static uint32_t chunkMask(uint32_t axis, const Layout &layout) {
  uint32_t acrossWarps = layout.warps().outputMask() & axis;
  return axis & ((acrossWarps & -acrossWarps) - 1);
}

uint32_t scanChunkMask(tile::ScanOp scan) {
  return chunkMask(axisOf(scan), layoutOf(scan.getSources().front()));
}

/// One total per chunk, unless a chunk is the whole axis.
static uint32_t scanSlots(tile::ScanOp scan, const Layout &layout) {
  uint32_t chunk = chunkMask(axisOf(scan), layout);
  return chunk == axisOf(scan) ? 0 : 1U << (layout.bits() - std::popcount(chunk));
}

// Threads take the other axes first, and then the top of this one. That leaves each at most a slot.
Layout layoutForScan(tile::ScanOp scan, const Layout &wish) {
  if (scanSlots(scan, wish) <= mostSlots(scan))
    return wish;
  LinearMap others, axis;
  for (unsigned bit = 0; bit < wish.bits(); ++bit)
    (axisOf(scan) >> bit & 1 ? axis : others).append(1U << bit);
  unsigned missing = wish.threads().bits() - std::min(wish.threads().bits(), others.bits());
  LinearMap order = LinearMap(axis.images().drop_back(std::min(missing, axis.bits())));
  uint32_t ownRun = order.size();
  order = order.joined(others).joined(LinearMap(axis.images().take_back(missing)));
  return Layout::blocked(order, ownRun, wish.numWarps());
}

/// What an atomic or a volatile load saw, if other warps hold copies of it.
static uint32_t sharedResultSlots(Value result, unsigned numWarps) {
  bool warpsHoldCopies = isTile(result) ? layoutOf(result).warps().ignoredMask() : numWarps > 1;
  return warpsHoldCopies && !result.use_empty() ? elementsOf(result) : 0;
}

uint32_t scratchSlots(Operation *op, unsigned numWarps) {
  return TypeSwitch<Operation *, uint32_t>(op)
      .Case([](tile::ReduceOp reduce) { return partialResults(reduce) / reductionPieces(reduce); })
      .Case([](tile::ScanOp scan) { return scanSlots(scan, layoutOf(scan->getResult(0))); })
      .Case([](tile::GatherOp gather) { return denseSlots(gather, gather.getSource()); })
      .Case([](tile::SliceOp slice) {
        return staysInRegisters(slice) ? 0 : denseSlots(slice, slice);
      })
      .Case([](tile::ReshapeOp reshape) {
        return renumbers(reshape) ? denseSlots(reshape, reshape) : 0;
      })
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
