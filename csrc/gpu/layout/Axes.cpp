#include "gpu/layout/Axes.h"

#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <numeric>

namespace despina::gpu {

Axes::Axes(llvm::ArrayRef<int64_t> shape) : lengths(shape.begin(), shape.end()) {
  for (int64_t extent : shape)
    widths.push_back(llvm::Log2_64_Ceil(extent));
}

bool Axes::isPadded() const { return !std::ranges::all_of(lengths, llvm::isPowerOf2_32); }

unsigned Axes::bits() const { return std::accumulate(widths.begin(), widths.end(), 0U); }

unsigned Axes::shift(unsigned axis) const {
  return std::accumulate(widths.begin() + axis + 1, widths.end(), 0U);
}

LinearMap Axes::inOrder(llvm::ArrayRef<int32_t> order) const {
  LinearMap map;
  for (int32_t axis : order)
    for (unsigned bit = 0; bit < bits(axis); ++bit)
      map.append(at(axis, 1U << bit));
  return map;
}

LinearMap Axes::unpermute(llvm::ArrayRef<int32_t> order) const {
  return inOrder(llvm::SmallVector<int32_t, 4>(order.rbegin(), order.rend()));
}

LinearMap Axes::dropping(uint32_t dropped) const {
  LinearMap map;
  unsigned kept = 0;
  for (unsigned bit = 0; bit < bits(); ++bit)
    map.append(dropped >> bit & 1 ? 0 : 1U << kept++);
  return map;
}

uint32_t Axes::broadcastMask(llvm::ArrayRef<int64_t> source) const {
  uint32_t repeated = 0;
  for (unsigned axis = 0; axis < rank(); ++axis)
    if (source[axis] == 1)
      repeated |= mask(axis);
  return repeated;
}

} // namespace despina::gpu
