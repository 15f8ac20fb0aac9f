// RecordGuards: write what the passes have assumed into the kernel, for the launcher to check.
//
// Ensures: the kernel has `gpu.guards`, whose steps are those that its tensor maps name.
#include "gpu/Passes.h"

using namespace mlir;

namespace despina::gpu {

void recordGuards(func::FuncOp kernel, Context &context) {
  require(!attribute::Guards.of(kernel), "a kernel's guards are recorded once");
  std::vector<TensorMapRecipe> maps = tensorMapsOf(kernel);
  attribute::Guards.set(kernel, GuardsAttr::get(kernel.getContext(), context.guards.finish(maps)));
  setTensorMaps(kernel, maps);
}

} // namespace despina::gpu
