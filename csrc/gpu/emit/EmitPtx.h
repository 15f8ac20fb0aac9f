// The last stage: explicit IR in, PTX and a launch recipe out.
#pragma once

#include "gpu/Context.h"

namespace despina::gpu {

/// Emits LLVM IR, links libdevice, optimises, and selects instructions. If listings are kept, the
/// result has the optimised LLVM IR too.
Kernel emitKernel(mlir::func::FuncOp kernel, Context &context);

} // namespace despina::gpu
