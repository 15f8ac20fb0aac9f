#include "gpu/emit/DenseScratch.h"

#include "gpu/emit/Displacement.h"
#include "gpu/emit/Padding.h"
#include "gpu/emit/TileOps.h"
#include "gpu/ir/Scratch.h"
#include "gpu/layout/Vectors.h"

#include <numeric>

using namespace llvm;

namespace despina::gpu {

Coordinates coordinatesOf(Emitter &emitter, mlir::Value tile, unsigned index) {
  Axes axes = axesOf(tile);
  uint32_t first = layoutOf(tile).registers()(index);
  uint32_t last = first | layoutOf(tile).threads().outputMask();
  return map_to_vector<4>(seq(axes.rank()), [&](unsigned axis) -> Coordinate {
    uint32_t least = axes.coordinate(first, axis);
    return {displace(emitter.ir, threadCoordinate(emitter, tile, axis), least), least,
            std::min(axes.coordinate(last, axis), axes.length(axis) - 1)};
  });
}

SmallVector<RegisterGroup> rowVectors(mlir::Value tile) {
  const Layout &layout = layoutOf(tile);
  Axes axes = axesOf(tile);
  SmallVector<int64_t, 4> allowed(axes.rank(), 1);
  allowed.back() = std::gcd(axes.length(axes.rank() - 1), VectorBytes);
  SmallVector<RegisterGroup> groups = groupRegisters(
      layout, axes, longestVector(layout, axes, allowed, tile::elementBytes(tile.getType())));
  erase_if(groups, [&](const RegisterGroup &group) {
    return isPadding(axes, layout.registers()(group[0]));
  });
  return groups;
}

DenseScratch::DenseScratch(Emitter &emitter, mlir::Operation *op, mlir::Value held)
    : emitter(emitter), scratch(emitter, op), result(op->getResult(0)),
      elements(tileTypeOf(held).getNumElements()),
      window(scratchSlots(op, emitter.partition.warps)) {}

std::vector<DenseScratch::Write> DenseScratch::writesOf(mlir::Value tile) {
  std::vector<Write> writes;
  for (const RegisterGroup &group : rowVectors(tile)) {
    Value *isOwner = emitter.isOwner(tile);
    Value *enabled = emitter.both(isOwner, holdsReal(emitter, tile, group[0]));
    writes.push_back({{axesOf(tile), coordinatesOf(emitter, tile, group[0]), enabled},
                      pick(emitter.get(tile), group)});
  }
  return writes;
}

std::vector<DenseScratch::Read> DenseScratch::readsOf(mlir::Value tile) {
  std::vector<Read> reads;
  for (const RegisterGroup &group : rowVectors(tile))
    reads.push_back(
        {{axesOf(tile), coordinatesOf(emitter, tile, group[0]), holdsReal(emitter, tile, group[0])},
         group});
  return reads;
}

std::optional<ptx::Access> DenseScratch::accessTo(const Place &place, unsigned count,
                                                  int64_t start) {
  int64_t least = 0, most = 0;
  for (auto [axis, coordinate] : enumerate(place.at)) {
    least = least * place.axes.length(axis) + coordinate.least;
    most = most * place.axes.length(axis) + coordinate.most;
  }
  if (most < start || least >= start + window)
    return std::nullopt;

  // Setting the constants apart leaves one address for all of a thread's registers.
  IRBuilder<> &ir = emitter.ir;
  Value *slot = ir.getInt32(0), *enabled = place.enabled;
  int64_t distance = 0;
  for (auto [axis, coordinate] : enumerate(place.at)) {
    Displacement parts = Displacement::of(coordinate.value);
    slot = ir.CreateMul(slot, ir.getInt32(place.axes.length(axis)));
    slot = parts.base ? ir.CreateAdd(parts.base, slot) : slot;
    distance = distance * place.axes.length(axis) + parts.delta;
  }
  distance -= start;
  if (least < start || most >= start + window) {
    Value *inWindow = ir.CreateAdd(slot, ir.getInt32(uint32_t(distance)));
    enabled = emitter.both(enabled, ir.CreateICmpULT(inWindow, ir.getInt32(window)));
  }
  unsigned bytes = tile::elementBytes(result.getType());
  return ptx::Access{scratch.addressOf(slot), distance * bytes, count * bytes, enabled};
}

Registers DenseScratch::pass(ArrayRef<Write> writes, ArrayRef<Read> reads) {
  Type *type = emitter.typeOf(result.getType());
  Registers values(layoutOf(result).numRegisters(), Constant::getNullValue(type));
  for (int64_t start = 0; start < elements; start += window) {
    if (start)
      emitter.barrier();
    for (const Write &write : writes)
      if (std::optional<ptx::Access> access = accessTo(write.place, write.values.size(), start))
        ptx::store(emitter.ir, *access, toWords(emitter, write.values));
    emitter.barrier();
    for (const auto &[where, registers] : reads) {
      if (std::optional<ptx::Access> access = accessTo(where, registers.size(), start)) {
        ptx::Words words =
            ptx::load(emitter.ir, *access, toWords(emitter, pick(values, registers)));
        place(values, registers, fromWords(emitter, words, type, registers.size()));
      }
    }
  }
  return values;
}

} // namespace despina::gpu
