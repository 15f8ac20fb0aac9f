// Placement: what a buffer's linear map of offsets does not say about where its elements are.
//
//   place(element) = padded(offsets(element) ^ skew)
//
// - A slice keeps its parent's offsets. Those of its first element go into its address, but for the
//   bits that the swizzle of its other elements also sets. These are its `skew`.
// - Padding leaves unused places after every interval. Intervals are powers of two, so the padded
//   forms of two offsets that share no bit add up to that of their sum.
// - In a cluster, each bit of a block's rank stands for one bit of the element, or for none if the
//   blocks hold copies. Such a bit has no offset.
#pragma once

#include "gpu/layout/LinearMap.h"

namespace despina::gpu {

struct Placement {
  uint32_t skew = 0;
  /// Each is an interval and the places that follow it, in elements.
  llvm::SmallVector<std::pair<uint32_t, uint32_t>, 0> padding;
  LinearMap blocks;

  uint32_t padded(uint32_t offset) const {
    uint32_t place = offset;
    for (auto [interval, unused] : padding)
      place += offset / interval * unused;
    return place;
  }

  bool operator==(const Placement &) const = default;
};

inline llvm::hash_code hash_value(const Placement &at) { // NOLINT(readability-identifier-naming)
  return llvm::hash_combine(at.skew, at.padding.size(), at.blocks);
}

} // namespace despina::gpu
