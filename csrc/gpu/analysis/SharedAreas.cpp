#include "gpu/analysis/SharedAreas.h"

#include "gpu/ir/Forks.h"
#include "gpu/ir/InFlight.h"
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

/// The same in a kernel with forks or clusters, whose mbarriers may lie in any buffer.
static bool isTouchedUnseen(AllocOp ring, Operation *accessor) {
  auto isInRing = [&](Value buffer) { return llvm::is_contained(allocationsOf(buffer), ring); };
  auto isMbarrier = [&](Value operand) {
    auto type = dyn_cast<BufferType>(operand.getType());
    return type && type.holdsMbarriers() && isInRing(operand);
  };
  auto load = dyn_cast<TmaLoadOp>(accessor);
  return isa<ForkOp>(accessor) || (load && load.getMulticast()) ||
         llvm::any_of(accessor->getOperands(), isMbarrier);
}

/// The first op after `product` that waits on an mbarrier, before which it cannot be known to be
/// over.
static Operation *waitAfter(Operation *product) {
  auto stop = [](MbarrierWaitOp) { return WalkResult::interrupt(); };
  for (Operation *op = product; !isa<func::FuncOp>(op); op = op->getParentOp())
    for (Operation *next = op->getNextNode(); next; next = next->getNextNode())
      if (next->walk(stop).wasInterrupted())
        return next;
  return nullptr;
}

/// Stretches an area over what `accessor` does with it, which may go on after that op.
static void include(SharedArea &area, Operation *accessor,
                    const DenseMap<Operation *, unsigned> &positions, bool isByHand) {
  auto kernel = accessor->getParentOfType<func::FuncOp>();
  Operation *last = accessor;
  if (isa<TmaStoreOp>(accessor) || (isByHand && isa<WgmmaOp, AsyncCopyOp>(accessor)))
    last = drainAfter(accessor);
  if (isByHand && isa<TensorMmaOp>(accessor))
    last = waitAfter(accessor);
  if (!last && isa<AsyncCopyOp>(accessor)) // An mbarrier tracks it, and its reader follows that.
    last = accessor;
  if (auto fork = accessor->getParentOfType<ForkOp>(); fork && !fork->isAncestor(area.owner))
    last = rejoinOf(fork);
  if (!last)
    last = kernel.front().getTerminator();

  // What is still going on when a loop comes round holds the area for all of that loop.
  Operation *first = area.owner;
  while (!first->getBlock()->findAncestorOpInBlock(*last))
    first = first->getParentOp();
  first->walk([&](Operation *op) { area.firstUse = std::min(area.firstUse, positions.at(op)); });
  area.lastUse =
      std::max(area.lastUse, positions.at(first->getBlock()->findAncestorOpInBlock(*last)));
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

  const bool isByHand = attribute::ByHand.of(kernel);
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
    for (Operation *accessor : accessors)
      include(area, accessor, positions, isByHand);
    if (isByHand ? llvm::any_of(accessors, [&](Operation *op) { return isTouchedUnseen(ring, op); })
                 : outlivesItsUses(ring, accessors)) {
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
