// What each level of the IR promises, beyond what each op's own verifier checks.
#pragma once

#include "gpu/ir/Gpu.h"

namespace despina::gpu {

// Each throws CompilerBug. They are cheap, and run in every compilation.

/// The kernel says only what it computes.
void verifyTile(mlir::func::FuncOp kernel);
/// Each dot has its instruction and each channel its depth, but nothing has been lowered.
void verifyStaged(mlir::func::FuncOp kernel);
/// The kernel holds all that emission needs, and its chip can run it.
void verifyExplicit(mlir::func::FuncOp kernel);

/// Whether every tile of `op` has a layout for that many warps, and the one that `op` needs.
bool layoutsAgree(mlir::Operation *op, unsigned warps);

} // namespace despina::gpu
