// Jamming: let one loop nest do several trips of a loop that only accumulates what it loads.
//
//   for i in range(0, n, B):            for i in range(0, n - n % 4B, 4B):
//     total += load(p + i)      ==>       total = total + load(p + i) + ... + load(p + i + 3B)
//                                       for i in range(n - n % 4B, n, B):
//                                         total += load(p + i)
//
// A GPU holds `total` in registers. Here it is in memory, and rewriting it on every trip costs as
// much as the loads. The scheduler fuses the copies of the body, so it is rewritten a quarter as
// often. Each element still meets the same operations in the same order.
//
// Requires: simplified IR, with induction scalarized; `simplify` afterwards.
#pragma once

#include "support/Remark.h"
#include "tile/ir/Tile.h"

namespace despina::cpu::lower {

void jam(mlir::func::FuncOp kernel, std::vector<Remark> &remarks);

} // namespace despina::cpu::lower
