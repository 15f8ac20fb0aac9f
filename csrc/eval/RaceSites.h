// Describes the accesses of tile IR to the race detector.
#pragma once

#include "support/races/Site.h"
#include "tile/ir/Tile.h"

namespace despina::eval {

/// `values` is the type that `access` loads or stores. Nothing for a load that has no use.
std::optional<races::Site> raceSiteOf(mlir::Operation *access, mlir::Type values);

} // namespace despina::eval
