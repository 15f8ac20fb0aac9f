// AllocateShared: give every ring, set of signals and scratch area its place in shared memory.
//
// Two areas may overlap if their lifetimes do not; InsertBarriers then keeps the threads from
// racing over them. Small areas are kept apart while there is room, since a barrier saved between
// two reductions is worth more than their few bytes.
//
// Ensures: each owner has a `gpu.offset`, and the recipe has the total.
#include "gpu/Passes.h"
#include "gpu/ir/SharedUse.h"

using namespace mlir;

namespace despina::gpu {
namespace {

constexpr uint32_t UnsharedBytes = 1024;

struct Area {
  Operation *owner;
  SharedUse use;
  /// Positions in the program: the owner's, and those between which the area is in use.
  unsigned position, firstUse, lastUse;
  bool small = false;
  uint32_t offset = 0;

  bool coexistsWith(const Area &other) const {
    return (small && other.small) || (firstUse <= other.lastUse && other.firstUse <= lastUse);
  }
};

SmallVector<Area> findAreas(func::FuncOp kernel, const Context &context) {
  // In post-order a loop comes after its body, so a use inside one can be stretched to its end.
  DenseMap<Operation *, unsigned> positions;
  SmallVector<Area> areas;
  kernel.walk([&](Operation *op) {
    unsigned position = positions.size();
    positions[op] = position;
    if (SharedUse use = sharedUseOf(op, context.target, context.options.numWarps); use.bytes)
      areas.push_back({op, use, position, position, position});
  });

  uint32_t smallBytes = 0;
  for (Area &area : areas) {
    if (isa<SignalsOp>(area.owner)) {
      area.firstUse = 0;
      area.lastUse = positions.size();
    } else if (auto alloc = dyn_cast<AllocOp>(area.owner)) {
      for (Operation *user : accessorsOf(alloc))
        area.lastUse =
            std::max(area.lastUse, positions[alloc->getBlock()->findAncestorOpInBlock(*user)]);
    } else if (smallBytes + area.use.bytes <= UnsharedBytes) {
      smallBytes += area.use.bytes;
      area.small = true;
    }
  }
  return areas;
}

/// The lowest offset at which `area` clears all that it coexists with.
uint32_t firstFit(const Area &area, ArrayRef<Area> placed) {
  uint32_t offset = 0;
  for (bool moved = true; std::exchange(moved, false);) {
    for (const Area &other : placed) {
      uint32_t end = other.offset + other.use.bytes;
      if (area.coexistsWith(other) && offset < end && other.offset < offset + area.use.bytes) {
        offset = llvm::alignTo(end, area.use.alignment);
        moved = true;
      }
    }
  }
  return offset;
}

} // namespace

void allocateShared(func::FuncOp kernel, Context &context) {
  SmallVector<Area> areas = findAreas(kernel, context);
  llvm::sort(areas, [](const Area &first, const Area &second) {
    return std::pair(second.use.bytes, first.position) <
           std::pair(first.use.bytes, second.position);
  });
  Builder builder(kernel.getContext());
  uint32_t total = 0;
  for (auto [index, area] : llvm::enumerate(areas)) {
    area.offset = firstFit(area, ArrayRef(areas).take_front(index));
    area.owner->setAttr(OffsetAttr, builder.getI32IntegerAttr(int32_t(area.offset)));
    total = std::max(total, area.offset + area.use.bytes);
  }
  context.recipe.sharedBytes = total;
}

} // namespace despina::gpu
