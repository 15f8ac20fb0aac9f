// AssumeSmallExtents: leave it to the launcher to see that a box's extents fit 32 bits.
//
// Widening moves the base of a box whose extent might not, and TMA cannot follow a base that moves
// with the offset. An extent such as `batch * heads * tokens` nearly always fits.
#pragma once

#include "tile/analysis/Guards.h"

namespace despina::tile {

void assumeSmallExtents(mlir::func::FuncOp kernel, GuardBuilder &guards);

} // namespace despina::tile
