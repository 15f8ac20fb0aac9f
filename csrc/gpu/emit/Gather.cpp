// tile.gather: by shuffles, or through shared memory, where any thread can read any element.
#include "gpu/emit/Padding.h"
#include "gpu/emit/Picking.h"
#include "gpu/emit/TileOps.h"
#include "gpu/ir/Origins.h"
#include "gpu/ir/SharedUse.h"

using namespace llvm;

namespace despina::gpu {

/// The index is brought into range as `indexWithin` does it, so that it stays within the scratch.
static Coordinates originOf(Emitter &emitter, tile::GatherOp op, unsigned position) {
  IRBuilder<> &ir = emitter.ir;
  Axes source = axesOf(op.getSource());
  uint32_t last = source.length(op.getAxis()) - 1;
  Value *index = emitter.get(op.getIndices())[position];
  index = source.isPadded(op.getAxis())
              ? ir.CreateBinaryIntrinsic(Intrinsic::umin, index, ir.getInt32(last))
              : ir.CreateAnd(index, last);
  Coordinates at = coordinatesOf(emitter, op, position);
  at[op.getAxis()] = {index, 0, last};
  return at;
}

/// The registers of `group` in the order of their origins, if in every thread those fill one
/// aligned vector, in that same order.
static std::optional<RegisterGroup> asOneVector(tile::GatherOp op, const Origins &origins,
                                                const RegisterGroup &group) {
  uint32_t within = group.size() - 1;
  if (origins.unknown() && within)
    return std::nullopt;
  DenseMap<uint32_t, uint32_t> starts;
  SmallVector<std::optional<unsigned>> ordered(group.size());
  bool fits = op.getSource().getType().getShape().back() % group.size() == 0;
  for (unsigned index : group) {
    origins.forEachThread(index, [&](uint32_t thread, uint32_t origin) {
      std::optional<unsigned> &slot = ordered[origin & within];
      slot = slot.value_or(index);
      fits &= slot == index &&
              starts.try_emplace(thread, origin & ~within).first->second == (origin & ~within);
    });
  }
  if (!fits || is_contained(ordered, std::nullopt))
    return std::nullopt;
  return map_to_vector<8>(ordered, [](std::optional<unsigned> index) { return index.value_or(0); });
}

static DenseScratch::Read readOf(Emitter &emitter, tile::GatherOp op, const Origins &origins,
                                 const RegisterGroup &group) {
  Axes source = axesOf(op.getSource());
  Coordinates at = originOf(emitter, op, group[0]);
  if (Coordinate &along = at[op.getAxis()]; !origins.unknown()) {
    std::swap(along.least, along.most);
    origins.forEachThread(group[0], [&](uint32_t, uint32_t origin) {
      along.least = std::min<int64_t>(along.least, source.coordinate(origin, op.getAxis()));
      along.most = std::max<int64_t>(along.most, source.coordinate(origin, op.getAxis()));
    });
  }
  return {{source, at, holdsReal(emitter, op, group[0])}, group};
}

void emit(Emitter &emitter, tile::GatherOp op) {
  if (isShuffled(op))
    return emitPicks(emitter, op, [&](unsigned index) { return originOf(emitter, op, index); });
  Origins origins(op);
  std::vector<DenseScratch::Read> reads;
  for (const RegisterGroup &group : rowVectors(op)) {
    if (std::optional<RegisterGroup> vector = asOneVector(op, origins, group))
      reads.push_back(readOf(emitter, op, origins, *vector));
    else
      for (unsigned index : group)
        reads.push_back(readOf(emitter, op, origins, {index}));
  }
  DenseScratch scratch(emitter, op, op.getSource());
  emitter.set(op, scratch.pass(scratch.writesOf(op.getSource()), reads));
}

} // namespace despina::gpu
