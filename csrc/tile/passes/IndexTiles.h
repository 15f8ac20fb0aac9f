// Index tiles: those that a little arithmetic makes from `tile.iota` and scalars.
//
// Rearranging one moves no data, since it can be computed where it is wanted. The address analysis
// then sees an ordinary expression:
//
//   (p + iota(128))[32:96:2]  ==>  p + (iota(32) * 2 + 32)
#pragma once

#include "tile/passes/Rewriting.h"

namespace despina::tile {

/// A scalar counts as one.
bool isIndexTile(mlir::Value tile);

/// The result of a slice or reshape of an index tile, computed afresh; null for any other tile.
mlir::Value recomputeIndexTile(mlir::Value rearranged, mlir::ImplicitLocOpBuilder &builder);

} // namespace despina::tile
