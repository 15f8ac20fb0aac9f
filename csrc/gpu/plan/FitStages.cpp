#include "gpu/plan/FitStages.h"

#include "gpu/analysis/SharedAreas.h"
#include "gpu/ir/Partition.h"

using namespace mlir;

namespace despina::gpu {

static bool servesStore(AllocOp ring) {
  return llvm::any_of(ring->getUsers(), llvm::IsaPred<WarpStoreOp>);
}

/// The ring of a store is no channel, and is already as small as it can be.
static unsigned stagesOf(const SharedArea &area) {
  auto ring = dyn_cast<AllocOp>(area.owner);
  return ring && !servesStore(ring) ? ring.getType().getStages() : 1;
}

static unsigned programsWith(uint32_t bytes, const Context &context) {
  return context.target.chip().sharedBytes / (bytes + Chip::ReservedSharedBytes);
}

Room roomOf(func::FuncOp lowered, const Context &context) {
  const KernelAttr traits = attribute::Kernel.of(lowered);
  const unsigned registers = traits.getRegisters() * threadsOf(lowered, traits.getWarps());
  Room room{std::min(programsWith(sharedBytesOf(lowered), context),
                     Chip::Registers / std::max(registers, 1U)),
            1};
  lowered.walk([&](AllocOp ring) { room.depth = std::max(room.depth, stagesOf({ring})); });
  return room;
}

Room roomWithoutStores(func::FuncOp lowered, const Context &context) {
  SmallVector<SharedArea> areas =
      findSharedAreas(lowered, context.target, context.options.numWarps);
  llvm::erase_if(areas, [](const SharedArea &area) {
    return isa<AllocOp>(area.owner) && servesStore(cast<AllocOp>(area.owner));
  });
  Room room = roomOf(lowered, context);
  if (room.programs == programsWith(sharedBytesOf(lowered), context))
    room.programs = programsWith(placeSharedAreas(areas), context);
  for (SharedArea &area : areas)
    if (isa<AllocOp>(area.owner) && stagesOf(area) == room.depth)
      area.use.bytes += stageStride(cast<AllocOp>(area.owner));
  const auto gaveUpStages = [](const Remark &remark) {
    return remark.id == reason::SharedMemoryFull.id;
  };
  room.depth += llvm::any_of(context.remarks, gaveUpStages) &&
                placeSharedAreas(areas) <= context.target.sharedBytes();
  return room;
}

unsigned depthThatFits(func::FuncOp lowered, const Context &context) {
  SmallVector<SharedArea> areas =
      findSharedAreas(lowered, context.target, context.options.numWarps);
  unsigned depth = 1;
  for (const SharedArea &area : areas)
    depth = std::max(depth, stagesOf(area));
  for (; depth > 1; --depth) {
    for (SharedArea &area : areas)
      if (stagesOf(area) > depth)
        area.use.bytes = depth * stageStride(cast<AllocOp>(area.owner));
    if (placeSharedAreas(areas) <= context.target.sharedBytes())
      break;
  }
  return depth;
}

void limitDepth(func::FuncOp staged, unsigned depth) {
  staged.walk([&](Operation *op) {
    if (ChannelAttr old = attribute::Channel.of(op); old && old.getDepth() > depth)
      attribute::Channel.set(
          op, ChannelAttr::get(op->getContext(), old.getTransport(), old.getIssuer(), depth));
  });
}

} // namespace despina::gpu
