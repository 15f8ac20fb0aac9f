// Exchange: how threads trade elements through shared memory to change a tile's layout.
//
// Register bits that both layouts share need not travel together, so a large tile goes in pieces.
// A piece is arranged to suit the two layouts: a chunk that allows wide instructions, then bank
// bits swizzled so that neither side has conflicts.
#pragma once

#include "gpu/layout/Layout.h"

namespace despina::gpu {

struct Exchange {
  /// From the number of a piece to its first element in the whole tile.
  LinearMap pieces;
  /// From an element of a piece to that element of the first piece.
  LinearMap piece;
  /// The layouts of one piece, and where its elements lie.
  Layout from;
  Layout to;
  LinearMap offsets;
  uint32_t bytes = 0;
};

/// Whether every element stays in its one warp, so that warps need not wait for each other.
inline bool staysWithinWarps(const Layout &from, const Layout &to) {
  return from.warps() == to.warps() && !from.warps().ignoredMask();
}

Exchange planExchange(const Layout &from, const Layout &to, unsigned elementBytes,
                      bool hasMatrixStore);

} // namespace despina::gpu
