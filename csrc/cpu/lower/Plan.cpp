#include "cpu/lower/Plan.h"

#include "cpu/lower/Atomics.h"
#include "cpu/lower/Products.h"

using namespace mlir;

namespace despina::cpu::lower {

unsigned countTileAccesses(Operation *root) {
  unsigned count = 0;
  root->walk([&](Operation *op) { count += Access(op).pointers && nestShapeOf(op); });
  return count;
}

Plan::Plan(func::FuncOp kernel, const Options &options)
    : lanes(options.target.vectorBytes / 4), recomputation(kernel),
      schedule(kernel, recomputation, options), layouts(kernel, schedule, lanes),
      savesCode(countTileAccesses(kernel) > MaxAccessesInFull) {
  scratch = planScratch(kernel, schedule, layouts, [&](const Step &dot) {
    return productWorkspaceBytes(*this, options.target, dot);
  });
  if (options.allows(fastpath::Streams) && !savesCode)
    streams = planStreams(kernel, schedule, recomputation, scratch.bytes);
  locksPages = options.allows(fastpath::PageLocks) && gainsFromPageLocks(kernel, recomputation);
}

Buffer Plan::viewOf(Value view, function_ref<Buffer(Value)> bufferOf) const {
  Position whole = spanning(shapeOf(view));
  auto [held, position] = recomputation.viewed({view, whole});
  Buffer buffer = bufferOf(held);
  Index distance = flatten(position, buffer.strides);
  Buffer seen{buffer.offset + distance.start * tile::elementBytes(view.getType())};
  for (const Index &index : whole)
    seen.strides.push_back(index.steps.empty() ? 0
                                               : distance.stepAlong(index.steps.begin()->first));
  return seen;
}

} // namespace despina::cpu::lower
