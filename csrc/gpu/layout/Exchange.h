// Exchange: how threads trade elements through shared memory to change a tile's layout.
//
// A large tile goes in pieces. Register bits that both layouts share cut it for nothing, and twists
// (see Twist.h) cut it further. A piece is arranged to suit the two layouts: a chunk that allows
// wide instructions, then bank bits swizzled so that neither side has conflicts.
#pragma once

#include "gpu/layout/Twist.h"

namespace despina::gpu {

struct Exchange {
  Twists twists;
  /// From the number of a piece to its first element, in the source and in the result.
  LinearMap sent;
  LinearMap received;
  /// From the number of a piece to what its readers XOR into the elements that they ask for.
  LinearMap skew;
  /// From an element of a piece to that element of the first piece.
  LinearMap piece;
  /// The layouts of one piece, and where its elements lie.
  Layout from;
  Layout to;
  LinearMap offsets;

  /// Whether each warp reads only what it wrote itself, so that warps need not wait for each other.
  bool withinWarps = false;
  /// Warps that hold copies then have an area each. From a warp to its area's first byte.
  LinearMap areas;
  uint32_t bytes = 0;
  /// In the units of `Transfer::cost`.
  unsigned cost = 0;
};

/// What a barrier costs a warp, in the same units: an estimate of the cycles that it waits.
inline constexpr unsigned BarrierCost = 24;

Exchange planExchange(const Layout &from, const Layout &to, unsigned elementBytes,
                      bool hasMatrixStore);

} // namespace despina::gpu
