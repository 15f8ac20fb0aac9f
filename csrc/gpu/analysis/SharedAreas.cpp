#include "gpu/analysis/SharedAreas.h"

#include "gpu/ir/Partition.h"

using namespace mlir;

namespace despina::gpu {

/// For all small areas together. An estimate: room for eight reductions to one float over 32 warps.
static constexpr uint32_t UnsharedBytes = 1024;

/// Partitions run side by side, so the program's order says nothing of when another is done with a
/// ring. A producer, though, is done with one once the kernel's own warps have read its last stage.
static bool outlivesItsUses(AllocOp ring, ArrayRef<Operation *> accessors) {
  auto isElsewhere = [&](Operation *op) {
    return partitionAt(op->getParentRegion(), 0).region !=
           partitionAt(ring->getParentRegion(), 0).region;
  };
  return ring.getType().holdsMbarriers() || llvm::all_of(accessors, isElsewhere) ||
         llvm::any_of(accessors, [&](Operation *op) {
           return isElsewhere(op) && !isa<TmaLoadOp, AsyncCopyOp>(op);
         });
}

SmallVector<SharedArea> findSharedAreas(func::FuncOp kernel, const Target &target,
                                        unsigned ownWarps) {
  // In post-order a loop comes after its body, so a use inside one can be stretched to its end.
  DenseMap<Operation *, unsigned> positions;
  SmallVector<SharedArea> areas;
  kernel.getBody().walk([&](Operation *op) {
    unsigned position = positions.size();
    positions[op] = position;
    if (SharedUse use = sharedUseOf(op, target, ownWarps); use.bytes)
      areas.push_back({op, use, position, position, position,
                       partitionAt(op->getParentRegion(), ownWarps).region});
  });

  uint32_t smallBytes = 0;
  for (SharedArea &area : areas) {
    auto ring = dyn_cast<AllocOp>(area.owner);
    // TMA would need a proxy fence to reuse the word that `tcgen05.alloc` writes.
    if (isa<TensorReserveOp>(area.owner))
      area.lastUse = positions.size();
    if (!ring) {
      area.small = smallBytes + area.use.bytes <= UnsharedBytes;
      smallBytes += area.small ? area.use.bytes : 0;
      continue;
    }
    SmallVector<Operation *> accessors = accessorsOf(ring);
    for (Operation *user : accessors)
      area.lastUse =
          std::max(area.lastUse, positions[ring->getBlock()->findAncestorOpInBlock(*user)]);
    if (outlivesItsUses(ring, accessors)) {
      area.firstUse = 0;
      area.lastUse = positions.size();
    }
  }
  return areas;
}

bool areInUseTogether(const SharedArea &one, const SharedArea &other) {
  return one.partition != other.partition ||
         (one.firstUse <= other.lastUse && other.firstUse <= one.lastUse);
}

static bool coexist(const SharedArea &one, const SharedArea &other) {
  return (one.small && other.small) || areInUseTogether(one, other);
}

/// The lowest offset at which `area` clears all that it coexists with.
static uint32_t firstFit(const SharedArea &area, ArrayRef<SharedArea> placed) {
  uint32_t offset = 0;
  for (bool moved = true; std::exchange(moved, false);) {
    for (const SharedArea &other : placed) {
      uint32_t end = other.offset + other.use.bytes;
      if (coexist(area, other) && offset < end && other.offset < offset + area.use.bytes) {
        offset = llvm::alignTo(end, area.use.alignment);
        moved = true;
      }
    }
  }
  return offset;
}

uint32_t placeSharedAreas(MutableArrayRef<SharedArea> areas) {
  llvm::sort(areas, [](const SharedArea &first, const SharedArea &second) {
    return std::pair(second.use.bytes, first.position) <
           std::pair(first.use.bytes, second.position);
  });
  uint32_t total = 0;
  for (auto [index, area] : llvm::enumerate(areas)) {
    area.offset = firstFit(area, areas.take_front(index));
    total = std::max(total, area.offset + area.use.bytes);
  }
  return total;
}

} // namespace despina::gpu
