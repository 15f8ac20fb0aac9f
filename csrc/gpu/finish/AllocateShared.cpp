// AllocateShared: give every ring and scratch area its place in shared memory. See SharedAreas.h.
//
// Ensures: each owner has a `gpu.area`.
#include "gpu/Passes.h"
#include "gpu/analysis/SharedAreas.h"

using namespace mlir;

namespace despina::gpu {

void allocateShared(func::FuncOp kernel, Context &context) {
  SmallVector<SharedArea> areas = findSharedAreas(kernel, context.target, context.options.numWarps);
  placeSharedAreas(areas);
  for (const SharedArea &area : areas)
    attribute::Area.set(area.owner,
                        AreaAttr::get(kernel.getContext(), area.offset, area.use.bytes));
}

} // namespace despina::gpu
