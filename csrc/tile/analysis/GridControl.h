// GridControl: the inline PTX with which a kernel overlaps its neighbours in a stream.
//
// `gdc_wait` and `gdc_launch_dependents` are such PTX, and some libraries write their own.
#pragma once

#include "tile/ir/Tile.h"

namespace despina::tile {

/// Whether all that `op` does is `griddepcontrol.wait`.
bool awaitsPredecessor(mlir::Operation *op);

/// Whether all that `op` does is `griddepcontrol.launch_dependents`. That promises the next kernel
/// nothing about memory, so it orders no access.
bool releasesSuccessor(mlir::Operation *op);

/// Whether `scope` holds inline PTX that is neither of those.
bool holdsOtherPtx(mlir::Operation *scope);

} // namespace despina::tile
