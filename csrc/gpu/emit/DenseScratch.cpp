#include "gpu/emit/DenseScratch.h"

#include "gpu/emit/Accesses.h"
#include "gpu/emit/Displacement.h"
#include "gpu/emit/Padding.h"
#include "gpu/emit/TileOps.h"
#include "gpu/layout/Vectors.h"

#include <numeric>

using namespace llvm;

namespace despina::gpu {

DenseScratch::DenseScratch(Emitter &emitter, mlir::Operation *op)
    : emitter(emitter), scratch(emitter, op),
      element(mlir::getElementTypeOrSelf(op->getResult(0))) {}

Registers DenseScratch::coordinatesOf(mlir::Value tile, unsigned index) {
  Axes axes = axesOf(tile);
  return map_to_vector<8>(seq(axes.rank()), [&](unsigned axis) {
    return displace(emitter.ir, threadCoordinate(emitter, tile, axis),
                    axes.coordinate(layoutOf(tile).registers()(index), axis));
  });
}

ptx::Access DenseScratch::accessTo(const Axes &axes, ArrayRef<Value *> coordinates, unsigned count,
                                   Value *enabled) {
  // Setting the constants apart leaves one address for all of a thread's registers.
  IRBuilder<> &ir = emitter.ir;
  Value *slot = ir.getInt32(0);
  int64_t distance = 0;
  for (auto [axis, coordinate] : enumerate(coordinates)) {
    Displacement parts = Displacement::of(coordinate);
    slot = ir.CreateMul(slot, ir.getInt32(axes.length(axis)));
    slot = parts.base ? ir.CreateAdd(parts.base, slot) : slot;
    distance = distance * axes.length(axis) + parts.delta;
  }
  unsigned bytes = tile::elementBytes(element);
  return {scratch.addressOf(slot), distance * bytes, count * bytes, enabled};
}

void DenseScratch::store(const Axes &axes, ArrayRef<Value *> coordinates, const Registers &values,
                         Value *enabled) {
  ptx::store(emitter.ir, accessTo(axes, coordinates, values.size(), enabled),
             toWords(emitter, values));
}

Registers DenseScratch::load(const Axes &axes, ArrayRef<Value *> coordinates, unsigned count,
                             Value *enabled) {
  Type *type = emitter.typeOf(element);
  ptx::Words zeros = toWords(emitter, Registers(count, Constant::getNullValue(type)));
  ptx::Words words = ptx::load(emitter.ir, accessTo(axes, coordinates, count, enabled), zeros);
  return fromWords(emitter, words, type, count);
}

/// A thread's vectors along the last axis, but for those that are padding in every thread.
static SmallVector<RegisterGroup> rowVectors(mlir::Value tile) {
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

void DenseScratch::store(mlir::Value tile) {
  for (const RegisterGroup &group : rowVectors(tile)) {
    Value *isOwner = emitter.isOwner(tile);
    Value *enabled = emitter.both(isOwner, holdsReal(emitter, tile, group[0]));
    store(axesOf(tile), coordinatesOf(tile, group[0]), pick(emitter.get(tile), group), enabled);
  }
}

void DenseScratch::load(mlir::Value tile) {
  Registers values(layoutOf(tile).numRegisters(), Constant::getNullValue(emitter.typeOf(element)));
  for (const RegisterGroup &group : rowVectors(tile)) {
    Value *enabled = holdsReal(emitter, tile, group[0]);
    place(values, group, load(axesOf(tile), coordinatesOf(tile, group[0]), group.size(), enabled));
  }
  emitter.set(tile, std::move(values));
}

} // namespace despina::gpu
