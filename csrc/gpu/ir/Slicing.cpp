#include "gpu/ir/Slicing.h"

namespace despina::gpu {

LinearMap bitsPassedBy(tile::SliceOp slice) {
  Axes source = axesOf(slice.getSource()), result = axesOf(slice);
  LinearMap::Basis images(source.bits());
  for (auto [axis, start, step] : llvm::enumerate(slice.getStarts(), slice.getSteps())) {
    if (step < 0 || !llvm::isPowerOf2_64(step))
      continue;
    // Past the start's lowest bit, adding an index could carry.
    for (uint32_t bit = 1; bit < result.extent(axis) && !(start / step & bit); bit *= 2)
      images[llvm::Log2_32(source.at(axis, bit * step))] = result.at(axis, bit);
  }
  return LinearMap(images);
}

/// `layout` with its lanes and warps moved by `map`, unless that drops one of their bits.
static std::optional<Layout> carryThreads(const Layout &layout, const LinearMap &map,
                                          unsigned bits) {
  if (layout.threads().outputMask() & map.ignoredMask())
    return std::nullopt;
  return Layout(bits, layout.lanes().then(map), layout.warps().then(map));
}

std::optional<Layout> slicedLayout(tile::SliceOp slice, const Layout &source) {
  return carryThreads(source, bitsPassedBy(slice), axesOf(slice).bits());
}

std::optional<Layout> unslicedLayout(tile::SliceOp slice, const Layout &result) {
  LinearMap passed = bitsPassedBy(slice);
  if (result.hasCopies() && passed.bits() > result.bits())
    return std::nullopt;
  LinearMap::Basis origins(result.bits());
  for (auto [bit, image] : llvm::enumerate(passed.images()))
    if (image)
      origins[llvm::Log2_32(image)] = 1U << bit;
  return carryThreads(result, LinearMap(origins), passed.bits());
}

} // namespace despina::gpu
