// Coalescing: the layouts in which a warp's global accesses fill whole memory sectors.
#pragma once

#include "gpu/layout/Layout.h"

namespace despina::gpu {

/// What the address analysis knows of one access.
struct MemoryPattern {
  /// From a position in memory to the element there, as far as the first axis goes; the other
  /// axes follow, likeliest first.
  LinearMap order;
  /// The elements along that first axis, and how many of them one instruction may move.
  uint32_t run = 1;
  uint32_t vector = 1;
  unsigned elementBytes = 1;

  Layout bestLayout(unsigned numWarps) const { return Layout::blocked(order, vector, numWarps); }

  /// Whether accessing memory straight from `layout` beats converting to a better one first.
  /// `bySectors` accepts instructions that take only 32 bytes from each cache line. They waste no
  /// bytes, but make four times as many requests to L2.
  bool suits(const Layout &layout, bool bySectors = true) const;

  /// `order`, but going on to the next row after each cache line, and along the rows last.
  LinearMap orderByLines() const;

  /// A good layout that is cheap to convert to or from `other`: if it can, one that leaves each
  /// element in its warp.
  Layout layoutNear(const Layout &other) const;

  /// A layout whose warps still cover whole cache lines, in vectors of `length`, and whose threads
  /// take as few bits of `axis` as that allows. Warps take them only if there are no others. They
  /// are the highest if each thread is to hold `consecutive` elements of the axis, and else the
  /// lowest. Requires that `bestLayout` has no copies, and vectors at least that long.
  Layout layoutAlong(uint32_t axis, unsigned numWarps, uint32_t length, bool consecutive) const;
};

} // namespace despina::gpu
