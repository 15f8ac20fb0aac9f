#include "gpu/layout/Queries.h"

#include "gpu/layout/Swizzle.h"
#include "gpu/layout/Transfer.h"

namespace despina::gpu {

uint32_t widestMatrix(const std::vector<int64_t> &shape, const Images &offsets, unsigned kAxis,
                      unsigned elementBytes) {
  return findMatrix(Axes(shape), LinearMap(offsets), kAxis, elementBytes)
      .value_or(MatrixDescriptor())
      .widest;
}

unsigned conflictsOfLoad(const Images &lanes, const Images &warps, const Images &offsets,
                         const std::vector<std::pair<uint32_t, uint32_t>> &padding,
                         unsigned elementBytes) {
  const Layout layout(offsets.size(), LinearMap(lanes), LinearMap(warps));
  const Placement placement{.padding = {padding.begin(), padding.end()}};
  const Transfer transfer = planTransfer(layout, LinearMap(offsets), elementBytes, true, {},
                                         widestVectorOf(placement, elementBytes));
  return conflictsOf(transfer, LinearMap(offsets), elementBytes, placement);
}

} // namespace despina::gpu
