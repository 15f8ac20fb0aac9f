// Edges: find the part of a tile that TMA need not fill with zeros.
//
// TMA takes several times as long over a row that is out of bounds as over one that it reads, and
// the SMs wait for each other's. A batch of 30 in tiles of 64 rows ran a third slower for that, on
// an H200. If the rows past the extent reach only stores that leave them out, they need not be
// loaded at all.
#pragma once

#include "gpu/Context.h"

namespace despina::gpu {

struct Edge {
  unsigned axis;
  /// The map that `read` has, or one with smaller boxes along that axis.
  TensorMapRecipe pieces;
};

/// `axes` gives the axis of `map` for each of the tile's. What the edge rests on is added to
/// `guards`.
std::optional<Edge> findEdge(tile::ReadOp read, const TensorMapRecipe &map,
                             llvm::ArrayRef<int32_t> axes, tile::GuardBuilder &guards);

} // namespace despina::gpu
