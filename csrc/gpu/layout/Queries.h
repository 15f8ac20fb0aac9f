// What Gluon's frontend asks about layouts. This header names no LLVM header, so the bindings can
// include it. Maps are given by their images: see LinearMap.h.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace despina::gpu {

using Images = std::vector<uint32_t>;

/// The most rows or columns of that operand that one `wgmma` can read; 0 if it can read none.
uint32_t widestMatrix(const std::vector<int64_t> &shape, const Images &offsets, unsigned kAxis,
                      unsigned elementBytes);

/// `conflictsOf` the cheapest way to read a buffer into the layout with those lanes and warps.
unsigned conflictsOfLoad(const Images &lanes, const Images &warps, const Images &offsets,
                         const std::vector<std::pair<uint32_t, uint32_t>> &padding,
                         unsigned elementBytes);

} // namespace despina::gpu
