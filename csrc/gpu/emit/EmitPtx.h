// The last stage: explicit IR in, PTX and a launch recipe out.
#pragma once

#include "gpu/Compile.h"
#include "gpu/ir/Gpu.h"

namespace despina::gpu {

/// Emits LLVM IR, links libdevice, optimises, and selects instructions. With `keepListing`, the
/// result has the optimised LLVM IR too.
Kernel emitKernel(mlir::func::FuncOp kernel, bool keepListing);

} // namespace despina::gpu
