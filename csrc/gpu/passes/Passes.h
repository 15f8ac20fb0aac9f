// The GPU passes, in the order that they run. Each source file opens with what its pass does.
#pragma once

#include "gpu/passes/Context.h"

namespace despina::gpu {

using Pass = void(mlir::func::FuncOp kernel, Context &context);

Pass legalizeDots;
/// Returns whether it changed the kernel; if not, the kernel may have been left half raised.
bool specializeWarps(mlir::func::FuncOp kernel, Context &context);
Pass pipelineLoops;
Pass lowerDots;
Pass assignLayouts;
Pass prefetchLoads;
Pass sinkToUses;
Pass pinLoads;
Pass scheduleWaits;
Pass allocateShared;
Pass insertBarriers;
Pass budgetRegisters;

/// Checks what `assignLayouts` promises to emission. Throws CompilerBug.
void verifyLayouts(mlir::func::FuncOp kernel, unsigned numWarps);

} // namespace despina::gpu
