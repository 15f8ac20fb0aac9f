// Trimming: cut off the rows and columns of tiles that no store keeps.
//
// Tensor cores want 16 rows, so kernels pad a few queries to that, and mask the rest when storing.
// A CPU would pay for every one of them.
//
//   s = dot(q : 16x128, k)                    s = dot(q : 4x128, k)
//   store(out, exp(s), arange(16) < 4)  ==>   store(out, exp(s), arange(4) < 4)
//
// What each op needs of its operands flows backward from the masks, and round loops. A reader that
// needs less of a tile than another does gets a slice. Masks stay, so any larger extent is right.
//
// Requires: boxes expanded; simplified IR, and `simplify` afterwards.
#pragma once

#include "support/Remark.h"
#include "tile/ir/Tile.h"

namespace despina::cpu::lower {

/// Changes nothing unless a dot shrinks, since nests skip masked vectors anyway.
void trim(mlir::func::FuncOp kernel, std::vector<Remark> &remarks);

} // namespace despina::cpu::lower
