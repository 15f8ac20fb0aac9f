#include "gpu/plan/FitStages.h"

#include "gpu/analysis/SharedAreas.h"

using namespace mlir;

namespace despina::gpu {

static unsigned stagesOf(const SharedArea &area) {
  auto ring = dyn_cast<AllocOp>(area.owner);
  return ring ? ring.getType().getStages() : 1;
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
