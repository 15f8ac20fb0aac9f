// What `tl.multiple_of`, `tl.max_contiguous` and `tl.max_constancy` promise.
#pragma once

#include "tile/analysis/Facts.h"
#include "tile/ir/Tile.h"

namespace despina::tile {

/// Strengthens the facts of a hint's operand with what the hint promises.
Facts applyHint(HintOp hint, Facts facts);

} // namespace despina::tile
