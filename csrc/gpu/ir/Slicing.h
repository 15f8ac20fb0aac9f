// Slicing: the layouts in which a `tile.slice` only picks registers.
//
// In `x[:, 32:96]`, the low five bits of the column pass unchanged from source to result. If lanes
// and warps take only such bits, each thread already holds its part of the result. Any other slice
// goes through shared memory.
#pragma once

#include "gpu/ir/Gpu.h"

namespace despina::gpu {

/// From each bit of the source that passes through to its place in the result; others give zero.
LinearMap bitsPassedBy(tile::SliceOp slice);

/// The layout that the result has at no cost, if there is one.
std::optional<Layout> slicedLayout(tile::SliceOp slice, const Layout &source);
/// The converse. It declines where the source would take more registers than its size calls for.
std::optional<Layout> unslicedLayout(tile::SliceOp slice, const Layout &result);

/// Requires layouts assigned.
inline bool staysInRegisters(tile::SliceOp slice) {
  return slicedLayout(slice, layoutOf(slice.getSource())) == layoutOf(slice);
}

} // namespace despina::gpu
