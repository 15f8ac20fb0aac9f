// Prepare: rewrite what the rest of the lowering would otherwise need a second case for.
#pragma once

#include "tile/ir/Tile.h"

namespace despina::cpu::lower {

/// Ensures: there is no hint or assumption; no scan runs backward; nothing combines along an axis
/// of extent 1; sums of 16-bit floats are taken in `f32`.
void prepare(mlir::func::FuncOp kernel);

} // namespace despina::cpu::lower
