// Polling: the accesses by which a program may wait, a limited number of times, for another.
//
// On a GPU the other program runs meanwhile. On a CPU it must be given the chance.
#pragma once

#include "tile/ir/Tile.h"

namespace despina::tile {

enum class Polling : uint8_t {
  /// It is no such access, or its loop has no limit, and so waits as long as it must.
  None,
  /// It looks at another place in each iteration, as a search of a table also does.
  Roaming,
  /// It makes the same attempt at the same place in each iteration.
  Retrying,
};

Polling pollingOf(mlir::Operation *op);

/// Whether `op` is a volatile load or an atomic, whose result is used.
bool observesOthers(mlir::Operation *op);

} // namespace despina::tile
