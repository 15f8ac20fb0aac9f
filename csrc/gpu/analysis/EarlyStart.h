// EarlyStart: whether a kernel may start before the one before it in its stream has ended.
#pragma once

#include "gpu/Context.h"

namespace despina::gpu {

/// Whether the compiler can see to it that no access to global memory comes before a wait.
bool canAwaitFirst(mlir::func::FuncOp kernel, const Context &context);

bool mentionsWait(tile::InlineAsmOp ptx);
/// Whether the kernel has a wait where its author put it.
bool hasOwnWait(mlir::func::FuncOp kernel);

/// These two are for the LaunchRecipe, and require the explicit level.
EarlyStart earlyStartOf(mlir::func::FuncOp kernel);
uint32_t briefProgramsOf(mlir::func::FuncOp kernel);

} // namespace despina::gpu
