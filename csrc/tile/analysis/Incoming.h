// Incoming: where the values that loops and conditionals pass on come from.
#pragma once

#include "tile/ir/Tile.h"

namespace despina::tile {

/// The values that `value` may be a copy of, if a loop carries it or a conditional yields it.
/// None for any other value, a loop's index included.
llvm::SmallVector<mlir::Value> incomingValues(mlir::Value value);

} // namespace despina::tile
